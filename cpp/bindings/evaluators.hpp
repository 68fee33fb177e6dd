#pragma once

#include <memory>

#include "bindings/arrays.hpp"
#include "kernels/evaluator.hpp"

namespace meanmap {

// The evaluator for a list of KernelSpec records, from python/meanmap/_native/records.py.
// `allow_float32` permits float32 arithmetic between float32 samples.
std::unique_ptr<GramEvaluator> make_evaluator(const py::list& specs, bool allow_float32 = false);

}  // namespace meanmap

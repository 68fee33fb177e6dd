// Gram evaluators for the built-in kernels.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/evaluator.hpp"

namespace meanmap {

// A distance kernel by name. `weights` are the reciprocal bandwidths, one per column. The evaluator
// holds one kernel for each of `bandwidth_factors`, which multiply the bandwidth, and computes the
// distances once for all of them. `allow_float32` permits float32 arithmetic between float32
// samples.
std::unique_ptr<GramEvaluator> make_distance_evaluator(std::string_view name, Vector weights,
                                                       const std::vector<double>& bandwidth_factors,
                                                       bool allow_float32);

// (γ (x − origin)·(y − origin) + offset)^degree
std::unique_ptr<GramEvaluator> make_polynomial_evaluator(Index degree, double gamma, double offset,
                                                         Vector origin, bool allow_float32);

}  // namespace meanmap

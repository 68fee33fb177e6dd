#pragma once

#include <optional>

#include "spectral/operator.hpp"

namespace meanmap {

// The spectral radius of a nonnegative operator, certified to 1e-10, or nullopt if no certificate
// was found. A radius proved to be at most `negligible` is returned as zero. `max_iterations`
// limits the operator applications in Arnoldi's method.
std::optional<double> compute_perron_root(const Operator& matrix, double negligible,
                                          Index max_iterations);

// The iteration limit when no fallback method is available.
inline constexpr Index default_max_iterations = 10'000;

}  // namespace meanmap

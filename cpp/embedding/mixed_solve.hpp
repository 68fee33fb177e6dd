// A mixed-precision solver: it factors in float32, at twice the speed, and refines in float64.
#pragma once

#include <optional>

#include "embedding/gram_matrix.hpp"

namespace meanmap {

// (K + ρI)⁻¹ b. Returns nullopt if the float32 factorization cannot prove the matrix positive
// definite, or the iteration does not reach the relative `accuracy`.
std::optional<Matrix> solve_mixed_precision(const GramMatrix& gram, double ridge, const Matrix& b,
                                            double accuracy);

}  // namespace meanmap

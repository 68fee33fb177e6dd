// Solvers for K + ρI. They use a pivoted Cholesky factor if K has low rank, and otherwise a dense
// factor, in float32 where that is faster. Both functions throw NotPositiveDefinite unless K + ρI
// is positive definite.
#pragma once

#include "embedding/gram_matrix.hpp"

namespace meanmap {

// (K + ρI)⁻¹ b
Matrix solve_ridge(const GramMatrix& gram, double ridge, Matrix b);

// out = (K + ρI)⁻¹ K diag(scale)
void compute_ridge_smoother(const GramMatrix& gram, double ridge, const Vector& scale, View out);

}  // namespace meanmap

// A = UᵀU, with U upper triangular. Only upper triangles are read, and lower triangles are
// unspecified. All functions are multithreaded and interruptible.
#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

class NotPositiveDefinite : public NumericalError {
 public:
  NotPositiveDefinite() : NumericalError("the matrix is not positive definite") {}
};

// Replaces A by U, or throws NotPositiveDefinite.
void factor_cholesky(View a);

// b ← U⁻ᵀ b, for b of shape (n, q).
void solve_lower(ConstView u, View b);

// b ← U⁻¹ b
void solve_upper(ConstView u, View b);

// b ← A⁻¹ b
void solve_cholesky(ConstView u, View b);

// inverse = A⁻¹, in a third of the operations of n solves.
void invert_cholesky(ConstView u, View inverse);

}  // namespace meanmap

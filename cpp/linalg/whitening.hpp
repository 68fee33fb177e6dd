#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

// W with Wᵀ (A + regularization · I) W = I, for a symmetric A. It has one column for each
// eigenvalue of A above `min_eigenvalue`, so WWᵀ is a pseudoinverse.
Matrix compute_whitener(const Matrix& symmetric, double min_eigenvalue, double regularization = 0);

}  // namespace meanmap

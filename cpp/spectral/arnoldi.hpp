// Arnoldi's method with thick restarts, for one extreme eigenvalue of a real operator.
#pragma once

#include <complex>

#include "linalg/matrix.hpp"

namespace meanmap {

enum class EigenvalueCriterion : std::uint8_t { real_part, modulus };

struct ArnoldiLimits {
  EigenvalueCriterion criterion;
  Index max_basis_size;  // the method is dense if this equals the operator's size
  Index max_products;    // the current best estimate is returned after this many
  double tolerance;      // on the residual, relative to the eigenvalue
};

// A larger basis would exceed 2 GB, or its uninterruptible eigendecomposition would take too long.
inline Index compute_max_basis_size(Index size) { return std::min<Index>(128, 250'000'000 / size); }

struct RitzPair {
  std::complex<double> value;
  Matrix vector;  // its real and imaginary parts as two rows
  bool converged;
  Index product_count;
};

// Callers must check the pair themselves: a small residual does not bound the error of the value.
RitzPair run_arnoldi(FunctionRef<void(const Vector&, Vector&)> apply, const Vector& start,
                     const ArnoldiLimits& limits);

}  // namespace meanmap

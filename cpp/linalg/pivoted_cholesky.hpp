// A ≈ FᵀF for a positive semidefinite matrix that is accessed a few rows at a time.
#pragma once

#include <span>
#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

class SymmetricMatrix {
 public:
  virtual ~SymmetricMatrix() = default;
  virtual Vector compute_diagonal() const = 0;
  // out = A[indices, indices]
  virtual void fill_block(std::span<const Index> indices, View out) const = 0;
  // out = A[indices, :]
  virtual void fill_rows(std::span<const Index> indices, View out) const = 0;
};

struct PivotingLimits {
  Index max_rank;
  // Stop once the trace of A − FᵀF is this small. Pivoting always stops at rounding level.
  double trace_tolerance = 0;
  // Stop as soon as the observed decay predicts that max_rank is insufficient.
  bool abort_early = false;
};

struct LowRankFactor {
  Matrix factor;              // F, of shape (rank, n). F[:, pivots] is upper triangular.
  std::vector<Index> pivots;  // the rows of A that FᵀF reproduces
  double residual = 0;        // trace(A − FᵀF) / trace(A)
  bool complete = false;      // whether the residual trace reached the tolerance
  bool indefinite = false;    // whether diag(A − FᵀF) is negative beyond rounding error
};

LowRankFactor factor_pivoted_cholesky(const SymmetricMatrix& matrix, const PivotingLimits& limits);

}  // namespace meanmap

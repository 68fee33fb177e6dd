// Solves with FᵀF + ρI for F of shape (rank, n), through the small matrix FFᵀ + ρI.
#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

// The upper triangle of FFᵀ.
Matrix compute_inner_gram(ConstView factor);

// The Cholesky factor U of FFᵀ + ρI.
Matrix factor_inner_gram(Matrix inner, double ridge);

struct WoodburySolver {
  ConstView factor;  // F
  ConstView inner;   // U
  double ridge;      // ρ

  // (FᵀF + ρI)⁻¹ (Fᵀφ + b) = b/ρ + Fᵀ (FFᵀ + ρI)⁻¹ (φ − Fb/ρ), for φ of shape (rank, q) and b of
  // shape (n, q). An argument with no columns is treated as zero. φ is never divided by ρ, so it
  // keeps its precision under a small ridge.
  Matrix solve(Matrix features, Matrix b) const;

  // H = U⁻ᵀF, for which (FᵀF + ρI)⁻¹ FᵀF = HᵀH.
  Matrix whiten_factor() const;
};

}  // namespace meanmap

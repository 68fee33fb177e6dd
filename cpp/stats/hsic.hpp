// The Hilbert–Schmidt independence criterion, from the elementwise product of two Gram matrices.
#pragma once

#include "kernels/evaluator.hpp"

namespace meanmap {

// One of the two paired variables: a sample and its kernel.
struct KernelVariable {
  const GramEvaluator& evaluator;
  Sample sample;
};

double compute_hsic(const KernelVariable& x, const KernelVariable& y, bool biased);

// The unbiased HSIC is Σ K̃(i, j) L̃(i, j) / n(n − 3) over i ≠ j, where K̃(i, j) is
// K(i, j) − offsets(0, i) − offsets(0, j), and L̃ likewise with the second row.
struct Centering {
  Matrix offsets;
  double magnitude;  // the typical magnitude of a term, for the tie tolerance
};

Centering compute_centering(const KernelVariable& x, const KernelVariable& y);

}  // namespace meanmap

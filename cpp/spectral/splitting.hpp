#pragma once

#include "spectral/operator.hpp"

namespace meanmap {

// A regular splitting of a nonnegative A = N + R, where N has one entry per row and most of the
// weight, as in nearly diagonal and nearly cyclic chains. Those have many eigenvalues of almost
// maximal modulus, which stalls any method that only multiplies by A. The graph of N consists of
// cycles with attached trees, so (μI − N)⁻¹ takes linear time, and v ← (μI − N)⁻¹ R v converges at
// a rate that depends only on R.
class Splitting {
 public:
  explicit Splitting(DominantEdges dominant);

  // N v
  Vector apply(const Vector& v) const;

  // One iteration from v, given A v. The shift μ is chosen to preserve the sum of v within
  // `tolerance`.
  Vector refine_vector(const Vector& v, const Vector& av, double tolerance);

 private:
  struct Cycle {
    Index begin;
    Index length;
    double log_mean;
  };

  void find_cycles();
  void solve(double excess, const Vector& b, Vector& x) const;

  DominantEdges edges_;
  std::vector<Cycle> cycles_;
  std::vector<Index> cycle_nodes_;  // each cycle in order
  std::vector<Index> tree_nodes_;   // every node after its successor
  double log_radius_ = -700;        // of N
  // μ = exp(log_radius + exp(log_excess)), because μ may exceed the radius of N by less than one
  // ulp.
  double log_excess_ = -5;
};

}  // namespace meanmap

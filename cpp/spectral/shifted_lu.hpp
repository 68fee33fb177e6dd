#pragma once

#include <vector>

#include "linalg/matrix.hpp"
#include "spectral/graph.hpp"

namespace meanmap {

// Sparse LU factorization of μI − A for a nonnegative A. It needs no pivoting, and all pivots are
// positive if and only if μ exceeds the spectral radius, so every attempt bounds the radius from
// one side. Eigen's SparseLU is not interruptible and does not predict its cost.
class ShiftedLu {
 public:
  explicit ShiftedLu(const Graph& graph);

  // CPU cycles for one factorization; infinite if the factors would be too large to store.
  double estimate_cost() const { return cost_; }

  // Returns whether the shift is above the spectral radius.
  bool factor(double shift);

  // (μI − A)⁻¹ b. Requires a successful factorization.
  Vector solve(const Vector& b) const;

 private:
  // Entries (k, j) and (j, k), stored together because the two triangles share a sparsity pattern.
  struct Pair {
    double lower = 0;
    double upper = 0;
  };
  struct Entry {
    Index column;
    Pair value;
  };

  void analyze_pattern();
  template <class Action>
  void for_each_pattern_column(Index k, std::vector<Index>& visited, const Action& action) const;

  std::vector<Index> order_;                // the node at each position
  std::vector<std::vector<Entry>> matrix_;  // −A off the diagonal, by the later position
  Vector diagonal_;                         // of A
  std::vector<Index> parent_;               // the elimination tree
  std::vector<Index> starts_;               // of each column of the factors
  std::vector<Graph::Node> rows_;
  std::vector<Pair> values_;
  Vector pivots_;
  double cost_ = 0;
};

}  // namespace meanmap

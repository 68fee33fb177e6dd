// Nearest neighbors in a k-d tree.
#pragma once

#include <utility>
#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

class KdTree {
 public:
  // A squared distance and the index of a point.
  using Neighbor = std::pair<double, Index>;

  explicit KdTree(const Matrix& points);

  // Fills `nearest` with at most `count` points, nearest first. The search examines a bounded
  // number of points, so it is approximate in many dimensions.
  void find_nearest(const double* query, Index count, std::vector<Neighbor>& nearest) const;

 private:
  struct Search;

  void build(const Matrix& points, Index node, Index begin, Index end);
  void search(Search& state, Index node, Index begin, Index end) const;

  // Node k has the children 2k and 2k + 1, which split its range of `order_` in half.
  std::vector<std::pair<Index, double>> splits_;
  std::vector<Index> order_;
  Matrix points_;  // in that order
};

}  // namespace meanmap

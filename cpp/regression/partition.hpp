// A partition of the query space into cells, within which the residuals have one distribution.
//
// It is a decision tree. A node splits where a Cramér–von Mises statistic on the ranks of the
// residuals is largest, provided that it is significant after the search over all splits.
#pragma once

#include <span>
#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

// Several trees may share these arrays. A reference k ≥ 0 is a node, and k < 0 is cell −1 − k.
struct Partition {
  std::vector<Index> axes;
  std::vector<double> thresholds;
  std::vector<Index> children;  // two references per node: at or below the threshold, and above

  // Adds a tree for rows with these coordinates and residuals, and appends the rows of each new
  // cell to `cells`. Returns its root. Rows are dependent in groups of `group_size`.
  Index add_tree(const Matrix& coordinates, const Matrix& residuals, double group_size,
                 std::vector<std::vector<Index>>& cells);

  Index find_cell(Index root, const double* point) const {
    while (root >= 0) root = children[2 * root + (point[axes[root]] > thresholds[root] ? 1 : 0)];
    return -1 - root;
  }

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("axes", axes);
    visit("thresholds", thresholds);
    visit("children", children);
  }
};

}  // namespace meanmap

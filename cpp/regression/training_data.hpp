// The inputs of a regression.
#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "data/sample.hpp"

namespace meanmap {

struct TrainingData {
  Matrix rows;
  Matrix targets;
  Vector weights;  // positive
  // Rows with equal codes are adjacent, and are left out together in cross-validation.
  std::vector<Index> groups;
  // For each feature, the index of its bandwidth. The indicators of one categorical column share
  // one, as do the entries of a vector.
  std::vector<Index> bandwidth_indices;
  // Whether the targets are the indicators of classes. Their errors then count as one column's.
  bool are_indicators = false;

  Index row_count() const { return rows.rows(); }
  Index bandwidth_count() const { return std::ranges::max(bandwidth_indices) + 1; }

  // The rows at some ascending indices.
  TrainingData select(std::span<const Index> indices) const;

  // The rows [begin, end) of the group that starts at `begin`. Returns `end`.
  Index find_group_end(Index begin) const;
  // The first row of each group, and then the row count.
  std::vector<Index> find_group_bounds() const;
  // The number of learned bandwidths that make cross-validation optimistic.
  Index count_effective_bandwidths() const;

  double compute_mean_group_size() const;

  // The ascending indices of about `count` rows, in complete groups. If those would be too few
  // groups to estimate an error from, there are more rows.
  std::vector<Index> select_complete_groups(Index count) const;
};

}  // namespace meanmap

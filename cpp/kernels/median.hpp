#pragma once

#include <span>

#include "kernels/engine.hpp"

namespace meanmap {

// The median heuristic: the median of the nonzero pairwise distances among the pooled rows, or
// among a canonical subsample of 2,048. Returns 1 if all rows are equal. Distances are Euclidean
// for Metric::squared and L1 for Metric::absolute.
double compute_median_distance(std::span<const Sample> samples, Metric metric);

// The median Euclidean distance from a row to its nearest distinct neighbor, in a subsample of at
// most 1,024 rows. Returns infinity if all rows are equal.
double compute_neighbor_distance(const Sample& sample);

}  // namespace meanmap

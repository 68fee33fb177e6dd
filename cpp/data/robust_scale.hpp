// The robust scale of a column: the median of the nonzero absolute differences between its values,
// or 1 if all are equal. It is insensitive to outliers and sentinel values, and ties do not make it
// zero.
#pragma once

#include <span>
#include <vector>

#include "data/sample.hpp"

namespace meanmap {

// Column k of a sample, in ascending order and without its NaNs.
std::vector<double> get_sorted_column(const Sample& sample, Index k);

// Exact for up to 1,024 distinct values. Beyond that, groups of adjacent values are merged.
double compute_robust_scale(std::span<const double> sorted);

}  // namespace meanmap

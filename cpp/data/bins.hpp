// Quantile binning of columns. A sample here holds numeric values and category codes, with NaN for
// missing values.
#pragma once

#include <cstdint>
#include <span>

#include "data/sample.hpp"

namespace meanmap {

// Missing values go to one additional bin, with index bin_count.
inline constexpr Index bin_count = 32;
inline constexpr Index bin_count_with_missing = bin_count + 1;

// The bin index of each value, of shape (columns, rows).
using BinIndices = MatrixOf<std::uint8_t>;
using BinIndicesView = Eigen::Ref<const BinIndices>;
// Entry (unit, column · bin_count_with_missing + bin).
using BinCounts = MatrixOf<std::int32_t>;
using BinCountsView = Eigen::Ref<const BinCounts>;

struct ColumnStatistics {
  Vector centers;        // medians
  Vector robust_scales;  // zero for a constant column
  // (columns, bin_count − 1). A value's bin index is the number of edges below it. The inner edges
  // lie between data values and give bins of about equal counts. The outermost two enclose all
  // values.
  Matrix edges;
};

ColumnStatistics compute_column_statistics(const Sample& sample);

BinIndices assign_bins(const Sample& sample, ConstView edges);

BinCounts count_bins(BinIndicesView bins, std::span<const Index> units, Index unit_count);

// Returns (columns, rows): each column in ascending order, with its missing values last.
Matrix sort_columns(const Sample& sample);

// The Kolmogorov distance between corresponding rows of two results of sort_columns. Missing values
// are ordered first or last, whichever gives the larger distance.
Vector compute_kolmogorov_distances(ConstView a, ConstView b);

}  // namespace meanmap

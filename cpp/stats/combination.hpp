// Combines the resampled values of several statistics into one permutation test.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

// Values that differ by less than this fraction of their terms' magnitude are tied. It covers the
// rounding errors of the kernel values and of their sums.
inline constexpr double tie_tolerance = 2e-13;
inline constexpr Index no_column = -1;

struct PermutationStatistics {
  Matrix values;      // (statistics, 1 + resamples), with the observed values in column 0
  Vector tolerances;  // a bound on each statistic's rounding error
  // The table column that each statistic tests. Absent entries are `no_column`.
  std::vector<Index> column_indices{};
};

// Every step treats the observed value and the resamples symmetrically, so the test stays exact.
enum class Pooling : std::uint8_t {
  // The single statistic, unchanged.
  none,
  // The maximum of the statistics, each standardized over the resamples.
  max_z,
  // The statistics are also corrected for skew. The maximum over the per-column statistics and the
  // maximum over the others are standardized again, and the larger of the two is the result.
  skew_corrected_max_z,
};

struct CombinationOptions {
  Pooling pooling;
  // The first statistics form bandwidth grids of these sizes, each from wide to narrow. A bandwidth
  // is replaced by its residual given the wider ones.
  std::vector<Index> grid_sizes;
  Index column_count;
  // The reported kernel is one of this many first statistics.
  Index candidate_count;
  // Resamples that overlap the observed split would let a change inflate its own null variance. So
  // the moments are taken with this upper fraction of the values winsorized.
  double outlier_fraction;
};

struct CombinedTestResult {
  double statistic;
  double pvalue;
  Vector null_distribution;
  Vector column_pvalues;  // adjusted by step-down max-T (Westfall and Young 1993)
  Index selected_kernel;  // the candidate with the largest standardized value
};

CombinedTestResult combine_statistics(PermutationStatistics statistics,
                                      const CombinationOptions& options);

}  // namespace meanmap

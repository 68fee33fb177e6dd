// The statistics of a test under all of its resamples, ready for combine_statistics.
#pragma once

#include <array>
#include <optional>

#include "resampling/paired_plan.hpp"
#include "stats/hsic.hpp"
#include "stats/permuted_mmd.hpp"
#include "stats/unit_sums.hpp"

namespace meanmap {

// The pair sums of one kernel group. X's are already reduced, since a reference reuses them.
struct GroupPairSums {
  BlockTotalsOf<ConstView> x_totals;
  ConstView between;  // with Y's units in its rows
  ConstView y_within;
};

struct TwoSampleInputs {
  UnitIndicesView marked_units;
  bool excludes_adjacent_units;
  UnitSums unit_sums;  // X's units, then Y's
  std::vector<GroupPairSums> pair_sums;
  std::span<const Landmarks> landmarks;
  Vector category_counts;  // of the table's columns; further binned columns are numeric
};

// In this order: MMD² for each kernel of each group, the landmark statistics, and the statistics of
// the binned columns. The estimates are those of the first kind.
PermutedMmds compute_two_sample_statistics(const TwoSampleInputs& inputs);

// HSIC over all pairs. With `subset_rows`, HSIC on a subset of that size and the landmark statistic
// on all rows.
PermutationStatistics compute_independence_statistics(
    const KernelVariable& x, const KernelVariable& y, const PairedPlan& plan,
    UnitIndicesView unit_orders, std::optional<Index> subset_rows, RandomSource& random);

}  // namespace meanmap

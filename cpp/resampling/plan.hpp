// The resampling units of a two-sample test: which rows are permuted together.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "resampling/draws.hpp"
#include "resampling/random_source.hpp"

namespace meanmap {

enum class ResamplingMethod : std::uint8_t { rows, blocks, groups };

struct AssignedUnits {
  std::vector<Index> units;   // of each row
  std::vector<Index> subset;  // the rows whose pairs a linear-time test still evaluates
};

// Maps the rows of one sample to its units, numbered as in UnitCounts from the sample's first unit.
// Any chunk of rows can be assigned by itself.
struct UnitAssignment {
  ResamplingMethod method{};
  bool is_first_sample = false;
  Index row_count = 0;
  Index movable_units = 0;  // one more unit holds the fixed rows

  // rows: a random partition into bins of `bin_size` rows, a power of two.
  Index bin_size = 0;
  Index subset_rows_per_bin = 0;
  std::uint64_t seed = 0;
  // blocks: equal runs of the rows from `skipped_rows` on.
  Index skipped_rows = 0;
  // blocks and groups.
  double subset_fraction = 0;
  // groups: the movable unit of each row, or −1.
  std::vector<Index> group_units{};

  AssignedUnits assign(Index first_row, Index count) const;
};

struct ResamplingPlan {
  UnitAssignment x;
  UnitAssignment y;
  UnitCounts counts;

  // See Permutations::excludes_adjacent_units.
  bool excludes_adjacent_units() const {
    return x.method == ResamplingMethod::blocks && !counts.use_circular_shifts;
  }

  // The fraction of the circular shifts that overlap most of the smaller sample.
  double compute_overlap_fraction() const;
};

// Each plan takes the row counts m and n, and the total size of the subsets.

// For independent rows. Rows that fill no bin stay fixed, as do `held_out_rows` rows of X.
// Permuting any fixed subset of the rows is still an exact test.
ResamplingPlan plan_rows(Index m, Index n, Index subset_rows, std::uint64_t seed,
                         Index held_out_rows);

// The rows of X that plan_rows holds out under this seed, in ascending order.
std::vector<Index> select_held_out_rows(Index m, Index held_out_rows, std::uint64_t seed);

// For series: blocks of about `block_length` rows, or nothing if the samples are too short.
std::optional<ResamplingPlan> plan_series(Index m, Index n, Index subset_rows, double block_length);

// For non-negative group codes. A group in one sample is permuted as a whole, and a group in both
// swaps its two parts. Throws std::invalid_argument if there are too few arrangements.
ResamplingPlan plan_groups(std::span<const Index> x_groups, std::span<const Index> y_groups,
                           Index subset_rows, RandomSource& random);

}  // namespace meanmap

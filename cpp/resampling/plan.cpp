#include "resampling/plan.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <string>

#include "resampling/shuffle.hpp"

namespace meanmap {
namespace {

// Above this many pooled rows, rows are binned. Even 64 bins have the power of single rows.
constexpr Index max_bins = 256;
// The smaller sample has at least `min_bins`, and either sample permutes at most `max_movable`.
constexpr Index min_bins = 16;
constexpr Index max_movable = 512;

constexpr Index min_blocks = 5;
constexpr Index max_blocks = 32;
// Fewer than `min_blocks` are allowed if they have this many arrangements.
constexpr double min_block_arrangements = 100;
// To reach `min_blocks`, blocks may be shorter than requested by this factor.
constexpr double max_block_shortening = 2.5;
// A sample this many times as long as the other supplies enough circular shifts.
constexpr Index imbalance_ratio = 10;
constexpr Index blocks_per_window = 8;
constexpr Index max_shift_blocks = 640;

constexpr double min_group_arrangements = 20;

Index round_down_to_power_of_two(Index value) {
  return static_cast<Index>(std::bit_floor(static_cast<std::size_t>(std::max<Index>(value, 1))));
}

Index round_to_index(double value) { return static_cast<Index>(std::nearbyint(value)); }

double compute_binomial(Index n, Index k) {
  double result = 1;
  for (Index j = 1; j <= k; ++j) result = result * to_double(n - k + j) / to_double(j);
  return result;
}

// A power of two, so that batches of similar sizes partition their reference identically.
Index choose_bin_size(Index m, Index n) {
  const auto sufficient = std::bit_ceil(static_cast<std::size_t>(ceil_div(m + n, max_bins)));
  return std::min(static_cast<Index>(sufficient),
                  round_down_to_power_of_two(std::min(m, n) / min_bins));
}

// Selects a fraction of all indices. Multiples of the golden ratio resonate with no period.
bool is_in_subset(Index index, double fraction) {
  const double phase = to_double(index) * (std::numbers::phi - 1);
  return phase - std::floor(phase) < fraction;
}

// The number of blocks in the shorter of two series that are both permuted in blocks.
Index choose_block_count(Index shorter, Index longer, double block_length) {
  // Fewer, longer blocks suffice if the other sample gives them enough arrangements. Two blocks
  // are adjacent and have little power, so they are only used against a short reference.
  Index minimum = longer >= imbalance_ratio * shorter ? 3 : 2;
  const auto count_arrangements = [&](Index count) {
    return compute_binomial(
        round_to_index(to_double(count * (shorter + longer)) / to_double(shorter)), count);
  };
  while (count_arrangements(minimum) < min_block_arrangements) ++minimum;
  const auto shortened =
      static_cast<Index>(max_block_shortening * to_double(shorter) / block_length);
  const auto requested = static_cast<Index>(to_double(shorter) / block_length);
  return std::min(
      {std::max(requested, std::clamp(shortened, minimum, min_blocks)), max_blocks, shorter});
}

}  // namespace

AssignedUnits UnitAssignment::assign(Index first_row, Index count) const {
  AssignedUnits result{std::vector<Index>(count), {}};
  auto& [units, subset] = result;
  if (method == ResamplingMethod::rows) compute_shuffled_indices(row_count, seed, first_row, units);
  const int bin_shift = std::countr_zero(static_cast<std::size_t>(bin_size));
  for (Index i = 0; i < count; ++i) {
    const Index row = first_row + i;
    Index unit = -1;
    bool is_selected = false;
    if (method == ResamplingMethod::groups) {
      unit = group_units[row];
      is_selected = unit >= 0 && is_in_subset(row, subset_fraction);
    } else if (method == ResamplingMethod::blocks && row >= skipped_rows) {
      unit = (row - skipped_rows) * movable_units / (row_count - skipped_rows);
      is_selected = is_in_subset(row - skipped_rows, subset_fraction);
    } else if (method == ResamplingMethod::rows && units[i] >> bin_shift < movable_units) {
      unit = units[i] >> bin_shift;
      is_selected = (units[i] & (bin_size - 1)) < subset_rows_per_bin;
    }
    // The fixed unit comes first in X and last in Y.
    units[i] = is_first_sample ? unit + 1 : unit < 0 ? movable_units : unit;
    if (is_selected) subset.push_back(i);
  }
  return result;
}

double ResamplingPlan::compute_overlap_fraction() const {
  if (!counts.use_circular_shifts) return 0;
  return 1.5 * to_double(std::min(counts.x_free, counts.y_free)) /
         to_double(counts.x_free + counts.y_free);
}

ResamplingPlan plan_rows(Index m, Index n, Index subset_rows, std::uint64_t seed,
                         Index held_out_rows) {
  const Index bin_size = choose_bin_size(m, n);
  const Index x_free = std::min((m - held_out_rows) / bin_size, max_movable);
  const Index y_free = std::min(n / bin_size, max_movable);
  const auto partition = [&](bool is_first) {
    return UnitAssignment{
        .method = ResamplingMethod::rows,
        .is_first_sample = is_first,
        .row_count = is_first ? m : n,
        .movable_units = is_first ? x_free : y_free,
        .bin_size = bin_size,
        .subset_rows_per_bin = subset_rows / (x_free + std::max(y_free, 2 * min_bins)),
        .seed = is_first ? seed : seed ^ (std::uint64_t{1} << 63)};
  };
  return {partition(true), partition(false), {x_free, y_free, 0, false}};
}

std::vector<Index> select_held_out_rows(Index m, Index held_out_rows, std::uint64_t seed) {
  std::vector<Index> shuffled(m);
  compute_shuffled_indices(m, seed, 0, shuffled);
  std::vector<Index> rows;
  for (Index i = 0; i < m; ++i) {
    if (shuffled[i] >= m - held_out_rows) rows.push_back(i);
  }
  return rows;
}

std::optional<ResamplingPlan> plan_series(Index m, Index n, Index subset_rows,
                                          double block_length) {
  UnitAssignment shorter{.method = ResamplingMethod::blocks, .row_count = std::min(m, n)};
  UnitAssignment longer{.method = ResamplingMethod::blocks, .row_count = std::max(m, n)};
  const Index small = shorter.row_count;
  const Index large = longer.row_count;
  // A window that is short relative to the dependence resembles its neighbors, and the batch has
  // none. That bias only vanishes if the reference is long relative to both.
  const bool use_shifts =
      to_double(large) >=
      imbalance_ratio * std::clamp(0.9 * block_length, to_double(small), to_double(3 * small));
  if (use_shifts) {
    Index size = round_down_to_power_of_two(small / blocks_per_window);
    while (large > max_shift_blocks * size && 2 * size <= small) size *= 2;
    shorter.movable_units = round_to_index(to_double(small) / to_double(size));
    longer.movable_units = std::min(large / size, max_shift_blocks);
    longer.skipped_rows = large - longer.movable_units * size;
    longer.subset_fraction = to_double(subset_rows) / to_double(longer.movable_units * size);
  } else if (small >= 2 * min_blocks) {
    shorter.movable_units = choose_block_count(small, large, block_length);
    longer.movable_units =
        round_to_index(to_double(shorter.movable_units * large) / to_double(small));
    longer.subset_fraction = to_double(subset_rows) / to_double(m + n);
  } else {
    return std::nullopt;
  }
  shorter.subset_fraction = longer.subset_fraction;
  ResamplingPlan plan{m >= n ? longer : shorter, m >= n ? shorter : longer, {}};
  plan.x.is_first_sample = true;
  plan.counts = {plan.x.movable_units, plan.y.movable_units, 0, use_shifts};
  return plan;
}

ResamplingPlan plan_groups(std::span<const Index> x_groups, std::span<const Index> y_groups,
                           Index subset_rows, RandomSource& random) {
  constexpr std::uint8_t in_x = 1;
  constexpr std::uint8_t in_y = 2;
  std::vector<std::uint8_t> membership(
      std::max(std::ranges::max(x_groups), std::ranges::max(y_groups)) + 1);
  for (const Index group : x_groups) membership[group] |= in_x;
  for (const Index group : y_groups) membership[group] |= in_y;
  const auto shuffle_groups = [&](std::uint8_t samples) {
    std::vector<Index> ascending;
    for (Index group = 0; group < std::ssize(membership); ++group) {
      if (membership[group] == samples) ascending.push_back(group);
    }
    std::vector<Index> shuffled = random.draw_permutations(1, std::ssize(ascending));
    for (Index& entry : shuffled) entry = ascending[entry];
    return shuffled;
  };
  const std::vector<Index> in_both = shuffle_groups(in_x | in_y);
  const std::vector<Index> only_x = shuffle_groups(in_x);
  const std::vector<Index> only_y = shuffle_groups(in_y);

  const Index groups_per_unit = choose_bin_size(std::ssize(only_x), std::ssize(only_y));
  const UnitCounts counts{std::min(std::ssize(only_x) / groups_per_unit, max_movable),
                          std::min(std::ssize(only_y) / groups_per_unit, max_movable),
                          std::min(std::ssize(in_both), max_bins / 2), false};
  const double arrangements = std::ldexp(
      compute_binomial(counts.x_free + counts.y_free, std::min(counts.x_free, counts.y_free)),
      static_cast<int>(counts.pairs));
  if (arrangements < min_group_arrangements) {
    throw std::invalid_argument(
        "groups has too few to permute: " + std::to_string(only_x.size()) +
        " only in the first sample, " + std::to_string(only_y.size()) + " only in the second and " +
        std::to_string(in_both.size()) + " in both allow " +
        std::to_string(round_to_index(arrangements)) + " arrangements, and a test needs " +
        std::to_string(round_to_index(min_group_arrangements)) + "; collect more groups");
  }

  const auto assign_groups = [&](bool is_first) {
    const Index free_units = is_first ? counts.x_free : counts.y_free;
    std::vector<Index> unit_of_group(membership.size(), -1);
    for (Index k = 0; k < std::ssize(in_both); ++k) {
      const Index pair = k % counts.pairs;
      unit_of_group[in_both[k]] = is_first ? pair : free_units + counts.pairs - 1 - pair;
    }
    for (Index k = 0; k < free_units * groups_per_unit; ++k) {
      unit_of_group[(is_first ? only_x : only_y)[k]] =
          (is_first ? counts.pairs : 0) + k / groups_per_unit;
    }
    const std::span<const Index> groups = is_first ? x_groups : y_groups;
    UnitAssignment assignment{.method = ResamplingMethod::groups,
                              .is_first_sample = is_first,
                              .row_count = std::ssize(groups),
                              .movable_units = free_units + counts.pairs};
    assignment.group_units.reserve(groups.size());
    for (const Index group : groups) assignment.group_units.push_back(unit_of_group[group]);
    return assignment;
  };
  ResamplingPlan plan{assign_groups(true), assign_groups(false), counts};
  // The subset has only movable rows, so that a small sample is not lost among a large one's.
  const auto count_movable_rows = [](const UnitAssignment& assignment) {
    return std::ranges::count_if(assignment.group_units, [](Index unit) { return unit >= 0; });
  };
  plan.x.subset_fraction = plan.y.subset_fraction =
      to_double(subset_rows) / to_double(count_movable_rows(plan.x) + count_movable_rows(plan.y));
  return plan;
}

}  // namespace meanmap

#include "resampling/paired_plan.hpp"

#include <numeric>
#include <string>

#include "data/bins.hpp"
#include "data/subsample.hpp"
#include "resampling/dependence.hpp"
#include "runtime/argsort.hpp"

namespace meanmap {
namespace {

// The work is quadratic in the number of units. Twelve units have the power of single rows.
constexpr Index min_units = 12;
constexpr Index max_units = 24;
constexpr Index min_blocks = 6;
constexpr Index max_blocks = 16;
constexpr Index min_groups = 4;
// Groups are left unused only if this many units remain, which have 40,320 arrangements.
constexpr Index min_group_units = 8;
// A period is detected in this many first rows and columns, at this z-score.
constexpr Index period_rows = 2048;
constexpr Index period_columns = 16;
constexpr double period_z_score = 2.8;

// A number of units that leaves a small remainder of the items.
Index choose_unit_count(Index item_count) {
  if (item_count <= max_units) return item_count;
  const Index limit = item_count < 200 ? max_units : item_count < 1000 ? min_units + 4 : min_units;
  Index best = min_units;
  for (Index count = min_units; count <= limit; ++count) {
    if (item_count % count < item_count % best) best = count;
  }
  return best;
}

SerialDependence detect_dependence(const PairedVariable& variable) {
  const Sample& rows = variable.features;
  const std::vector<Index> indices = sample_stratified_indices(rows.rows(), 64);
  const ColumnStatistics statistics = compute_column_statistics(rows.select_rows(indices));
  const ColumnScales scales{
      statistics.centers,
      (statistics.robust_scales.array() > 0).select(statistics.robust_scales, 1),
      Vector::Constant(rows.feature_count(), variable.is_categorical ? 2 : 0)};
  const Matrix sums = compute_serial_moments(rows, 0, rows.rows(), scales);
  const SerialMoments moments{sums, rows.rows()};
  return detect_serial_dependence({&moments, 1}, scales.category_counts);
}

// The squared distance between the rank vectors of adjacent rows, scaled to mean 1.
Eigen::ArrayXd compute_rank_steps(const Sample& rows, Index row_count) {
  Eigen::ArrayXd steps = Eigen::ArrayXd::Zero(row_count - 1);
  Eigen::ArrayXd values(row_count);
  for (Index k = 0; k < std::min(rows.feature_count(), period_columns); ++k) {
    rows.slice(0, row_count).read_column(k, values.data());
    const std::vector<Index> order = argsort_by(row_count, [&](Index i) { return values[i]; });
    for (Index rank = 0; rank < row_count; ++rank) values[order[rank]] = to_double(rank);
    steps += (values.tail(row_count - 1) - values.head(row_count - 1)).square();
  }
  return steps / steps.mean();
}

// Returns p if the values jump after every p rows, as with p visits per subject, and otherwise 1.
// Blocks that cut through subjects would be aligned with each other only in the observed pairing.
Index detect_period(const std::array<PairedVariable, 2>& variables, Index max_period) {
  const Index row_count = std::min(variables[0].features.rows(), period_rows);
  Eigen::ArrayXd jumps = (compute_rank_steps(variables[0].features, row_count) +
                          compute_rank_steps(variables[1].features, row_count))
                             .sqrt();
  jumps -= jumps.mean();
  Index best = 1;
  double best_score = period_z_score * std::sqrt(jumps.square().mean());
  for (Index period = 2; period <= std::min(max_period, jumps.size() / min_blocks); ++period) {
    const auto boundaries = jumps(Eigen::seq(period - 1, jumps.size() - 1, period));
    const double score = boundaries.sum() / std::sqrt(to_double(boundaries.size()));
    if (score > best_score) {
      best = period;
      best_score = score;
    }
  }
  return best;
}

// Cuts the front of `order` into units. The remaining rows are fixed.
PairedPlan split_into_units(ResamplingMethod method, const std::vector<Index>& order,
                            Index unit_count, Index unit_size) {
  return {method,
          Eigen::Map<const MatrixOf<Index>>(order.data(), unit_count, unit_size),
          {order.begin() + unit_count * unit_size, order.end()}};
}

}  // namespace

PairedPlan plan_paired_rows(const std::array<PairedVariable, 2>& variables, DependenceMode mode,
                            RandomSource& random) {
  const Index n = variables[0].features.rows();
  if (mode != DependenceMode::none && n >= 2 * min_blocks) {
    const SerialDependence x = detect_dependence(variables[0]);
    const SerialDependence y = detect_dependence(variables[1]);
    // If the rows of either variable are independent, permuting them is exact.
    if ((x.is_serial && y.is_serial) || mode == DependenceMode::serial) {
      const auto requested =
          static_cast<Index>(to_double(n) / std::min(x.block_length, y.block_length));
      const Index max_size = n / std::clamp(requested, min_blocks, max_blocks);
      const Index size = max_size - max_size % detect_period(variables, max_size);
      return split_into_units(ResamplingMethod::blocks, sample_stratified_indices(n, n),
                              std::min(n / size, max_units), size);
    }
  }
  const Index count = choose_unit_count(n);
  return split_into_units(ResamplingMethod::rows, random.draw_permutations(1, n), count, n / count);
}

PairedPlan plan_paired_groups(std::span<const Index> groups, RandomSource& random) {
  const std::vector<Index> rows =
      argsort_by(std::ssize(groups), [&](Index i) { return groups[i]; });
  std::vector<std::span<const Index>> members;
  for (Index begin = 0, end = 0; begin < std::ssize(rows); begin = end) {
    while (end < std::ssize(rows) && groups[rows[end]] == groups[rows[begin]]) ++end;
    members.push_back(std::span(rows).subspan(begin, end - begin));
  }
  const Index group_count = std::ssize(members);
  if (group_count < min_groups) {
    throw std::invalid_argument("groups has too few to permute: it has " +
                                std::to_string(group_count) + ", and a test needs " +
                                std::to_string(min_groups) + " groups; collect more");
  }

  // Each round deals the next largest groups to the units, in a random order.
  const Vector tie_breakers = random.draw_uniform(group_count);
  const std::vector<Index> by_size = argsort_by(
      group_count, [&](Index g) { return std::pair(-std::ssize(members[g]), tie_breakers[g]); });
  const auto get_length = [&](Index round, Index units) {
    return std::ssize(members[by_size[(round + 1) * units - 1]]);
  };
  const auto count_used_rows = [&](Index units) {
    Index size = 0;
    for (Index round = 0; round < group_count / units; ++round) size += get_length(round, units);
    return size * units;
  };
  // A short group truncates its whole round, so another number of units may keep far more rows.
  Index unit_count = choose_unit_count(group_count);
  for (Index units = std::min(group_count, max_units); units >= min_group_units; --units) {
    if (10 * count_used_rows(units) > 11 * count_used_rows(unit_count)) unit_count = units;
  }
  const Index round_count = group_count / unit_count;
  const Index unit_size = count_used_rows(unit_count) / unit_count;
  const std::vector<Index> orders = random.draw_permutations(round_count, unit_count);
  PairedPlan plan{ResamplingMethod::groups, MatrixOf<Index>(unit_count, unit_size), {}};
  for (Index round = 0, offset = 0; round < round_count;
       offset += get_length(round++, unit_count)) {
    for (Index u = 0; u < unit_count; ++u) {
      const Index group = by_size[round * unit_count + orders[round * unit_count + u]];
      std::copy_n(members[group].begin(), get_length(round, unit_count),
                  &plan.unit_rows(u, offset));
    }
  }
  return plan;
}

}  // namespace meanmap

#include "stats/assembly.hpp"

#include "data/subsample.hpp"
#include "runtime/call_context.hpp"
#include "stats/feature_statistics.hpp"
#include "stats/permuted_hsic.hpp"

namespace meanmap {
namespace {

constexpr Index hsic_landmark_count = 32;

PermutationStatistics concatenate_statistics(std::vector<PermutationStatistics> parts) {
  if (parts.size() == 1) return std::move(parts[0]);
  Index count = 0;
  for (const auto& part : parts) count += part.values.rows();
  PermutationStatistics result{Matrix(count, parts[0].values.cols()), Vector(count)};
  for (Index first = 0; auto& part : parts) {
    const Index size = part.values.rows();
    result.values.middleRows(first, size) = part.values;
    result.tolerances.segment(first, size) = part.tolerances;
    std::ranges::copy(part.column_indices, std::back_inserter(result.column_indices));
    result.column_indices.resize(first += size, no_column);
  }
  return result;
}

}  // namespace

PermutedMmds compute_two_sample_statistics(const TwoSampleInputs& inputs) {
  const UnitSums& sums = inputs.unit_sums;
  const UnitIndicesView& marked = inputs.marked_units;
  std::vector<PermutationStatistics> parts;
  Vector estimates;
  Progress progress(to_double(inputs.pair_sums.size() + 1));

  const Permutations paired(marked, sums.paired_row_counts, inputs.excludes_adjacent_units);
  for (const auto& [x, between, y_within] : inputs.pair_sums) {
    const Index kernel_count = x.magnitudes.size();
    const Index x_units = x.row_totals.rows();
    PermutedMmds mmds = compute_permuted_mmds(
        x, compute_block_totals(between, kernel_count, x_units, 0, marked),
        compute_block_totals(y_within, kernel_count, x_units, x_units, marked), paired);
    parts.push_back(std::move(mmds.statistics));
    estimates.conservativeResize(estimates.size() + kernel_count);
    estimates.tail(kernel_count) = mmds.estimates;
    progress.advance();
  }

  const Permutations permutations(marked, sums.row_counts, inputs.excludes_adjacent_units);
  for (std::size_t group = 0; group < inputs.landmarks.size(); ++group) {
    parts.push_back(compute_landmark_statistics(inputs.landmarks[group], sums.landmark_sums[group],
                                                permutations));
  }
  if (sums.bin_counts.size() > 0) {
    parts.push_back(
        compute_per_column_statistics(sums.bin_counts, inputs.category_counts, permutations));
  }
  return {concatenate_statistics(std::move(parts)), std::move(estimates)};
}

PermutationStatistics compute_independence_statistics(
    const KernelVariable& x, const KernelVariable& y, const PairedPlan& plan,
    UnitIndicesView unit_orders, std::optional<Index> subset_rows, RandomSource& random) {
  const Index unit_size = plan.unit_rows.cols();
  const std::vector<Index> offsets = sample_stratified_indices(
      unit_size, subset_rows ? *subset_rows / plan.unit_rows.rows() : unit_size);
  std::vector<Index> rows;
  for (const auto& unit : plan.unit_rows.rowwise()) {
    for (const Index offset : offsets) rows.push_back(unit[offset]);
  }
  rows.insert(rows.end(), plan.fixed_rows.begin(), plan.fixed_rows.end());
  const Matrix x_rows = gather_rows({&x.sample, 1}, rows);
  const Matrix y_rows = gather_rows({&y.sample, 1}, rows);
  std::vector<PermutationStatistics> parts;
  Progress progress(subset_rows ? 2 : 1);
  progress.run_step(1, [&] {
    parts.push_back(compute_permuted_hsics({x.evaluator, Sample(x_rows)},
                                           {y.evaluator, Sample(y_rows)}, std::ssize(offsets),
                                           unit_orders, plan.method == ResamplingMethod::blocks));
  });
  if (!subset_rows) return std::move(parts[0]);

  // The two variables' landmarks are drawn separately, so they carry no information on the pairing.
  const std::span<const Index> movable(plan.unit_rows.data(), plan.unit_rows.size());
  const auto draw_landmarks = [&](const Sample& sample) {
    std::vector<Index> indices = random.draw_integers(hsic_landmark_count, std::ssize(movable));
    for (Index& index : indices) index = movable[index];
    return gather_rows({&sample, 1}, indices);
  };
  const Matrix x_landmarks = draw_landmarks(x.sample);
  const Matrix y_landmarks = draw_landmarks(y.sample);
  progress.run_step(1, [&] {
    parts.push_back(compute_landmark_hsics(
        {x.evaluator, x.sample.select_rows(movable)}, Sample(x_landmarks),
        {y.evaluator, y.sample.select_rows(movable)}, Sample(y_landmarks), unit_size, unit_orders));
  });
  return concatenate_statistics(std::move(parts));
}

}  // namespace meanmap

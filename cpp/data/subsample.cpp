#include "data/subsample.hpp"

#include <cstdint>
#include <limits>
#include <vector>

#include "runtime/argsort.hpp"
#include "runtime/call_context.hpp"
#include "runtime/random.hpp"

namespace meanmap {
namespace {

struct RowRef {
  double key;  // the value in the first sort column
  const Sample* sample;
  Index index;
};

template <class Action>
void for_each_row(std::span<const Sample> samples, const Action& action) {
  Vector row(samples[0].feature_count());
  for (const Sample& sample : samples) {
    for (Index i = 0; i < sample.rows(); ++i) {
      if (i % 1024 == 0) check_interrupt();
      sample.read_row(i, 0, row.size(), row.data());
      action(row);
    }
  }
}

// Derives the order of the sort columns from their contents, so that the selection is invariant to
// column permutations. Each value is quantized within its column's range. A column's signature is
// the sum of its quantized values, each weighted by its row's total. Integer sums do not depend on
// the row order.
std::vector<Index> compute_column_order(std::span<const Sample> samples) {
  const Index feature_count = samples[0].feature_count();
  Vector minimum = Vector::Constant(feature_count, std::numeric_limits<double>::infinity());
  Vector maximum = -minimum;
  for_each_row(samples, [&](const Vector& row) {
    minimum = minimum.cwiseMin(row);
    maximum = maximum.cwiseMax(row);
  });
  // Halving keeps the range finite. An irregular scale keeps round fractions off the quantization
  // boundaries.
  const Vector scale = 1021.37 / (maximum / 2 - minimum / 2).array().max(1e-300);
  Eigen::VectorXi quantized(feature_count);
  std::vector<std::uint64_t> signatures(feature_count);
  for_each_row(samples, [&](const Vector& row) {
    quantized = (row / 2 - minimum / 2).cwiseProduct(scale).cast<int>();
    const auto total = static_cast<std::uint64_t>(quantized.cast<std::int64_t>().sum());
    for (Index k = 0; k < feature_count; ++k)
      signatures[k] += total * static_cast<std::uint64_t>(quantized[k]);
  });
  return argsort_by(feature_count, [&](Index k) { return signatures[k]; });
}

// Multiple selection: moves the rows of the ranks in `indices` to their sorted positions, without
// sorting the others.
template <class Less>
void select_ranks(std::vector<RowRef>& rows, Index begin, Index end, std::span<const Index> indices,
                  const Less& less) {
  if (indices.empty()) return;
  if (end - begin > 1 << 14) check_interrupt();
  const std::size_t half = indices.size() / 2;
  const Index middle = indices[half];
  std::nth_element(rows.begin() + begin, rows.begin() + middle, rows.begin() + end, less);
  select_ranks(rows, begin, middle, indices.first(half), less);
  select_ranks(rows, middle + 1, end, indices.subspan(half + 1), less);
}

}  // namespace

std::vector<Index> sample_stratified_indices(Index size, Index count) {
  std::vector<Index> indices(std::min(size, count));
  std::iota(indices.begin(), indices.end(), 0);
  if (size <= count) return indices;
  Random random(0);
  for (Index stratum = 0; stratum < count - 2; ++stratum) {
    const Index begin = 1 + stratum * (size - 2) / (count - 2);
    const Index end = 1 + (stratum + 1) * (size - 2) / (count - 2);
    indices[stratum + 1] = begin + random.draw_index(end - begin);
  }
  indices.back() = size - 1;
  return indices;
}

std::vector<Index> select_canonical_rows(std::span<const Sample> samples, Index max_rows) {
  const Index size = count_pooled_rows(samples);
  std::vector<Index> indices = sample_stratified_indices(size, max_rows);
  if (size <= max_rows) return indices;

  const std::vector<Index> order = compute_column_order(samples);
  std::vector<RowRef> rows;
  rows.reserve(size);
  for (const Sample& sample : samples) {
    for (Index i = 0; i < sample.rows(); ++i) rows.push_back({sample(i, order[0]), &sample, i});
  }
  select_ranks(rows, 0, size, indices, [&](const RowRef& first, const RowRef& second) {
    double x = first.key;
    double y = second.key;
    for (std::size_t k = 1; x == y && k < order.size(); ++k) {
      x = (*first.sample)(first.index, order[k]);
      y = (*second.sample)(second.index, order[k]);
    }
    return x < y;
  });
  std::vector<Index> starts{0};
  for (const Sample& sample : samples) starts.push_back(starts.back() + sample.rows());
  for (Index& position : indices) {
    position = starts[rows[position].sample - samples.data()] + rows[position].index;
  }
  std::ranges::sort(indices);
  return indices;
}

Matrix gather_rows(std::span<const Sample> samples, std::span<const Index> indices) {
  Matrix result(std::ssize(indices), samples[0].feature_count());
  auto sample = samples.begin();
  for (Index k = 0, start = 0; k < result.rows(); ++k) {
    while (indices[k] >= start + sample->rows()) start += (sample++)->rows();
    sample->read_row(indices[k] - start, 0, result.cols(), &result(k, 0));
  }
  return result;
}

}  // namespace meanmap

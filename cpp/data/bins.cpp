#include "data/bins.hpp"

#include <cmath>
#include <limits>

#include "data/robust_scale.hpp"
#include "linalg/lanes.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

// A run of equal values large enough to fill a bin is given its own bin.
void compute_edges(std::span<const double> sorted, double* edges) {
  const Index n = std::ssize(sorted);
  std::vector<Index> run_ends;
  for (Index i = 1; i <= n; ++i) {
    if (i == n || sorted[i] != sorted[i - 1]) run_ends.push_back(i);
  }
  *edges++ = std::nextafter(sorted.front(), -infinity);
  for (Index run = 0, begin = 0, remaining_bins = bin_count - 2;
       run + 1 < std::ssize(run_ends) && remaining_bins > 1; ++run) {
    const Index end = run_ends[run];
    const bool has_spare_bins = std::ssize(run_ends) - run <= remaining_bins;
    if (!has_spare_bins &&
        std::max(end - begin, run_ends[run + 1] - end) * remaining_bins < n - begin)
      continue;
    const double midpoint = sorted[end - 1] / 2 + sorted[end] / 2;
    *edges++ = midpoint < sorted[end] ? midpoint : sorted[end - 1];
    begin = end;
    --remaining_bins;
  }
  *edges = sorted.back();
}

}  // namespace

ColumnStatistics compute_column_statistics(const Sample& sample) {
  const Index column_count = sample.feature_count();
  ColumnStatistics statistics{Vector::Zero(column_count), Vector::Zero(column_count),
                              Matrix::Constant(column_count, bin_count - 1, infinity)};
  parallel_for(column_count, estimate_work(200, sample.rows(), column_count), [&](Index k) {
    const std::vector<double> sorted = get_sorted_column(sample, k);
    if (sorted.empty()) return;
    statistics.centers[k] = sorted[sorted.size() / 2];
    if (sorted.front() != sorted.back()) statistics.robust_scales[k] = compute_robust_scale(sorted);
    compute_edges(sorted, &statistics.edges(k, 0));
  });
  return statistics;
}

BinIndices assign_bins(const Sample& sample, ConstView edges) {
  constexpr Index chunk_size = 256;
  BinIndices bins(sample.feature_count(), sample.rows());
  parallel_for_chunks(
      sample.rows(), 8 * chunk_size, estimate_work(4, bins.size()), [&](Index first, Index rows) {
        alignas(64) double values[chunk_size] = {};
        alignas(64) double bin_indices[chunk_size] = {};
        for (Index begin = first; begin < first + rows; begin += chunk_size) {
          const Index count = std::min(chunk_size, first + rows - begin);
          for (Index k = 0; k < sample.feature_count(); ++k) {
            sample.slice(begin, count).read_column(k, values);
            // Comparing with every edge takes more operations than a binary search,
            // but vectorizes.
            using Value = Lanes<double, 4>;
            for (Index offset = 0; offset < count; offset += Value::size) {
              const Value x = Value::load(values + offset);
              Value counts = ones_where_nan(x) * to_double(bin_count);
              for (const double edge : edges.row(k))
                counts = counts + ones_where_less(Value(edge), x);
              counts.store(bin_indices + offset);
            }
            std::uint8_t bytes[chunk_size];
            for (Index i = 0; i < chunk_size; ++i)
              bytes[i] = static_cast<std::uint8_t>(static_cast<int>(bin_indices[i]));
            std::copy_n(bytes, count, &bins(k, begin));
          }
        }
      });
  return bins;
}

BinCounts count_bins(BinIndicesView bins, std::span<const Index> units, Index unit_count) {
  BinCounts counts(unit_count, bins.rows() * bin_count_with_missing);
  parallel_for(bins.rows(), estimate_work(2, bins.size()), [&](Index k) {
    BinCounts column_counts = BinCounts::Zero(unit_count, bin_count_with_missing);
    const std::uint8_t* row = bins.row(k).data();
    for (Index i = 0; i < bins.cols(); ++i)
      ++column_counts.data()[units[i] * bin_count_with_missing + row[i]];
    counts.middleCols(k * bin_count_with_missing, bin_count_with_missing) = column_counts;
  });
  return counts;
}

Matrix sort_columns(const Sample& sample) {
  Matrix columns = Matrix::Constant(sample.feature_count(), sample.rows(), std::nan(""));
  parallel_for(sample.feature_count(), estimate_work(50, columns.size()), [&](Index k) {
    std::ranges::copy(get_sorted_column(sample, k), columns.row(k).data());
  });
  return columns;
}

Vector compute_kolmogorov_distances(ConstView a, ConstView b) {
  if (a.cols() < b.cols()) return compute_kolmogorov_distances(b, a);
  Vector distances(a.rows());
  parallel_for(a.rows(), estimate_work(30, b.size()), [&](Index k) {
    const auto drop_missing = [&](const ConstView& matrix) {
      const std::span row(matrix.row(k).data(), matrix.cols());
      return row.first(std::ranges::partition_point(row, [](double x) { return !std::isnan(x); }) -
                       row.begin());
    };
    const auto x = drop_missing(a);
    const auto y = drop_missing(b);
    const auto compute_cdf_gap = [&](Index i, Index j) {
      return to_double(i) / to_double(a.cols()) - to_double(j) / to_double(b.cols());
    };
    // The CDF difference is maximal just before one of y's values, and minimal just after one.
    const double final_gap = compute_cdf_gap(std::ssize(x), std::ssize(y));
    double low = std::min(0.0, final_gap);
    double high = std::max(0.0, final_gap);
    for (Index j = 0, i = 0; j < std::ssize(y);) {
      const double value = y[j];
      while (i < std::ssize(x) && x[i] < value) ++i;
      high = std::max(high, compute_cdf_gap(i, j));
      while (i < std::ssize(x) && x[i] == value) ++i;
      while (j < std::ssize(y) && y[j] == value) ++j;
      low = std::min(low, compute_cdf_gap(i, j));
    }
    distances[k] = std::max({high, -low, high - final_gap, final_gap - low});
  });
  return distances;
}

}  // namespace meanmap

#include "regression/partition.hpp"

#include <cmath>
#include <numbers>

#include "data/subsample.hpp"
#include "runtime/argsort.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr Index bin_count = 64;
constexpr Index min_cell_rows = 32;
// The statistic uses cos(kπu) of the ranks u for k up to this, in this many residual columns.
constexpr Index cosine_count = 4;
constexpr Index max_residual_columns = 8;
// The probability of a false split at a node, and the number of independent tests along one axis.
constexpr double significance_level = 0.05;
constexpr double tests_per_axis = 12;

using Scores = Eigen::Array<double, 1, Eigen::Dynamic>;

struct Split {
  double statistic = 0;
  Index axis = 0;
  Index bin = 0;
};

class TreeBuilder {
 public:
  TreeBuilder(const Matrix& coordinates, const Matrix& residuals, double group_size)
      : bins_(coordinates.cols(), coordinates.rows()),
        edges_(coordinates.cols()),
        min_rows_(min_cell_rows * group_size) {
    const Index n = coordinates.rows();
    const Index column_count = std::min(residuals.cols(), max_residual_columns);
    scores_.resize(n, cosine_count * column_count);
    parallel_for(column_count, estimate_work(150, n, column_count), [&](Index c) {
      const std::vector<Index> order = argsort_by(n, [&](Index i) { return residuals(i, c); });
      for (Index rank = 0, first_tied = 0; rank < n; ++rank) {
        if (residuals(order[rank], c) != residuals(order[first_tied], c)) first_tied = rank;
        const double cosine =
            std::cos(std::numbers::pi * (to_double(first_tied) + 0.5) / to_double(n));
        double* row = &scores_(order[rank], c * cosine_count);
        for (Index k = 0; k < cosine_count; ++k) {  // Chebyshev's recurrence
          row[k] = k == 0 ? cosine : 2 * cosine * row[k - 1] - (k == 1 ? 1 : row[k - 2]);
        }
      }
    });
    const std::vector<Index> subsample = sample_stratified_indices(n, 16 * bin_count);
    parallel_for(coordinates.cols(), estimate_work(30, coordinates.size()), [&](Index axis) {
      Vector sorted = coordinates.col(axis)(subsample);
      std::ranges::sort(sorted);
      // Values that differ only by rounding are not separated.
      const double tolerance = 1e-12 * std::abs(sorted[sorted.size() / 2]);
      std::vector<double>& edges = edges_[axis];
      for (Index b = 1; b < bin_count; ++b) {
        const auto above =
            std::ranges::upper_bound(sorted, sorted[b * sorted.size() / bin_count] + tolerance);
        if (above == sorted.end()) break;
        const double edge = above[-1] / 2 + *above / 2;
        if (edges.empty() || edge > edges.back()) edges.push_back(edge);
      }
      for (Index i = 0; i < n; ++i) {
        bins_(axis, i) = static_cast<std::uint8_t>(
            std::ranges::lower_bound(edges, coordinates(i, axis)) - edges.begin());
      }
    });
    // A tail bound of the χ² distribution (Laurent and Massart 2000), loosened by a third.
    const double log_tests =
        std::log(tests_per_axis * to_double(coordinates.cols()) / significance_level);
    const double freedom = to_double(scores_.cols());
    threshold_ =
        group_size * (freedom + (2 * std::sqrt(freedom * log_tests) + 2 * log_tests) * 2 / 3);
  }

  Index build(std::span<Index> rows, Partition& partition,
              std::vector<std::vector<Index>>& cells) const {
    const Split split = to_double(rows.size()) >= 2 * min_rows_ ? find_best_split(rows) : Split{};
    if (split.statistic <= threshold_) {
      cells.emplace_back(rows.begin(), rows.end());
      return -std::ssize(cells);
    }
    const Index node = std::ssize(partition.axes);
    partition.axes.push_back(split.axis);
    partition.thresholds.push_back(edges_[split.axis][split.bin]);
    partition.children.resize(2 * node + 2);
    const auto right = std::ranges::stable_partition(
        rows, [&](Index i) { return bins_(split.axis, i) <= split.bin; });
    for (const Index side : {0, 1}) {
      const Index child =
          build(side == 0 ? rows.first(rows.size() - right.size()) : rows.last(right.size()),
                partition, cells);
      partition.children[2 * node + side] = child;
    }
    return node;
  }

 private:
  Split find_best_split(std::span<const Index> rows) const {
    const double n = to_double(rows.size());
    Matrix scores = scores_(rows, Eigen::placeholders::all);
    scores.rowwise() -= scores.colwise().mean().eval();
    scores *= (compute_column_rms(scores).array() + 1e-6).inverse().matrix().asDiagonal();
    std::vector<Split> by_axis(bins_.rows());
    parallel_for(bins_.rows(), estimate_work(bins_.rows(), scores.size()), [&](Index axis) {
      Matrix sums = Matrix::Zero(bin_count, scores.cols());
      Vector counts = Vector::Zero(bin_count);
      for (Index k = 0; k < scores.rows(); ++k) {
        const Index bin = bins_(axis, rows[k]);
        for (Index c = 0; c < scores.cols(); c += cosine_count) {
          sums.row(bin).segment<cosine_count>(c) += scores.row(k).segment<cosine_count>(c);
        }
        ++counts[bin];
      }
      Scores left_sums = Scores::Zero(scores.cols());
      double left_count = 0;
      for (Index bin = 0; bin < std::ssize(edges_[axis]); ++bin) {
        left_sums += sums.row(bin).array();
        left_count += counts[bin];
        if (std::min(left_count, n - left_count) < min_rows_) continue;
        const double statistic = left_sums.square().sum() * n / (left_count * (n - left_count));
        if (statistic > by_axis[axis].statistic) by_axis[axis] = {statistic, axis, bin};
      }
    });
    return std::ranges::max(by_axis, {}, &Split::statistic);
  }

  MatrixOf<std::uint8_t> bins_;  // (axes, rows)
  std::vector<std::vector<double>> edges_;
  Matrix scores_;
  double min_rows_;
  double threshold_;
};

}  // namespace

Index Partition::add_tree(const Matrix& coordinates, const Matrix& residuals, double group_size,
                          std::vector<std::vector<Index>>& cells) {
  std::vector<Index> rows = sample_stratified_indices(coordinates.rows(), coordinates.rows());
  return TreeBuilder(coordinates, residuals, group_size).build(rows, *this, cells);
}

}  // namespace meanmap

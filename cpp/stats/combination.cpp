#include "stats/combination.hpp"

#include <Eigen/Cholesky>
#include <array>
#include <cmath>
#include <limits>
#include <optional>

#include "linalg/product.hpp"
#include "runtime/argsort.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Row = Eigen::Array<double, 1, Eigen::Dynamic>;

// The z-scores of equal values may differ by the rounding of their transforms.
constexpr double score_tolerance = 1e-9;
constexpr double lowest = -std::numeric_limits<double>::infinity();
// A bandwidth is selected on this many values, so that more resamples do not change the choice.
constexpr Index selection_resamples = 1000;

// The skewness of a χ² whose tail is as heavy as that of these standardized values. A χ² has an
// excess kurtosis of 1.5 times its squared skewness; the difference of two has a tail but no skew.
double estimate_tail_skewness(const Row& values) {
  const double excess_kurtosis = values.square().square().mean() - 3;
  return std::max(values.cube().mean(), std::sqrt(std::max(excess_kurtosis, 0.0) / 1.5));
}

// Returns that skewness, or nothing if the values are constant. The moments are computed with the
// largest `outlier_count` values winsorized.
std::optional<double> standardize(Row& row, Index outlier_count = 0) {
  const double range = row.maxCoeff() - row.minCoeff();
  if (!(range > 0)) return std::nullopt;
  // Dividing by the range first keeps the squares of a narrow kernel from underflowing.
  row = (row - row.mean()) / range;
  const double full_deviation = std::sqrt(row.square().mean());
  if (outlier_count == 0) return estimate_tail_skewness(row /= full_deviation);
  Row winsorized = row;
  std::ranges::nth_element(winsorized, winsorized.end() - 1 - outlier_count);
  winsorized = winsorized.min(winsorized.end()[-1 - outlier_count]);
  const double mean = winsorized.mean();
  const double deviation =
      std::max(std::sqrt((winsorized - mean).square().mean()), full_deviation / 30);
  row = (row - mean) / deviation;
  return estimate_tail_skewness((winsorized - mean) / deviation);
}

// Treats standardized values as a χ² of the same skewness, and converts them to normal scores
// (Wilson and Hilferty 1931). No quadratic form of normals is more skewed than χ²₁. Below
// `min_ratio` the cube root is continued linearly.
void remove_skew(Row& row, double skewness) {
  skewness = std::clamp(skewness, 0.05, std::sqrt(8.0));
  const double deviation = skewness / 6;
  constexpr double min_ratio = 0.1;
  const Row ratio = 1 + row * (skewness / 2);
  const Row root = (ratio.max(min_ratio).log() / 3).exp() + (ratio.min(min_ratio) - min_ratio);
  row = (root - (1 - deviation * deviation)) / deviation;
}

// A narrow kernel's MMD² shares most of its variance with a wider one's: that of the number of rows
// in each cluster. The residual given the wider bandwidths is the change at its own scale. For
// standardized rows Z with correlation matrix LLᵀ, that is L⁻¹Z. The ridge keeps nearly equal rows
// from amplifying their rounding errors.
void decorrelate_bandwidths(View grid) {
  constexpr double ridge = 1e-3;
  for (auto values : grid.rowwise()) {
    Row row = values;
    values = standardize(row) ? row : Row::Zero(row.size());
  }
  Matrix correlations = matmul(grid, grid, Transposed::right) / to_double(grid.cols());
  correlations.diagonal().array() += ridge;
  const Matrix lower = correlations.llt().matrixL();
  for (Index s = 0; s < grid.rows(); ++s) {
    for (Index k = 0; k < s; ++k) grid.row(s) -= lower(s, k) * grid.row(k);
    grid.row(s) /= lower(s, s);
  }
  // A redundant bandwidth is left with a variance near the ridge, and is dropped.
  for (auto values : grid.rowwise()) {
    if (values.squaredNorm() < 10 * ridge * to_double(values.size())) values.setZero();
  }
}

// (1 + the number of resamples that reach `observed`) / (1 + the number of resamples)
double compute_pvalue(const Row& row, double observed, double tolerance) {
  const Index exceedances = (row.tail(row.size() - 1) >= observed - tolerance).count();
  return to_double(1 + exceedances) / to_double(row.size());
}

// Each column is compared with the maximum over the columns that are no more extreme.
Vector compute_step_down_pvalues(const Matrix& scores) {
  Vector pvalues(scores.rows());
  const auto order = argsort_by(scores.rows(), [&](Index c) { return scores(c, 0); });
  Row maxima = Row::Constant(scores.cols(), lowest);
  for (const Index c : order) {
    maxima = maxima.max(scores.row(c).array());
    pvalues[c] = compute_pvalue(maxima, scores(c, 0), score_tolerance);
  }
  for (Index k = scores.rows() - 2; k >= 0; --k) {
    pvalues[order[k]] = std::max(pvalues[order[k]], pvalues[order[k + 1]]);
  }
  return pvalues;
}

// Kernels that differ only by a factor tie, and the first is selected.
Index select_kernel(ConstView candidates) {
  Index best = 0;
  double best_score = lowest;
  for (Index k = 0; k < candidates.rows(); ++k) {
    Row row = candidates.row(k);
    if (standardize(row) && row[0] > best_score + 1e-6) {
      best = k;
      best_score = row[0];
    }
  }
  return best;
}

}  // namespace

CombinedTestResult combine_statistics(PermutationStatistics statistics,
                                      const CombinationOptions& options) {
  auto& [values, tolerances, column_indices] = statistics;
  if (!values.allFinite()) throw NumericalError("the sums of kernel values overflow float64");
  column_indices.resize(values.rows(), no_column);
  for (Index s = 0; s < values.rows(); ++s) {
    const double observed = values(s, 0);
    auto row = values.row(s).array();
    row = ((row - observed).abs() <= tolerances[s]).select(observed, row);
  }
  CombinedTestResult result{};
  const auto finish = [&](const Row& pooled, double tolerance) {
    result.statistic = pooled[0];
    result.pvalue = compute_pvalue(pooled, pooled[0], tolerance);
    result.null_distribution = pooled.tail(pooled.size() - 1);
    return std::move(result);
  };
  if (options.pooling == Pooling::none) return finish(values.row(0), 0);

  const bool corrects_skew = options.pooling == Pooling::skew_corrected_max_z;
  result.selected_kernel = select_kernel(values.topLeftCorner(
      options.candidate_count,
      corrects_skew ? std::min(values.cols(), selection_resamples) : values.cols()));
  for (Index first = 0; const Index size : options.grid_sizes) {
    decorrelate_bandwidths(values.middleRows(first, size));
    first += size;
  }
  const auto outlier_count =
      static_cast<Index>(options.outlier_fraction * to_double(values.cols() - 1));
  parallel_for(values.rows(), estimate_work(20, values.size()), [&](Index s) {
    Row row = values.row(s);
    const std::optional<double> skewness = standardize(row, outlier_count);
    if (!skewness) row = lowest;  // A constant statistic takes no part.
    if (skewness && corrects_skew) remove_skew(row, *skewness);
    values.row(s) = row;
  });

  Matrix by_column = Matrix::Constant(options.column_count, values.cols(), lowest);
  std::array<Row, 2> maxima;  // over the joint statistics, and over the per-column ones
  maxima.fill(Row::Constant(values.cols(), lowest));
  for (Index s = 0; s < values.rows(); ++s) {
    const Index column = column_indices[s];
    Row& maximum = maxima[column == no_column ? 0 : 1];
    maximum = maximum.max(values.row(s).array());
    if (column != no_column) by_column.row(column) = by_column.row(column).cwiseMax(values.row(s));
  }
  for (Row& maximum : maxima) {
    if (corrects_skew && maximum[0] > lowest) standardize(maximum, outlier_count);
  }
  result.column_pvalues = compute_step_down_pvalues(by_column);
  Row pooled = maxima[0].max(maxima[1]);
  if (pooled[0] == lowest) pooled = 0;
  return finish(pooled, score_tolerance);
}

}  // namespace meanmap

#include "stats/feature_statistics.hpp"

#include <numeric>

#include "linalg/lanes.hpp"
#include "linalg/product.hpp"
#include "linalg/whitening.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// Features are padded with zeros to a multiple of this.
constexpr Index feature_alignment = 8;

template <int LaneGroups>
void add_squared_norms(const Matrix& features, Index column, const UnitIndicesView& marked_units,
                       Index begin, Index count, double* out) {
  using Value = Lanes<double, LaneGroups * packets_per_8_doubles>;
  for (Index r = begin; r < begin + count; ++r) {
    Value total = 0.0;
    for (const auto unit : marked_units.row(r))
      total = total + Value::load(&features(unit, column));
    out[r] += (total * total).sum();
  }
}

// One statistic per feature matrix, which has one row per unit and columns that sum to zero.
// The distance is scaled by mn / (m + n), so that splits of any sizes can be compared.
PermutationStatistics compute_feature_statistics(std::vector<Matrix> feature_sets,
                                                 const Permutations& permutations) {
  constexpr Index chunk_size = 512;
  const Index resample_count = permutations.marked_units.rows();
  const Index count = std::ssize(feature_sets);
  const Index units = permutations.unit_sizes.size();
  const Index chunk_count = ceil_div(resample_count, chunk_size);
  for (Matrix& features : feature_sets) {
    features.conservativeResizeLike(
        Matrix::Zero(units, round_up(features.cols(), feature_alignment)));
  }
  Matrix values = Matrix::Zero(count, resample_count);
  Progress progress(estimate_work(count, chunk_count));
  parallel_for(
      count * chunk_count, estimate_work(4, count, permutations.marked_units.size()),
      [&](Index task) {
        const Matrix& features = feature_sets[task / chunk_count];
        const Index begin = task % chunk_count * chunk_size;
        const Index size = std::min(chunk_size, resample_count - begin);
        double* out = &values(task / chunk_count, 0);
        Index column = 0;
        for (; column + 32 <= features.cols(); column += 32)
          add_squared_norms<4>(features, column, permutations.marked_units, begin, size, out);
        for (; column < features.cols(); column += 8)
          add_squared_norms<1>(features, column, permutations.marked_units, begin, size, out);
        progress.advance();
      });
  const auto marked = permutations.marked_row_counts.transpose().array();
  const Eigen::Array<double, 1, Eigen::Dynamic> scale =
      1 / marked + 1 / (permutations.count_rows() - marked);
  values.array().rowwise() *= scale;

  if (permutations.excludes_adjacent_units) {
    Matrix diagonal(units, count);
    Matrix superdiagonal(units - 1, count);
    for (Index k = 0; k < count; ++k) {
      diagonal.col(k) = feature_sets[k].rowwise().squaredNorm();
      superdiagonal.col(k) = feature_sets[k]
                                 .topRows(units - 1)
                                 .cwiseProduct(feature_sets[k].bottomRows(units - 1))
                                 .rowwise()
                                 .sum();
    }
    values.array() -=
        permutations.compute_adjacent_contribution(diagonal, superdiagonal).array().rowwise() /
        scale;
  }
  Vector tolerances = 1e-9 * values.cwiseAbs().rowwise().maxCoeff();
  return {std::move(values), std::move(tolerances)};
}

// Observed minus expected counts, per unit and nonempty bin. The last row holds each bin's fraction
// of all rows. The result is empty if fewer than two bins are nonempty.
Matrix compute_count_residuals(const Matrix& counts) {
  const Eigen::RowVectorXd totals = counts.colwise().sum();
  std::vector<Index> nonempty_bins;
  for (Index bin = 0; bin < totals.size(); ++bin) {
    if (totals[bin] > 0) nonempty_bins.push_back(bin);
  }
  if (nonempty_bins.size() < 2) return {};
  Matrix residuals(counts.rows() + 1, nonempty_bins.size());
  residuals.bottomRows(1) = totals(nonempty_bins) / totals.sum();
  for (Index u = 0; u < counts.rows(); ++u) {
    const double size = counts.row(u).sum();
    for (Index k = 0; k < residuals.cols(); ++k)
      residuals(u, k) = counts(u, nonempty_bins[k]) - size * residuals(counts.rows(), k);
  }
  return residuals;
}

Matrix compute_chi_squared_features(const Matrix& counts) {
  Matrix residuals = compute_count_residuals(counts);
  if (residuals.size() == 0) return residuals;
  return residuals.topRows(counts.rows()).array().rowwise() /
         residuals.row(counts.rows()).array().sqrt();
}

// The difference of the distribution functions after each bin, weighted by the mass around that
// point over F(1 − F).
Matrix compute_anderson_darling_features(const Matrix& counts) {
  Matrix residuals = compute_count_residuals(counts);
  if (residuals.size() == 0) return residuals;
  const Index edge_count = residuals.cols() - 1;
  const Eigen::RowVectorXd fractions = residuals.row(counts.rows());
  for (auto row : residuals.rowwise()) std::partial_sum(row.begin(), row.end(), row.begin());
  const auto cdf = residuals.row(counts.rows()).head(edge_count).array();
  const Eigen::RowVectorXd weights =
      ((fractions.head(edge_count) + fractions.tail(edge_count)).array() / (cdf * (1 - cdf)))
          .sqrt();
  return residuals.topLeftCorner(counts.rows(), edge_count) * weights.asDiagonal();
}

}  // namespace

std::vector<Matrix> compute_landmark_whiteners(const GramEvaluator& evaluator,
                                               const Sample& landmarks) {
  const Index count = landmarks.rows();
  Matrix grams(evaluator.kernel_count() * count, count);
  evaluator.fill(landmarks, landmarks, Part::full, grams);
  std::vector<Matrix> whiteners(evaluator.kernel_count());
  parallel_for(evaluator.kernel_count(), estimate_work(10, grams.size(), count), [&](Index k) {
    const Matrix gram = grams.middleRows(k * count, count);
    // Smaller eigenvalues would magnify the rounding of float32 sums.
    whiteners[k] = compute_whitener(gram, 1e-7 * gram.trace());
  });
  return whiteners;
}

PermutationStatistics compute_landmark_statistics(const Landmarks& landmarks, ConstView sums,
                                                  const Permutations& permutations) {
  const Index count = landmarks.points.rows();
  const Matrix centered =
      sums - permutations.unit_sizes * (sums.colwise().sum() / permutations.count_rows());
  std::vector<Matrix> features = compute_landmark_whiteners(*landmarks.evaluator, landmarks.points);
  for (Index k = 0; k < std::ssize(features); ++k) {
    features[k] = matmul(centered.middleCols(k * count, count), features[k]);
  }
  PermutationStatistics result = compute_feature_statistics(std::move(features), permutations);
  // If all rows are equal, the centered features are only the rounding errors of their sums.
  result.tolerances.array() += 1e-20 * sums.cwiseAbs().maxCoeff();
  return result;
}

PermutationStatistics compute_per_column_statistics(BinCountsView counts,
                                                    const Vector& category_counts,
                                                    const Permutations& permutations) {
  const Index column_count = counts.cols() / bin_count_with_missing;
  std::vector<Matrix> features(2 * column_count);
  parallel_for(column_count, estimate_work(10, counts.size()), [&](Index c) {
    const Matrix values = counts.middleCols(c * bin_count_with_missing, bin_count).cast<double>();
    const bool is_categorical = c < category_counts.size() && category_counts[c] > 0;
    features[2 * c] = is_categorical ? compute_chi_squared_features(values)
                                     : compute_anderson_darling_features(values);
    Matrix missing(counts.rows(), 2);
    missing << counts.col(c * bin_count_with_missing + bin_count).cast<double>(),
        values.rowwise().sum();
    features[2 * c + 1] = compute_chi_squared_features(missing);
  });
  std::vector<Index> columns;
  for (Index k = 0; k < std::ssize(features); ++k) {
    if (features[k].size() > 0)
      columns.push_back(k / 2 < category_counts.size() ? k / 2 : no_column);
  }
  std::erase_if(features, [](const Matrix& matrix) { return matrix.size() == 0; });
  PermutationStatistics result = compute_feature_statistics(std::move(features), permutations);
  result.column_indices = std::move(columns);
  return result;
}

}  // namespace meanmap

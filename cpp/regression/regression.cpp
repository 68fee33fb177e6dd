#include "regression/regression.hpp"

#include <cmath>
#include <limits>

#include "data/subsample.hpp"
#include "kernels/gram.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr Index points_per_batch = 1920;
constexpr Index variance_rank = 160;
// A learned kernel's factor may omit this fraction of the ridge from the mean diagonal entry.
constexpr double relative_tolerance = 0.003;
// The ridge is searched in steps of this factor, on this many rows.
constexpr double ridge_step = 4;
constexpr Index search_rows = 1024;
// This ridge leaves only the trend.
constexpr double trend_only_ridge = 1e9;
// Below this leverage, a fitted value reveals less of its target than a cross-validated one.
constexpr double max_revealing_leverage = 0.1;
// A point lies outside the data if its features omit this fraction of k(x, x), which is some
// hundred times what a complete factor omits of its own rows.
constexpr double outside_threshold = 1e-11;

Matrix compute_gram(const GramEvaluator& evaluator, const Sample& a, const Sample& b) {
  Matrix gram(a.rows(), b.rows());
  store_gram(evaluator, a, b, gram);
  return gram;
}

// Returns the first `rank` entries of φ, as (rank, points), and the omitted k(x, x) − ‖φ‖².
std::pair<Matrix, Vector> compute_features(const Regression& model, const GramEvaluator& evaluator,
                                           const Sample& points, Index rank) {
  Matrix features = compute_gram(evaluator, Sample(model.pivot_rows).slice(0, rank), points);
  solve_lower(model.triangle.topLeftCorner(rank, rank), features);
  const Vector diagonal = compute_gram_diagonal(evaluator, points);
  const Vector omitted = diagonal - sum_column_squares(features);
  return {std::move(features),
          (omitted.array() > outside_threshold * diagonal.array()).select(omitted, 0)};
}

std::vector<Index> find_outside_points(const Regression& model, const GramEvaluator& evaluator,
                                       const Sample& points) {
  std::vector<Index> outside;
  if (!model.exact || model.exact->dual_coefficients.rows() == 0) return outside;
  for (Index begin = 0; begin < points.rows(); begin += points_per_batch) {
    const Sample batch = points.slice(begin, std::min(points_per_batch, points.rows() - begin));
    const Vector omitted = compute_features(model, evaluator, batch, model.triangle.rows()).second;
    for (Index j = 0; j < batch.rows(); ++j) {
      if (omitted[j] > 0) outside.push_back(begin + j);
    }
  }
  return outside;
}

// Returns (points, 2): the variance of the kernel term within the factor's span, and the trend's.
Matrix compute_span_variances(const VarianceModel& variance, Matrix features, Matrix basis) {
  solve_lower(variance.inner, features);
  add_product(basis, -1, features, variance.projected_basis, Transposed::left);
  Matrix ratios(features.cols(), 2);
  ratios << sum_column_squares(features), matmul(basis, variance.whitener).rowwise().squaredNorm();
  return ratios;
}

// The ridge with the least cross-validation error near the initial one, or else the trend alone.
double search_ridge(const RidgeProblem& problem, const TrainingData& data,
                    std::span<const Index> columns, const RegressionOptions& options,
                    std::optional<bool> has_linear_trend) {
  const auto evaluate = [&](double ridge) {
    return problem.cross_validate(problem.solve(ridge), columns, has_linear_trend).log_error;
  };
  double best_ridge = trend_only_ridge;
  double best_error = std::numeric_limits<double>::infinity();
  descend_from(0, [&](Index step) {
    if (step < -3 || step > 4) return false;
    const double ridge = options.initial_ridge * std::pow(ridge_step, step);
    const double error = evaluate(ridge);
    if (!(error < best_error)) return false;
    // A gain below the noise of the comparison ends the search.
    const bool is_clear_gain = error < best_error - 2e-3;
    best_ridge = ridge;
    best_error = error;
    return is_clear_gain;
  });
  const double optimism =
      chance_gain / to_double(columns.size()) +
      2 * to_double(options.tuned_parameter_count) / to_double(data.row_count());
  return best_error < evaluate(trend_only_ridge) - optimism * data.compute_mean_group_size()
             ? best_ridge
             : trend_only_ridge;
}

// The positions in `superset` of the entries of `subset`. Both are ascending.
std::vector<Index> find_positions(std::span<const Index> superset, std::span<const Index> subset) {
  std::vector<Index> positions;
  for (const Index i : subset)
    positions.push_back(std::ranges::lower_bound(superset, i) - superset.begin());
  return positions;
}

void fit_variance_model(Regression& model, const GramEvaluator& evaluator, const TrainingData& data,
                        const RidgeProblem& problem, const LowRankFactor& low_rank,
                        std::span<const Index> columns) {
  const Index rank = std::min(low_rank.factor.rows(), variance_rank);
  const Index q = data.targets.cols();
  const Index p = model.trend.size();
  const RidgeSolution solution = problem.solve(model.ridge, rank);
  VarianceModel& variance = model.variance;
  variance.inner = solution.inner.triangularView<Eigen::Upper>();
  variance.projected_basis = solution.projected.middleCols(q, p);
  variance.whitener = solution.whitener;
  if (p == 1) {
    variance.whitener = Matrix::Constant(1, 1, 1 / std::sqrt(data.weights.sum()));
  }

  const Sample rows = Sample(data.rows).select_rows(model.validation.rows);
  Matrix features = low_rank.factor.topRows(rank)(all, columns);
  Vector omitted =
      (compute_gram_diagonal(evaluator, rows) - sum_column_squares(features)).cwiseMax(0);
  const double mean_omitted = omitted.mean();
  variance.noise_level = model.ridge + mean_omitted;
  Matrix ratios = compute_span_variances(variance, std::move(features), model.trend.evaluate(rows));
  // Leaving a row out divides its variance by 1 − its leverage, and takes it out of the pivots.
  for (Index i = 0; i < ratios.rows(); ++i) {
    const double weight = data.weights[model.validation.rows[i]];
    const double kernel_slack = std::max(1 - weight * ratios(i, 0), 1e-9);
    const double slack = 1 - weight * ratios.row(i).sum();
    const double kernel_ratio = ratios(i, 0) / kernel_slack;
    ratios(i, 1) = slack > 1e-6 * kernel_slack ? ratios.row(i).sum() / slack - kernel_ratio : 0;
    ratios(i, 0) =
        kernel_ratio + (omitted[i] > 1e-12 ? omitted[i] : mean_omitted) / variance.noise_level;
  }
  model.validation.variance_ratios = std::move(ratios);
}

ExactFit make_exact_fit(const Regression& model, const TrainingData& data, LowRankFactor low_rank,
                        const RidgeSolution& solution, const Matrix& coefficients) {
  const Index p = model.trend.size();
  ExactFit fit{data.rows,
               data.weights,
               std::move(low_rank.factor),
               std::move(low_rank.pivots),
               solution.inner.triangularView<Eigen::Upper>(),
               solution.projected.middleCols(data.targets.cols(), p),
               p > 1 ? solution.whitener : Matrix(1, 0),
               {}};
  solve_upper(fit.inner, fit.basis_coefficients);
  // There is nothing to correct if every row is a pivot, and with a ridge below the rounding error
  // of K the correction would only amplify that error.
  const Index rank = fit.factor.rows();
  if (!low_rank.complete || rank == data.row_count() ||
      (rank > 0 && model.ridge <= 1e-15 * model.triangle(0, 0) * model.triangle(0, 0))) {
    return fit;
  }
  Matrix residuals = data.targets - matmul(model.trend.evaluate(Sample(data.rows)), model.slopes);
  add_product(residuals, -1, fit.factor, coefficients, Transposed::left);
  fit.dual_coefficients = (data.weights / model.ridge).asDiagonal() * residuals;
  // Division by the ridge amplifies rounding errors, of which the pivots cancel what they can.
  Matrix error = coefficients - matmul(fit.factor, fit.dual_coefficients);
  solve_upper(model.triangle, error);
  fit.dual_coefficients(fit.pivots, all) += error;
  return fit;
}

}  // namespace

bool allows_linear_trend(Index row_count, Index feature_count) {
  return feature_count <= std::min<Index>(256, (row_count - 3) / 3);
}

Regression Regression::fit(const GramEvaluator& evaluator, const TrainingData& data,
                           const RegressionOptions& options,
                           std::optional<LowRankFactor> stored_factor) {
  const Index n = data.row_count();
  const Index q = data.targets.cols();
  std::optional<bool> has_linear_trend = options.has_linear_trend;
  if (!has_linear_trend && !allows_linear_trend(n, data.rows.cols())) has_linear_trend = false;
  Regression model;
  if (has_linear_trend != false) model.trend = TrendBasis::fit(data.rows, options.is_robust);
  model.validation.rows = data.select_complete_groups(options.validation_rows);
  const std::vector<Index> factor_rows =
      options.is_exact ? sample_stratified_indices(n, n) : model.validation.rows;
  const std::vector<Index> columns = find_positions(factor_rows, model.validation.rows);

  Progress progress(to_double(n + std::ssize(factor_rows)));
  LowRankFactor low_rank;
  std::optional<RidgeProblem> problem;
  progress.run_step(to_double(factor_rows.size()), [&] {
    const double tolerance =
        relative_tolerance * options.initial_ridge * to_double(factor_rows.size());
    const Matrix subset = options.is_exact ? Matrix() : Matrix(data.rows(factor_rows, all));
    low_rank = stored_factor ? *std::move(stored_factor)
               : options.is_exact
                   ? factor_gram_matrix(evaluator, Sample(data.rows), {options.max_rank})
                   : factor_gram_matrix(evaluator, Sample(subset), {options.max_rank, tolerance});
  });
  progress.run_step(to_double(n), [&] {
    problem.emplace(evaluator, data, model.trend, low_rank, factor_rows,
                    options.initial_ridge / (ridge_step * ridge_step));
  });
  model.ridge = options.ridge
                    ? *options.ridge
                    : search_ridge(*problem, data,
                                   data.select(factor_rows).select_complete_groups(search_rows),
                                   options, has_linear_trend);
  const RidgeSolution solution = problem->solve(model.ridge);
  // A wide learned kernel can imitate a trend within the data, but does not extrapolate it.
  const double trend_margin =
      options.tuned_parameter_count > 0 ? 2 * chance_gain / to_double(columns.size()) : 0;
  CrossValidation validation =
      problem->cross_validate(solution, columns, has_linear_trend, trend_margin);

  Matrix coefficients = solution.projected.leftCols(q);
  if (validation.has_linear_trend) {
    model.slopes = matmul(solution.whitener, matmul(solution.whitener, solution.moments.leftCols(q),
                                                    Transposed::left));
    add_product(coefficients, -1, solution.projected.rightCols(model.trend.size()), model.slopes);
  } else {
    model.trend = {};
    model.slopes = Matrix::Zero(1, q);
  }
  model.slopes.row(0) += problem->target_means();
  solve_upper(solution.inner, coefficients);
  if (!options.is_exact && model.ridge >= trend_only_ridge / 2) coefficients.setZero();
  model.triangle = low_rank.factor(all, low_rank.pivots);
  model.pivot_rows.resize(model.triangle.rows(), data.rows.cols());
  for (Index k = 0; k < model.pivot_rows.rows(); ++k) {
    model.pivot_rows.row(k) = data.rows.row(factor_rows[low_rank.pivots[k]]);
  }
  model.pivot_coefficients = coefficients;
  solve_upper(model.triangle, model.pivot_coefficients);
  model.residual_trace = low_rank.residual;

  const Matrix targets = data.targets(model.validation.rows, all);
  const auto compute_deviations = [](const Matrix& values) {
    return compute_column_rms(Matrix(values.rowwise() - values.colwise().mean()));
  };
  const Matrix kernel_term = matmul(low_rank.factor, coefficients, Transposed::left)(columns, all);
  model.is_nonlinear = (compute_deviations(kernel_term).array() >
                        0.2 * compute_column_rms(validation.residuals).array() +
                            1e-6 * compute_deviations(targets).array())
                           .any();
  const Matrix fitted =
      kernel_term +
      matmul(model.trend.evaluate(Sample(data.rows).select_rows(model.validation.rows)),
             model.slopes);
  model.validation.predictions = (validation.leverages.array() < max_revealing_leverage)
                                     .replicate(1, q)
                                     .select(fitted, targets - validation.residuals);
  model.validation.residuals = std::move(validation.residuals);
  fit_variance_model(model, evaluator, data, *problem, low_rank, columns);
  if (options.is_exact) {
    model.exact = make_exact_fit(model, data, std::move(low_rank), solution, coefficients);
  }
  return model;
}

Matrix Regression::predict(const GramEvaluator& evaluator, const Sample& points) const {
  Matrix values =
      pivot_coefficients.isZero(0)
          ? Matrix::Zero(points.rows(), slopes.cols())
          : compute_weighted_sums(evaluator, points, Sample(pivot_rows), pivot_coefficients);
  if (const auto outside = find_outside_points(*this, evaluator, points); !outside.empty()) {
    values(outside, all) = compute_weighted_sums(evaluator, points.select_rows(outside),
                                                 Sample(exact->rows), exact->dual_coefficients);
  }
  add_product(values, 1, trend.evaluate(points), slopes);
  return values;
}

Matrix Regression::compute_variance_ratios(const GramEvaluator& evaluator,
                                           const Sample& points) const {
  constexpr Index chunk_size = 240;
  const Index rank = variance.inner.rows();
  Matrix ratios(points.rows(), 2);
  parallel_for_chunks(points.rows(), chunk_size, estimate_work(points.rows(), rank, rank) / 4,
                      [&](Index begin, Index count) {
                        const Sample chunk = points.slice(begin, count);
                        auto [features, omitted] = compute_features(*this, evaluator, chunk, rank);
                        auto out = ratios.middleRows(begin, count);
                        out = compute_span_variances(variance, std::move(features),
                                                     trend.evaluate(chunk));
                        out.col(0) += omitted / variance.noise_level;
                      });
  return ratios;
}

// The kernel term's weights are w₀ = W^½ (W^½KW^½ + ρI)⁻¹ W^½ k(x). They reproduce p(x) up to
// p(x) − Pᵀw₀, and the trend's weights supply that remainder.
void Regression::compute_weights(const GramEvaluator& evaluator, const Sample& points,
                                 View out) const {
  const ExactFit& fit = exact.value();
  const Sample rows(fit.rows);
  const Matrix basis = trend.evaluate(rows);
  const Matrix trend_weights =
      fit.weights.asDiagonal() *
      matmul(Matrix(basis - matmul(fit.factor, fit.basis_coefficients, Transposed::left)),
             fit.whitener);
  const Eigen::RowVectorXd mean_weights = fit.weights / fit.weights.sum();
  const Index batch_size = std::clamp<Index>((Index{1} << 22) / rows.rows(), 16, points_per_batch);
  Progress progress(to_double(points.rows()));
  for (Index begin = 0; begin < points.rows(); begin += batch_size) {
    const Sample batch = points.slice(begin, std::min(batch_size, points.rows() - begin));
    Matrix features = compute_features(*this, evaluator, batch, triangle.rows()).first;
    // Outside the data k(x) = Fᵀφ + b, and the Woodbury identity adds the terms in b / ρ.
    const std::vector<Index> outside = find_outside_points(*this, evaluator, batch);
    Matrix omitted;
    if (!outside.empty()) {
      omitted = compute_gram(evaluator, rows, batch.select_rows(outside));
      add_product(omitted, -1, fit.factor, Matrix(features(all, outside)), Transposed::left);
      omitted /= ridge;
      features(all, outside) -= matmul(fit.factor, Matrix(fit.weights.asDiagonal() * omitted));
    }
    solve_cholesky(fit.inner, features);
    auto block = out.middleRows(begin, batch.rows());
    block.setZero();
    add_product(block, 1, features, fit.factor, Transposed::left);
    if (!outside.empty()) block(outside, all) += omitted.transpose();
    block *= fit.weights.asDiagonal();
    const Matrix remainders = trend.evaluate(batch) - matmul(block, basis);
    add_product(block, 1, matmul(remainders, fit.whitener), trend_weights, Transposed::right);
    for (auto row : block.rowwise()) row += (1 - sum_values(row.data(), row.size())) * mean_weights;
    progress.advance(to_double(batch.rows()));
  }
}

}  // namespace meanmap

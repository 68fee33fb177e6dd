#include "regression/conditional_model.hpp"

#include <cmath>
#include <ranges>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr BandwidthSearch primary_search{.step_count = 60, .batch_rows = 384};
constexpr Index learned_validation_rows = 6144;
constexpr Index min_learned_rank = 512;
constexpr double rows_for_max_rank = 131072;
constexpr Index imputation_count = KnnImputer::imputation_count;

TrainingData make_indicator_data(const TrainingData& data, const TargetClasses& classes) {
  std::vector<Index> rows;
  for (Index i = 0; i < data.row_count(); ++i) {
    if (classes.row_classes[i] != TargetClasses::excluded) rows.push_back(i);
  }
  TrainingData result = data.select(rows);
  result.are_indicators = true;
  result.targets.setZero(result.row_count(), classes.class_count());
  for (Index k = 0; k < result.row_count(); ++k)
    result.targets(k, classes.row_classes[rows[k]]) = 1;
  return result;
}

// Returns predict(points), averaged over the imputations of incomplete points.
template <class Predict>
Matrix average_imputations(const KnnImputer& imputer, const Matrix& points, const Predict& predict,
                           Matrix* variances = nullptr, Matrix* completed = nullptr) {
  const std::vector<Index> incomplete = find_incomplete_rows(points);
  if (completed != nullptr) *completed = points;
  if (incomplete.empty()) {
    Matrix values = predict(points);
    if (variances != nullptr) variances->setZero(values.rows(), values.cols());
    return values;
  }
  std::vector<Index> complete;
  std::ranges::set_difference(std::views::iota(Index{0}, points.rows()), incomplete,
                              std::back_inserter(complete));
  const Matrix imputed = imputer.impute(points, incomplete);
  // The imputations of a category take few values, so each distinct one is predicted once.
  std::vector<Index> distinct;
  std::vector<Index> positions(imputed.rows());
  for (Index k = 0; k < imputed.rows(); ++k) {
    Index first = k - k % imputation_count;
    while (imputed.row(first) != imputed.row(k)) ++first;
    positions[k] = first == k ? std::ssize(distinct) : positions[first];
    if (first == k) distinct.push_back(k);
  }
  const Matrix by_imputation = predict(Matrix(imputed(distinct, all)))(positions, all);
  Matrix values(points.rows(), by_imputation.cols());
  if (!complete.empty()) values(complete, all) = predict(Matrix(points(complete, all)));
  if (variances != nullptr) variances->setZero(values.rows(), values.cols());
  for (Index k = 0; k < std::ssize(incomplete); ++k) {
    const auto block = by_imputation.middleRows(k * imputation_count, imputation_count);
    auto mean = values.row(incomplete[k]);
    mean = block.colwise().mean();
    // The predictive variance of a t distribution, for so few imputations.
    constexpr double scale = (1 + 1.0 / imputation_count) / (imputation_count - 3);
    if (variances != nullptr)
      variances->row(incomplete[k]) = scale * (block.rowwise() - mean).colwise().squaredNorm();
    if (completed != nullptr) completed->row(incomplete[k]) = imputed.row(k * imputation_count);
  }
  return values;
}

}  // namespace

KernelRegression KernelRegression::fit(const TrainingData& data, LearnedKernel kernel,
                                       RegressionOptions options) {
  options.initial_ridge = kernel.ridge;
  // The approximation error only needs to fall as fast as the statistical error.
  const double fraction = std::pow(to_double(data.row_count()) / rows_for_max_rank, 1.0 / 6);
  options.max_rank = std::min<Index>(
      options.max_rank,
      std::max<Index>(min_learned_rank, std::lround(fraction * to_double(options.max_rank))));
  options.tuned_parameter_count = data.count_effective_bandwidths();
  Regression regression = Regression::fit(*kernel.make_evaluator(), data, options);
  return {std::move(kernel), std::move(regression)};
}

Matrix KernelRegression::predict(const GramEvaluator* given, const Sample& points) const {
  return kernel ? regression.predict(*kernel->make_evaluator(), points)
                : regression.predict(*given, points);
}

Matrix KernelRegression::compute_variance_ratios(const GramEvaluator* given,
                                                 const Sample& points) const {
  return kernel ? regression.compute_variance_ratios(*kernel->make_evaluator(), points)
                : regression.compute_variance_ratios(*given, points);
}

ConditionalModel ConditionalModel::fit(const TrainingData& data, std::span<const Index> labels,
                                       ConditionalOptions options) {
  ConditionalModel model;
  model.classes =
      TargetClasses::fit(data.targets, labels, options.numbers_are_labels, !options.is_exact);
  model.imputer = KnnImputer::fit(data.rows);
  const auto& kernels = options.grid.kernels;
  RegressionOptions settings{.max_rank = options.max_rank,
                             .ridge = {},
                             .has_linear_trend = options.has_linear_trend,
                             .is_exact = options.is_exact,
                             .is_robust = !options.is_exact};
  if (options.regularization)
    settings.ridge = *options.regularization * to_double(data.row_count());

  bool is_primary = true;
  const auto fit_regression = [&](const TrainingData& subset) -> KernelRegression {
    if (kernels.empty()) {
      Progress progress(4);
      std::optional<LearnedKernel> kernel = std::exchange(options.learned_kernel, {});
      progress.run_step(1, [&] {
        if (!kernel) kernel = learn_kernel(subset, primary_search);
      });
      settings.validation_rows = learned_validation_rows;
      KernelRegression result;
      progress.run_step(3, [&] { result = KernelRegression::fit(subset, *kernel, settings); });
      settings.ridge.reset();
      return result;
    }
    // Both regressions share a given kernel and its ridge.
    if (std::exchange(is_primary, false) && subset.row_count() > 2 &&
        (!settings.ridge || kernels.size() > 1)) {
      const GridPoint point = search_grid(options.grid, subset, settings);
      model.selected_kernel = point.kernel;
      settings.ridge = point.ridge;
    }
    settings.ridge = settings.initial_ridge = settings.ridge.value_or(1);
    if (!options.is_exact) settings.validation_rows = learned_validation_rows;
    return {{},
            Regression::fit(*kernels[model.selected_kernel], subset, settings,
                            std::exchange(options.stored_factor, {}))};
  };

  for (Index i = 0; data.targets.cols() > 0 && i < data.row_count(); ++i) {
    if (options.is_exact || model.classes.has_residuals(model.classes.row_classes[i])) {
      model.mean_rows.push_back(i);
    }
  }
  const bool has_mean = !model.mean_rows.empty();
  const bool has_classes = !has_mean || model.classes.class_count() > 1;
  Progress progress(has_mean && has_classes ? 2 : 1);
  if (has_mean) {
    progress.run_step(1, [&] {
      model.mean = std::ssize(model.mean_rows) == data.row_count()
                       ? fit_regression(data)
                       : fit_regression(data.select(model.mean_rows));
    });
  }
  if (!has_classes) return model;

  const TrainingData indicators = make_indicator_data(data, model.classes);
  progress.run_step(1, [&] { model.class_scores = fit_regression(indicators); });
  model.link =
      ClassLink::make_identity(indicators.targets.cols(), 0.1 / to_double(data.row_count()));
  if (!options.is_exact) {
    const Validation& validation = model.class_scores->regression.validation;
    std::vector<Index> observed(validation.rows.size());
    for (std::size_t k = 0; k < observed.size(); ++k)
      indicators.targets.row(validation.rows[k]).maxCoeff(&observed[k]);
    model.link = ClassLink::fit(indicators.targets(validation.rows, all) - validation.residuals,
                                observed, indicators.weights(validation.rows));
  }
  return model;
}

Matrix ConditionalModel::predict_means(const GramEvaluator* given, const Matrix& points,
                                       Matrix* variances, Matrix* completed) const {
  const auto predict = [&](const Matrix& rows) {
    return mean.value().predict(given, Sample(rows));
  };
  return average_imputations(imputer, points, predict, variances, completed);
}

Matrix ConditionalModel::predict_probabilities(const GramEvaluator* given,
                                               const Matrix& points) const {
  if (!class_scores) return Matrix::Ones(points.rows(), 1);
  return average_imputations(imputer, points, [&](const Matrix& rows) {
    return link.compute_probabilities(class_scores->predict(given, Sample(rows)));
  });
}

void ConditionalModel::compute_ridge_weights(const GramEvaluator& given, const Matrix& points,
                                             View out) const {
  const Regression& regression = get_primary().regression;
  if (!points.hasNaN()) return regression.compute_weights(given, Sample(points), out);
  constexpr Index batch_size = 16;
  for (Index begin = 0; begin < points.rows(); begin += batch_size) {
    const Matrix batch = points.middleRows(begin, std::min(batch_size, points.rows() - begin));
    out.middleRows(begin, batch.rows()) =
        average_imputations(imputer, batch, [&](const Matrix& rows) {
          Matrix weights(rows.rows(), out.cols());
          regression.compute_weights(given, Sample(rows), weights);
          return weights;
        });
  }
}

}  // namespace meanmap

#include "regression/residual_model.hpp"

#include <cmath>
#include <numbers>
#include <numeric>

#include "data/subsample.hpp"
#include "runtime/argsort.hpp"
#include "runtime/call_context.hpp"
#include "runtime/random.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr BandwidthSearch scale_search{.step_count = 24, .batch_rows = 240};
constexpr Index scale_rank = 128;
constexpr Index min_rows_for_scale = 64;
// The regression of √|residual| is kept above this fraction of its mean.
constexpr double min_relative_root = 0.25;
// The means and scales of this many columns are coordinates.
constexpr Index max_coordinate_columns = 8;
// A cell holds at most this many donors for one column, and twice as many for several.
constexpr Index max_cell_size = 1024;
// A class with fewer donors is smoothed.
constexpr Index min_unsmoothed_donors = 128;

Matrix append_columns(const Matrix& left, const Matrix& right) {
  const Index count = std::min(right.cols(), max_coordinate_columns);
  Matrix result(left.rows(), left.cols() + count);
  result << left, right.leftCols(count);
  return result;
}

// √(1 + the variance of the mean over that of the noise), for each point and column.
Matrix compute_inflation(const Matrix& variance_ratios, const Vector& max_kernel_ratios) {
  Matrix factors(variance_ratios.rows(), max_kernel_ratios.size());
  for (Index c = 0; c < factors.cols(); ++c) {
    factors.col(c) = (1 + variance_ratios.col(0).array().min(max_kernel_ratios[c]) +
                      variance_ratios.col(1).array())
                         .sqrt();
  }
  return factors;
}

Matrix convert_roots_to_scales(const Matrix& roots, const Vector& root_means) {
  return (roots.cwiseMax(min_relative_root) * root_means.asDiagonal()).cwiseAbs2();
}

// Training rows with their residuals, means and scales.
struct Donors {
  std::vector<Index> rows;
  Matrix values;
  Matrix coordinates;
  Matrix means;
  Matrix scales;
};

// Equal-weight donors replace a larger weighted set by systematic resampling.
Cell make_cell(const Matrix& values, const Vector& weights, std::span<const Index> rows) {
  const Index n = values.rows();
  const Index q = values.cols();
  const Index limit = q == 0 ? 1 : q == 1 ? max_cell_size : 2 * max_cell_size;
  std::vector<Index> order = argsort_by(n, [&](Index k) { return q > 0 ? values(k, 0) : 0; });
  Cell cell{{}, weights(order), {}};
  std::partial_sum(cell.cumulative_weights.begin(), cell.cumulative_weights.end(),
                   cell.cumulative_weights.begin());
  cell.cumulative_weights /= cell.cumulative_weights[n - 1];
  if (n > limit) {
    std::vector<Index> selected(limit);
    for (Index k = 0; k < limit; ++k)
      selected[k] = order[cell.find_donor((to_double(k) + 0.5) / to_double(limit))];
    order = std::move(selected);
    cell.cumulative_weights = Vector::LinSpaced(limit, 1, to_double(limit)) / to_double(limit);
  }
  cell.values = values(order, all);
  for (const Index k : order) cell.donors.push_back(rows[k]);
  return cell;
}

// Few residuals underestimate the tails. A variance-preserving kernel density estimate, mixed over
// the χ² uncertainty of its scale, gives a t distribution for the fewest and tends to the
// residuals.
Cell make_smoothed_cell(const Matrix& values, const Vector& weights, std::span<const Index> rows,
                        const Eigen::RowVectorXd& is_fixed, const Vector& pooled_deviations,
                        double degrees_of_freedom) {
  const Index n = values.rows();
  const Index copies = ceil_div(max_cell_size / 2, n);
  const double bandwidth = std::min(1.0, 8 / to_double(n));
  const Eigen::RowVectorXd center = weights.transpose() * values / weights.sum();
  const Eigen::RowVectorXd deviations =
      n >= 5 ? (weights.transpose() * (values.rowwise() - center).cwiseAbs2() / weights.sum())
                   .cwiseSqrt()
                   .eval()
             : Eigen::RowVectorXd(pooled_deviations.transpose());
  Random random(0);
  const auto draw_normal = [&] {
    const double radius = std::sqrt(-2 * std::log(1 - random.draw_uniform()));
    return radius * std::cos(2 * std::numbers::pi * random.draw_uniform());
  };
  Matrix smoothed(2 * copies * n, values.cols());
  Vector smoothed_weights(smoothed.rows());
  std::vector<Index> smoothed_rows;
  const double spread = std::sqrt(2 / (9 * degrees_of_freedom));
  for (Index k = 0; k < smoothed.rows(); k += 2) {
    const Index donor = k / 2 % n;
    // Wilson and Hilferty's approximation of √(ν / χ²).
    const double factor =
        std::pow(std::max(1 - spread * spread + spread * draw_normal(), 0.25), -1.5);
    for (Index c = 0; c < values.cols(); ++c) {
      const double kept = std::sqrt(1 - bandwidth * bandwidth) * (values(donor, c) - center[c]);
      const double noise = bandwidth * deviations[c] * draw_normal();
      for (const Index sign : {0, 1}) {
        smoothed(k + sign, c) = is_fixed[c] > 0
                                    ? values(donor, c)
                                    : center[c] + factor * (kept + (sign == 0 ? noise : -noise));
      }
    }
    smoothed_weights.segment(k, 2).setConstant(weights[donor]);
    smoothed_rows.insert(smoothed_rows.end(), 2, rows[donor]);
  }
  return make_cell(smoothed, smoothed_weights, smoothed_rows);
}

Donors fit_scales(ResidualModel& result, const ConditionalModel& model, const TrainingData& data,
                  bool learns_scale) {
  const Validation& validation = model.mean->regression.validation;
  Donors donors;
  for (const Index k : validation.rows) donors.rows.push_back(model.mean_rows[k]);
  TrainingData roots = data.select(donors.rows);
  const Vector weights = roots.weights / roots.weights.sum();
  const auto compute_rms = [&](const Matrix& values) -> Vector {
    return (values.cwiseAbs2().transpose() * weights).cwiseSqrt();
  };
  donors.means = validation.predictions;
  const Vector no_limit =
      Vector::Constant(donors.means.cols(), std::numeric_limits<double>::infinity());
  donors.scales = compute_inflation(validation.variance_ratios, no_limit);
  const Matrix residuals = validation.residuals.cwiseQuotient(donors.scales);
  const Vector deviations =
      compute_rms(roots.targets.rowwise() - weights.transpose() * roots.targets);
  result.max_variance_ratios =
      (2 * (deviations.array() / (compute_rms(residuals).array() + 1e-300)).min(1e100).square())
          .max(validation.variance_ratios.col(0).maxCoeff());

  const auto& kernel = model.mean->kernel;
  result.gaps = OutcomeGaps::find(roots.rows, roots.targets, donors.means,
                                  kernel ? kernel->weights : model.imputer.scales.cwiseInverse());

  roots.rows = append_columns(roots.rows, donors.means);
  while (std::ssize(roots.bandwidth_indices) < roots.rows.cols())
    roots.bandwidth_indices.push_back(roots.bandwidth_count());
  roots.targets = residuals.cwiseAbs().cwiseSqrt();
  result.root_means = (roots.targets.transpose() * weights).cwiseMax(1e-100);
  roots.targets *= result.root_means.cwiseInverse().asDiagonal();
  Matrix fitted_roots = Matrix::Ones(residuals.rows(), residuals.cols());
  Matrix held_out_roots = fitted_roots;
  if (learns_scale && roots.row_count() >= min_rows_for_scale) {
    const RegressionOptions options{.max_rank = scale_rank,
                                    .ridge = {},
                                    .has_linear_trend = false,
                                    .is_exact = false,
                                    .is_robust = true,
                                    .validation_rows = roots.row_count()};
    result.scale = KernelRegression::fit(roots, learn_kernel(roots, scale_search), options);
    Validation scale_validation = std::exchange(result.scale->regression.validation, {});
    held_out_roots = roots.targets - scale_validation.residuals;
    fitted_roots = std::move(scale_validation.predictions);
  }
  donors.scales.array() *= convert_roots_to_scales(fitted_roots, result.root_means).array();
  donors.values =
      residuals.cwiseQuotient(convert_roots_to_scales(held_out_roots, result.root_means));
  // Hyperparameters that were tuned on these rows make their residuals too small.
  if (model.mean->kernel && model.mean->regression.is_nonlinear) {
    donors.values *= std::sqrt(1 + 3 * data.compute_mean_group_size() *
                                       to_double(data.count_effective_bandwidths()) /
                                       to_double(model.mean_rows.size()));
  }
  result.residual_deviations = compute_rms(donors.values);
  donors.coordinates = append_columns(roots.rows, donors.scales);
  return donors;
}

}  // namespace

Index Cell::find_donor(double level) const {
  const auto last = cumulative_weights.end() - 1;
  return std::lower_bound(cumulative_weights.begin(), last, level - 1e-12) -
         cumulative_weights.begin();
}

ResidualModel ResidualModel::fit(const ConditionalModel& model, const TrainingData& data,
                                 bool learns_scale) {
  const TargetClasses& classes = model.classes;
  const Index class_count = classes.class_count();
  const Index q = data.targets.cols();
  ResidualModel result;
  Donors donors;
  if (!classes.is_fixed.isOnes()) donors = fit_scales(result, model, data, learns_scale);
  std::vector<std::vector<Index>> class_rows(class_count);
  std::vector<std::vector<Index>> class_donors(class_count);
  for (Index i = 0; i < data.row_count(); ++i) {
    if (classes.row_classes[i] != TargetClasses::excluded)
      class_rows[classes.row_classes[i]].push_back(i);
  }
  for (Index k = 0; k < std::ssize(donors.rows); ++k)
    class_donors[classes.row_classes[donors.rows[k]]].push_back(k);
  const double group_size = data.compute_mean_group_size();

  for (Index c = 0; c < class_count; ++c) {
    const auto is_fixed = classes.is_fixed.row(c);
    const std::vector<Index>& members = class_donors[c];
    result.roots.push_back(-1 - std::ssize(result.cells));
    if (!classes.has_residuals(c)) {
      std::vector<Index>& rows = class_rows[c];
      const Matrix values = data.targets(rows, all);
      const bool is_constant = (values.rowwise() - values.row(0)).isZero(0);
      if (is_constant) rows.resize(1);
      result.cells.push_back(make_cell(values.topRows(std::ssize(rows)), data.weights(rows), rows));
      continue;
    }
    // A rare class may have no cross-validated row. Its first row then has a residual of zero.
    std::vector<Index> rows;
    for (const Index k : members) rows.push_back(donors.rows[k]);
    if (rows.empty()) rows.push_back(class_rows[c][0]);
    Matrix values = members.empty() ? Matrix::Zero(1, q) : Matrix(donors.values(members, all));
    for (Index column = 0; column < q; ++column) {
      if (is_fixed[column] > 0) values.col(column) = data.targets.col(column)(rows);
    }
    if (std::ssize(rows) < min_unsmoothed_donors) {
      const double freedom = to_double(donors.rows.size()) / group_size -
                             to_double(model.mean->regression.trend.size() + 1);
      result.cells.push_back(make_smoothed_cell(values, data.weights(rows), rows, is_fixed,
                                                result.residual_deviations,
                                                std::max(freedom, 2.0)));
      continue;
    }
    std::vector<std::vector<Index>> cell_members(result.cells.size());
    result.roots.back() = result.partition.add_tree(donors.coordinates(members, all), values,
                                                    group_size, cell_members);
    for (const std::vector<Index>& indices : std::span(cell_members).subspan(result.cells.size())) {
      std::vector<Index> cell_rows;
      for (const Index k : indices) cell_rows.push_back(rows[k]);
      result.cells.push_back(make_cell(values(indices, all), data.weights(cell_rows), cell_rows));
    }
    check_interrupt();
  }

  // With a single cell, the residuals are centered so that the mean is the regression's.
  if (result.cells.size() == 1 && classes.has_residuals(0)) {
    Cell& cell = result.cells[0];
    Eigen::RowVectorXd mean = Eigen::RowVectorXd::Zero(q);
    for (Index k = 0; k < cell.size(); ++k) mean += cell.get_weight(k) * cell.values.row(k);
    cell.values.rowwise() -= mean.cwiseProduct((1 - classes.is_fixed.row(0).array()).matrix());
  }
  return result;
}

PointParameters ResidualModel::predict(const ConditionalModel& model, const GramEvaluator* given,
                                       const Matrix& points) const {
  const Index n = points.rows();
  const Index q = model.classes.is_fixed.cols();
  PointParameters parameters{Matrix::Zero(n, q), Matrix::Zero(n, q), gaps.evaluate(points, q),
                             model.predict_probabilities(given, points),
                             MatrixOf<Index>(n, roots.size())};
  Matrix coordinates(n, 1);
  if (root_means.size() > 0) {
    Matrix imputation_variances;
    Matrix completed;
    parameters.means = model.predict_means(given, points, &imputation_variances, &completed);
    coordinates = append_columns(completed, parameters.means);
    const Matrix scales =
        convert_roots_to_scales(
            scale ? scale->predict(nullptr, Sample(coordinates)) : Matrix::Ones(n, q), root_means)
            .cwiseProduct(
                compute_inflation(model.mean->compute_variance_ratios(given, Sample(completed)),
                                  max_variance_ratios));
    coordinates = append_columns(coordinates, scales);
    parameters.scales = scales;
    for (Index i = 0; i < n; ++i) {
      for (Index c = 0; c < q; ++c) {
        if (!(imputation_variances(i, c) > 0)) continue;
        parameters.scales(i, c) = std::hypot(scales(i, c), std::sqrt(imputation_variances(i, c)) /
                                                               (residual_deviations[c] + 1e-100));
      }
    }
  }
  for (Index i = 0; i < n; ++i) {
    for (Index c = 0; c < std::ssize(roots); ++c) {
      parameters.cells(i, c) = partition.find_cell(roots[c], coordinates.row(i).data());
    }
  }
  return parameters;
}

}  // namespace meanmap

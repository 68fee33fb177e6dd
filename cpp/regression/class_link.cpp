#include "regression/class_link.hpp"

#include <Eigen/Cholesky>
#include <cmath>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

constexpr double prior_precision = 0.5;
constexpr int max_sweeps = 40;
// No probability falls below the exponential of this, relative to the largest.
constexpr double min_relative_logit = -25;

// The three inputs of one class's logit, for each row.
Eigen::MatrixX3d compute_link_inputs(const Matrix& scores, Index c, double floor) {
  Eigen::MatrixX3d inputs(scores.rows(), 3);
  inputs.col(0) = scores.col(c).cwiseMax(-0.5).cwiseMin(1.5);
  inputs.col(1) = inputs.col(0).array().max(floor).log();
  inputs.col(2).setOnes();
  return inputs;
}

}  // namespace

ClassLink ClassLink::make_identity(Index class_count, double floor) {
  return {Eigen::RowVector3d(0, 1, 0).replicate(class_count, 1), floor};
}

// Cyclic Newton steps, one class at a time.
ClassLink ClassLink::fit(const Matrix& scores, std::span<const Index> classes,
                         const Vector& weights) {
  const Index class_count = scores.cols();
  ClassLink link = make_identity(class_count, 0.02 / to_double(class_count));
  const Eigen::Vector3d prior_mean = link.coefficients.row(0);
  std::vector<Eigen::MatrixX3d> inputs;
  Eigen::ArrayXXd odds(scores.rows(), class_count);
  for (Index c = 0; c < class_count; ++c) {
    inputs.push_back(compute_link_inputs(scores, c, link.floor));
    odds.col(c) = (inputs[c] * prior_mean).array().exp();
  }
  for (int sweep = 0; sweep < max_sweeps; ++sweep) {
    Eigen::ArrayXd totals = odds.rowwise().sum();
    double largest_step = 0;
    for (Index c = 0; c < class_count; ++c) {
      const Eigen::ArrayXd others = (totals - odds.col(c)).max(1e-300);
      const Eigen::ArrayXd probabilities = odds.col(c) / (others + odds.col(c));
      Eigen::ArrayXd errors = probabilities;
      for (Index i = 0; i < errors.size(); ++i) errors[i] -= classes[i] == c ? 1 : 0;
      Eigen::Vector3d coefficients = link.coefficients.row(c);
      const Eigen::Vector3d gradient = inputs[c].transpose() * (errors * weights.array()).matrix() +
                                       prior_precision * (coefficients - prior_mean);
      const Vector curvatures = probabilities * (1 - probabilities) * weights.array();
      const Eigen::Matrix3d hessian =
          inputs[c].transpose().lazyProduct(curvatures.asDiagonal() * inputs[c]) +
          prior_precision * Eigen::Matrix3d::Identity();
      Eigen::Vector3d step = hessian.llt().solve(gradient);
      // Newton's method can overshoot, so no logit moves by more than 2.
      step /= std::max(1.0, (inputs[c] * step).cwiseAbs().maxCoeff() / 2);
      largest_step = std::max(largest_step, step.norm());
      link.coefficients.row(c) = coefficients -= step;
      odds.col(c) = (inputs[c] * coefficients).array().exp();
      totals = others + odds.col(c);
    }
    check_interrupt();
    if (largest_step < 3e-3) break;
  }
  return link;
}

Matrix ClassLink::compute_probabilities(const Matrix& scores) const {
  Matrix values(scores.rows(), scores.cols());
  for (Index c = 0; c < scores.cols(); ++c) {
    values.col(c) = compute_link_inputs(scores, c, floor) * Eigen::Vector3d(coefficients.row(c));
  }
  for (auto row : values.rowwise()) {
    row = (row.array() - row.maxCoeff()).max(min_relative_logit).exp();
    row /= sum_values(row.data(), row.size());
  }
  return values;
}

}  // namespace meanmap

// The density is a Gaussian kernel density estimate with Silverman's bandwidth, in whitened
// coordinates. The outcomes are shrunk toward their mean so that the estimate preserves their
// covariance (West 1993), which makes it unbiased for normal noise in any dimension.
#include "regression/likelihood.hpp"

#include <Eigen/Cholesky>
#include <cmath>
#include <vector>

namespace meanmap {
namespace {

// The assumed relative precision of an observation, about that of float32.
constexpr double observation_precision = 1e-6;
// The kernel estimate decays too fast outside the outcomes, so it is mixed with a single normal
// distribution of at least this weight.
constexpr double min_normal_weight = 0.05;
// The normal distribution replaces a kernel estimate within this many standard errors of it.
constexpr double significant_deviation = 2.5;

double add_logs(double a, double b) {
  return std::max(a, b) + std::log1p(std::exp(-std::abs(a - b)));
}

// The positive-part James–Stein weight of the normal density. `log_ratio` is the log of the kernel
// estimate over it, and `log_second_moment` that of one outcome's term, if the outcomes are normal.
double compute_normal_weight(double log_ratio, double log_second_moment, double outcome_count) {
  const auto log_abs_expm1 = [](double x) {
    return x > 30 ? x : std::log(std::abs(std::expm1(x)) + 1e-300);
  };
  const double log_squared_deviation =
      2 * log_abs_expm1(log_ratio) - log_abs_expm1(log_second_moment) + std::log(outcome_count);
  return std::clamp(
      significant_deviation * significant_deviation * std::exp(-log_squared_deviation),
      min_normal_weight, 1.0);
}

// Reduces the weights of outcomes that differ from `observation` in a discrete value or an atom, by
// a factor that grows with the distance. Returns the indices of the continuous columns. Several
// discrete columns rarely all match, so the penalty per column decreases with their number
// (Aitchison and Aitken 1976).
std::vector<Index> downweight_discrete_mismatches(const Matrix& outcomes, Vector& weights,
                                                  std::span<const Support> supports,
                                                  const Vector& scales, const Vector& observation,
                                                  double unseen_probability) {
  const auto is_exact = [&](Index c) {
    return supports[c].is_atom(observation[c]) ||
           std::ranges::binary_search(supports[c].discrete_values, observation[c]);
  };
  std::vector<Index> continuous_columns;
  for (Index c = 0; c < outcomes.cols(); ++c) {
    if (!is_exact(c)) continuous_columns.push_back(c);
  }
  const double mismatch_factor = std::pow(
      unseen_probability,
      2 / to_double(std::max<Index>(outcomes.cols() - std::ssize(continuous_columns), 1) + 1));
  for (Index c = 0; c < outcomes.cols(); ++c) {
    const bool needs_exact_match = is_exact(c);
    for (Index k = 0; k < outcomes.rows(); ++k) {
      const double distance = std::abs(outcomes(k, c) - observation[c]);
      if (needs_exact_match ? distance > 0 : supports[c].is_atom(outcomes(k, c))) {
        weights[k] *= mismatch_factor * std::exp(-std::min(distance / (scales[c] + 1e-300), 10.0));
      }
    }
  }
  return continuous_columns;
}

}  // namespace

Likelihood estimate_likelihood(const Matrix& outcomes, Vector weights,
                               std::span<const Support> supports, const Vector& scales,
                               const Vector& observation, double unseen_probability) {
  const std::vector<Index> continuous_columns = downweight_discrete_mismatches(
      outcomes, weights, supports, scales, observation, unseen_probability);
  const double total_weight = std::max(weights.sum(), 1e-300);
  if (continuous_columns.empty()) return {std::log(total_weight), 0};

  weights /= total_weight;
  const double feature_count = to_double(continuous_columns.size());
  const double effective_count = 1 / weights.squaredNorm();
  const Vector column_scales =
      scales(continuous_columns)
          .cwiseMax(observation_precision * observation(continuous_columns).cwiseAbs())
          .cwiseMax(1e-150);
  Eigen::MatrixXd points = outcomes(Eigen::placeholders::all, continuous_columns).transpose();
  const Vector mean = points * weights;
  points = column_scales.cwiseInverse().asDiagonal() * (points.colwise() - mean);
  Eigen::MatrixXd covariance = points * weights.asDiagonal() * points.transpose();
  covariance.diagonal().array() += 1 / effective_count;
  // In an integer column, the bandwidth must span the distance between consecutive integers.
  double variance = std::pow(4 / ((feature_count + 2) * effective_count), 2 / (feature_count + 4));
  for (Index k = 0; k < std::ssize(continuous_columns); ++k) {
    if (!supports[continuous_columns[k]].is_integer) continue;
    const double squared_spacing = std::pow(column_scales[k], -2);
    covariance(k, k) += squared_spacing / 12;
    variance = std::max(variance, squared_spacing / (4 * covariance(k, k)));
  }
  variance = std::min(variance, 1.0);
  const Eigen::LLT<Eigen::MatrixXd> factor(covariance);
  factor.matrixL().solveInPlace(points);
  const Vector point =
      factor.matrixL().solve((observation(continuous_columns) - mean).cwiseQuotient(column_scales));

  const Eigen::ArrayXd squared_distances =
      ((std::sqrt(1 - variance) * points).colwise() - point).colwise().squaredNorm();
  const Eigen::ArrayXd log_terms = weights.array().log() - squared_distances / (2 * variance) -
                                   feature_count / 2 * std::log(variance);
  const double max_log_term = log_terms.maxCoeff();
  const double log_estimate = max_log_term + std::log((log_terms - max_log_term).exp().sum());
  const double log_normal = -point.squaredNorm() / 2;
  const double normal_weight =
      compute_normal_weight(log_estimate - log_normal,
                            point.squaredNorm() * (1 - variance) / (2 - variance) -
                                feature_count / 2 * std::log(variance * (2 - variance)),
                            effective_count);
  const double log_density =
      add_logs(log_normal + std::log(normal_weight), log_estimate + std::log1p(-normal_weight));
  const double log_determinant =
      factor.matrixLLT().diagonal().cwiseProduct(column_scales).array().log().sum();
  return {std::log(total_weight) + log_density - log_determinant,
          std::sqrt(squared_distances.minCoeff() / feature_count)};
}

}  // namespace meanmap

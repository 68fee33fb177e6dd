// The estimate of P(Y | x), as a mixture over the classes of weighted donors. Points may have
// unknown features, which are NaN.
#pragma once

#include "regression/residual_model.hpp"

namespace meanmap {

struct WeightedDraws {
  Matrix values;  // the numeric columns
  Vector weights;
  std::vector<Index> donors;         // the training row that supplies the labels
  std::vector<Index> point_indices;  // the point of each draw, in runs
};

struct ConditionalDistribution {
  const ConditionalModel& model;
  const ResidualModel& residuals;
  const GramEvaluator* given_kernel;

  Matrix compute_means(const Matrix& points) const;

  // out(j, l · columns + c) is the quantile of column c at levels[l].
  void compute_quantiles(const Matrix& points, const Vector& levels, View out) const;

  // All outcomes of each point, with weights that sum to 1 per point. A cell with more than
  // `max_per_cell` donors is thinned.
  WeightedDraws enumerate(const Matrix& points, Index max_per_cell) const;

  // `count` independent draws for each point.
  WeightedDraws sample(const Matrix& points, Index count, std::uint64_t seed) const;

  // `count` quasi-random draws from Σⱼ weightsⱼ P(Y | pointⱼ), as a function of the arguments
  // alone.
  WeightedDraws sample_mixture(const Matrix& points, const Vector& weights, Index count) const;

  // Returns (points, 2): the fields of the Likelihood of `observation`, a vector of the numeric
  // columns. `label_matches` is 1 for the training rows with the observed labels, and otherwise 0.
  Matrix compute_likelihoods(const Matrix& points, const Vector& observation,
                             const Vector& label_matches) const;

  // Row j of `out` holds weights on the training rows. Each outcome gives its weight to the nearest
  // row of `targets` with its label. The smallest correction that is linear in the targets then
  // makes the weighted mean equal to row j of `means`.
  void compute_weights(const Matrix& points, const Matrix& means, const Matrix& targets,
                       std::span<const Index> labels, View out) const;
};

}  // namespace meanmap

// Kernel ridge regression with a trend, through a pivoted Cholesky factor K ≈ FᵀF:
//
//   m(x) = p(x) β + k(x)ᵀ (K + ρW⁻¹)⁻¹ (Y − Pβ)
//
// A constant trend is the mean of Y. A linear trend is fitted by generalized least squares, which
// makes m the ridge regression with an unpenalized linear term. A point has the Nyström features
// φ = A⁻ᵀ k(pivots, x), where A = F[:, pivots].
#pragma once

#include "regression/ridge_problem.hpp"

namespace meanmap {

struct RegressionOptions {
  Index max_rank;
  std::optional<double> ridge;           // if empty, it is searched from `initial_ridge`
  std::optional<bool> has_linear_trend;  // if empty, cross-validation decides
  // For a given kernel, the factor is computed to rounding error on all rows, and is kept. For a
  // learned one, it only needs to be accurate relative to `initial_ridge`.
  bool is_exact;
  bool is_robust;  // see TrendBasis
  double initial_ridge = 1;
  Index validation_rows = 2048;
  // The number of hyperparameters that were fitted to these data, which cross-validation flatters.
  Index tuned_parameter_count = 0;
};

// The posterior variance of m(x) as a Gaussian process, over the noise variance. It uses the
// leading rows of the factor, and treats the mean of what they omit as noise.
struct VarianceModel {
  Matrix inner;
  Matrix projected_basis;
  Matrix whitener;
  double noise_level = 1;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("inner", inner);
    visit("projected_basis", projected_basis);
    visit("whitener", whitener);
    visit("noise_level", noise_level);
  }
};

// The cross-validated results of some training rows.
struct Validation {
  std::vector<Index> rows;
  Matrix residuals;
  // The predictions. Among many equal rows the cross-validated ones differ only by each row's own
  // target, and would reveal it. So they are the fitted values unless the leverage is high.
  Matrix predictions;
  Matrix variance_ratios;  // as from Regression::compute_variance_ratios

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("rows", rows);
    visit("residuals", residuals);
    visit("predictions", predictions);
    visit("variance_ratios", variance_ratios);
  }
};

// What an exact fit keeps of all n rows. If its factor is complete, the Nyström estimator is exact
// wherever ‖φ‖² = k(x, x). Other points lie outside the data, and use all n kernel values.
struct ExactFit {
  Matrix rows;
  Vector weights;
  Matrix factor;
  std::vector<Index> pivots;
  Matrix inner;
  Matrix basis_coefficients;  // (FWFᵀ + ρI)⁻¹ FWP
  Matrix whitener;            // has no columns with a constant trend
  Matrix dual_coefficients;   // has no rows if no point needs them

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("rows", rows);
    visit("weights", weights);
    visit("factor", factor);
    visit("pivots", pivots);
    visit("inner", inner);
    visit("basis_coefficients", basis_coefficients);
    visit("whitener", whitener);
    visit("dual_coefficients", dual_coefficients);
  }
};

// Every method takes the evaluator of the kernel that the model was fitted with.
struct Regression {
  Matrix pivot_rows;
  Matrix triangle;  // A
  Matrix pivot_coefficients;
  TrendBasis trend;
  Matrix slopes;  // β
  double ridge = 0;
  double residual_trace = 0;  // trace(K − FᵀF) / trace(K)
  // Whether the kernel term is significant relative to the noise.
  bool is_nonlinear = false;
  VarianceModel variance;
  Validation validation;
  std::optional<ExactFit> exact;

  // `stored_factor` replaces the factorization of an exact fit.
  static Regression fit(const GramEvaluator& evaluator, const TrainingData& data,
                        const RegressionOptions& options,
                        std::optional<LowRankFactor> stored_factor = {});

  Matrix predict(const GramEvaluator& evaluator, const Sample& points) const;

  // Returns (points, 2): the contributions of the kernel term and of the trend.
  Matrix compute_variance_ratios(const GramEvaluator& evaluator, const Sample& points) const;

  // For an exact fit, row j of `out` holds the w for which m(pointⱼ) = wᵀY. They sum to 1.
  void compute_weights(const GramEvaluator& evaluator, const Sample& points, View out) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("pivot_rows", pivot_rows);
    visit("triangle", triangle);
    visit("pivot_coefficients", pivot_coefficients);
    visit("trend", trend);
    visit("slopes", slopes);
    visit("ridge", ridge);
    visit("residual_trace", residual_trace);
    visit("is_nonlinear", is_nonlinear);
    visit("variance", variance);
    visit("validation", validation);
    visit("exact", exact);
  }
};

// Whether a linear trend is worth trying on data of this shape.
bool allows_linear_trend(Index row_count, Index feature_count);

// A model with no real advantage still lowers the log error on n rows by about this much over n.
inline constexpr double chance_gain = 5;

// Calls improves(start), and then continues in whichever direction that returns true for.
template <class Improves>
void descend_from(Index start, const Improves& improves) {
  improves(start);
  Index down = start - 1;
  while (improves(down)) --down;
  for (Index up = start + 1; down == start - 1 && improves(up);) ++up;
}

}  // namespace meanmap

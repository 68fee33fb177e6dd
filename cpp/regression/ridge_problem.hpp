// Weighted kernel ridge regression with a trend, reduced to its second moments.
//
// With K ≈ FᵀF, weights W, centered targets T and a trend basis P, the moments are FWFᵀ, FW[T, P]
// and PᵀW[T, P]. They give the solution at any ridge ρ, and its exact cross-validation residuals.
#pragma once

#include <optional>

#include "kernels/evaluator.hpp"
#include "linalg/pivoted_cholesky.hpp"
#include "regression/training_data.hpp"
#include "regression/trend.hpp"

namespace meanmap {

// Returns F with K ≈ FᵀF. Throws NotPositiveDefinite if K is indefinite beyond rounding error.
LowRankFactor factor_gram_matrix(const GramEvaluator& evaluator, const Sample& rows,
                                 const PivotingLimits& limits);

struct RidgeSolution {
  double ridge;
  Matrix inner;      // U, the Cholesky factor of FWFᵀ + ρI
  Matrix projected;  // U⁻ᵀ FW[T, P]
  Matrix moments;    // Pᵀ R [T, P], where R = W − WFᵀ(FWFᵀ + ρI)⁻¹FW
  Matrix whitener;   // V with VVᵀ = (PᵀRP)⁺
};

struct CrossValidation {
  Matrix residuals;  // of each row, when its group is left out
  Vector leverages;  // the sum of Hᵢᵢ over each row's group
  // The mean over the target columns of the logarithm of their mean squared residual.
  double log_error = 0;
  bool has_linear_trend = false;
};

class RidgeProblem {
 public:
  // Column j of the factor belongs to row factor_rows[j] of the data. The moments of any other rows
  // are accumulated without storing their columns, to an accuracy that suits `min_ridge`. The data
  // and the factor must outlive this object.
  RidgeProblem(const GramEvaluator& evaluator, const TrainingData& data, const TrendBasis& basis,
               const LowRankFactor& factor, std::span<const Index> factor_rows, double min_ridge);

  const Eigen::RowVectorXd& target_means() const { return target_means_; }

  // The solution under the first `rank` rows of the factor, by default all.
  RidgeSolution solve(double ridge, std::optional<Index> rank = {}) const;

  // For some columns of the factor, which form complete groups. If the kind of trend is not given,
  // it is the one with the lower error.
  // A linear trend is selected unless it raises the log error by more than `trend_margin`.
  CrossValidation cross_validate(const RidgeSolution& solution, std::span<const Index> columns,
                                 std::optional<bool> has_linear_trend,
                                 double trend_margin = 0) const;

 private:
  const TrainingData& data_;
  const Matrix& factor_;
  std::vector<Index> factor_rows_;
  Eigen::RowVectorXd target_means_;
  Vector error_floors_;  // the squared error attributable to rounding, for each target column
  Matrix stacked_;       // [T, P]
  Matrix gram_;          // the upper triangle of FWFᵀ
  Matrix projected_;     // FW[T, P]
  Matrix moments_;       // PᵀW[T, P]
};

}  // namespace meanmap

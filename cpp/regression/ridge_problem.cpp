// Let H be the hat matrix and e the residuals of the fit to all rows. Without group G, the
// residuals of its rows are (I − H_GG)⁻¹ e_G. A linear trend adds a low-rank term to H, as in
// universal kriging. A constant trend is the mean of the other rows' targets, which corrects e_G by
// a multiple of the residual of the constant function.
#include "regression/ridge_problem.hpp"

#include <cmath>
#include <numeric>
#include <ranges>

#include "embedding/gram_matrix.hpp"
#include "kernels/gram.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "linalg/transpose.hpp"
#include "linalg/whitening.hpp"
#include "linalg/woodbury.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr Index rows_per_chunk = 3840;
constexpr double min_one_minus_leverage = 1e-14;
// A group that alone determines a direction of the trend is fitted exactly, and says nothing about
// the error there. It is recognized by an eigenvalue of I − H_GG that falls by this factor.
constexpr double exact_fit_ratio = 1e-6;

// The Cholesky factor of the leading block, if each pivot keeps this fraction of the diagonal.
std::optional<LowRankFactor> factor_without_pivoting(const GramMatrix& gram, Index rows,
                                                     double min_pivot_ratio) {
  LowRankFactor full{
      .factor = Matrix(rows, rows), .pivots = std::vector<Index>(rows), .complete = true};
  std::iota(full.pivots.begin(), full.pivots.end(), 0);
  parallel_for_chunks(rows, 96, estimate_work(rows, rows, 4), [&](Index row, Index count) {
    gram.fill_tile(row, 0, full.factor.middleRows(row, count));
  });
  const double min_pivot = min_pivot_ratio * full.factor.diagonal().maxCoeff();
  try {
    factor_cholesky(full.factor);
  } catch (const NotPositiveDefinite&) {
    return std::nullopt;
  }
  if (!(full.factor.diagonal().cwiseAbs2().minCoeff() > min_pivot)) return std::nullopt;
  full.factor.triangularView<Eigen::StrictlyLower>().setZero();
  return full;
}

// Adds the moments of some rows, given their columns of F. `columns` is overwritten.
void add_moments(View columns, const Matrix& stacked, const Vector& weights, View gram,
                 View projected) {
  add_product(projected, 1, columns, Matrix(weights.asDiagonal() * stacked));
  if (!weights.isOnes()) columns.array().rowwise() *= weights.transpose().array().sqrt();
  add_product(gram, 1, columns, columns, Transposed::right, Part::upper);
}

// Replaces e by (I − ZᵀZW)⁻¹ e, in the smaller of the two dimensions of Z. Returns false if that
// matrix has an eigenvalue below `margin`.
bool solve_group(Matrix z, const Vector& weights, View e, double margin) {
  const Vector roots = weights.cwiseSqrt();
  z *= roots.asDiagonal();
  const bool is_dual = z.cols() > z.rows();
  Matrix system = -matmul(z, z, is_dual ? Transposed::right : Transposed::left);
  system.diagonal().array() += 1 - margin;
  try {
    factor_cholesky(system);
  } catch (const NotPositiveDefinite&) {
    return false;
  }
  Matrix scaled = roots.asDiagonal() * e;
  if (is_dual) {
    Matrix coefficients = matmul(z, scaled);
    solve_cholesky(system, coefficients);
    add_product(scaled, 1, z, coefficients, Transposed::left);
  } else {
    solve_cholesky(system, scaled);
  }
  e = roots.cwiseInverse().asDiagonal() * scaled;
  return true;
}

}  // namespace

LowRankFactor factor_gram_matrix(const GramEvaluator& evaluator, const Sample& rows,
                                 const PivotingLimits& limits) {
  // Pivoting takes three times the operations and is unnecessary for a well-conditioned matrix.
  // Factoring the leading block is a cheap test of whether to try without it.
  const GramMatrix gram(evaluator, rows);
  const Index n = gram.size();
  if (n >= 64 && n <= limits.max_rank && factor_without_pivoting(gram, n / 4, 1e-3)) {
    if (auto full = factor_without_pivoting(gram, n, 1e-6)) return *std::move(full);
  }
  LowRankFactor low_rank = factor_pivoted_cholesky(gram, limits);
  if (low_rank.indefinite) throw NotPositiveDefinite();
  return low_rank;
}

RidgeProblem::RidgeProblem(const GramEvaluator& evaluator, const TrainingData& data,
                           const TrendBasis& basis, const LowRankFactor& factor,
                           std::span<const Index> factor_rows, double min_ridge)
    : data_(data), factor_(factor.factor), factor_rows_(factor_rows.begin(), factor_rows.end()) {
  const Index n = data.row_count();
  const Index q = data.targets.cols();
  const Index rank = factor_.rows();
  target_means_ = (data.weights / data.weights.sum()).transpose() * data.targets;
  stacked_.resize(n, q + basis.size());
  stacked_ << data.targets.rowwise() - target_means_, basis.evaluate(Sample(data.rows));
  error_floors_ = (1e-14 * sum_column_squares(stacked_.leftCols(q)).array() +
                   1e-28 * sum_column_squares(data.targets).array()) /
                      to_double(n) +
                  1e-300;
  moments_ = matmul(Matrix(data.weights.asDiagonal() * stacked_.rightCols(basis.size())), stacked_,
                    Transposed::left);
  gram_ = Matrix::Zero(rank, rank);
  projected_ = Matrix::Zero(rank, stacked_.cols());
  if (rank == 0) return;

  Progress progress(to_double(n));
  WorkMatrix chunk(rank, std::min(n, rows_per_chunk));
  const auto accumulate = [&](std::span<const Index> rows, const auto& fill_columns) {
    for (Index begin = 0; begin < std::ssize(rows); begin += rows_per_chunk) {
      const auto indices = rows.subspan(begin, std::min(rows_per_chunk, std::ssize(rows) - begin));
      auto columns = chunk.leftCols(std::ssize(indices));
      fill_columns(begin, indices, columns);
      add_moments(columns, stacked_(indices, all), data.weights(indices), gram_, projected_);
      progress.advance(to_double(indices.size()));
    }
  };

  // The other rows' columns are A⁻ᵀ k(pivots, x), with A = F[:, pivots]. If A is well conditioned,
  // it is applied once to the moments of k, which halves the operations.
  std::vector<Index> other_rows;
  std::ranges::set_difference(std::views::iota(Index{0}, n), factor_rows,
                              std::back_inserter(other_rows));
  if (!other_rows.empty()) {
    const Matrix triangle = factor_(all, factor.pivots);
    std::vector<Index> pivot_rows;
    for (const Index pivot : factor.pivots) pivot_rows.push_back(factor_rows[pivot]);
    const double rounding_error = 1e-16 * to_double(n) / triangle.diagonal().cwiseAbs2().minCoeff();
    const bool defers_solve = rounding_error < 1e-3 * min_ridge;
    const Sample rows(data.rows);
    accumulate(other_rows, [&](Index, std::span<const Index> indices, View columns) {
      store_gram(evaluator, rows.select_rows(pivot_rows), rows.select_rows(indices), columns);
      if (!defers_solve) solve_lower(triangle, columns);
    });
    if (defers_solve) {
      mirror_upper_triangle(gram_);
      solve_lower(triangle, gram_);
      gram_.transposeInPlace();
      solve_lower(triangle, gram_);
      solve_lower(triangle, projected_);
    }
  }
  accumulate(factor_rows, [&](Index begin, std::span<const Index>, View columns) {
    columns = factor_.middleCols(begin, columns.cols());
  });
}

RidgeSolution RidgeProblem::solve(double ridge, std::optional<Index> rank) const {
  const Index r = rank.value_or(gram_.rows());
  const Index p = moments_.rows();
  RidgeSolution solution{ridge,
                         factor_inner_gram(gram_.topLeftCorner(r, r), ridge),
                         projected_.topRows(r),
                         moments_,
                         {}};
  solve_lower(solution.inner, solution.projected);
  add_product(solution.moments, -1, solution.projected.rightCols(p), solution.projected,
              Transposed::left);
  // Each column of P has a squared norm of about n, so the rounding error is a multiple of nε. The
  // threshold drops collinear directions, and those that the kernel term already fits.
  solution.whitener = compute_whitener(solution.moments.rightCols(p), 1e-12 * data_.weights.sum());
  return solution;
}

CrossValidation RidgeProblem::cross_validate(const RidgeSolution& solution,
                                             std::span<const Index> columns,
                                             std::optional<bool> has_linear_trend,
                                             double trend_margin) const {
  const Index q = data_.targets.cols();
  const Index count = std::ssize(columns);
  std::vector<Index> rows;
  for (const Index column : columns) rows.push_back(factor_rows_[column]);
  const Vector weights = data_.weights(rows);
  const Matrix stacked = stacked_(rows, all);
  Matrix whitened = factor_(all, columns);
  solve_lower(solution.inner, whitened);
  Matrix remainders = stacked;  // of T and P, after the kernel term
  add_product(remainders, -1, whitened, solution.projected, Transposed::left);
  const Matrix directions = matmul(remainders.rightCols(moments_.rows()), solution.whitener);

  CrossValidation constant{remainders.leftCols(q),
                           weights.cwiseProduct(sum_column_squares(whitened))};
  CrossValidation linear{
      constant.residuals,
      constant.leverages + weights.cwiseProduct(directions.rowwise().squaredNorm()), 0, true};
  add_product(linear.residuals, -1, directions,
              matmul(solution.whitener, solution.moments.leftCols(q), Transposed::left));

  const double total_weight = data_.weights.sum();
  for (Index begin = 0, size = 0; begin < count; begin += size) {
    size = data_.find_group_end(rows[begin]) - rows[begin];
    const auto group_weights = weights.segment(begin, size);
    auto constant_residuals = constant.residuals.middleRows(begin, size);
    auto linear_residuals = linear.residuals.middleRows(begin, size);
    const double other_weight = std::max(total_weight - group_weights.sum(), 1e-12 * total_weight);
    bool is_informative = false;
    if (size == 1) {
      constant_residuals +=
          remainders(begin, q) * weights[begin] / other_weight * stacked.row(begin).head(q);
      const double slack = std::max(1 - constant.leverages[begin], min_one_minus_leverage);
      constant_residuals /= slack;
      is_informative = 1 - linear.leverages[begin] > exact_fit_ratio * slack;
      if (is_informative) linear_residuals /= 1 - linear.leverages[begin];
    } else {
      constant_residuals += remainders.col(q).segment(begin, size) / other_weight *
                            (group_weights.transpose() * stacked.block(begin, 0, size, q));
      Matrix z(whitened.rows() + directions.cols(), size);
      z << whitened.middleCols(begin, size), directions.middleRows(begin, size).transpose();
      solve_group(z.topRows(whitened.rows()), group_weights, constant_residuals, -1e-12);
      is_informative = has_linear_trend != false &&
                       solve_group(std::move(z), group_weights, linear_residuals, 1e-9);
      for (CrossValidation* result : {&constant, &linear}) {
        auto leverages = result->leverages.segment(begin, size);
        leverages.setConstant(sum_values(leverages.data(), size));
      }
      check_interrupt();
    }
    if (!is_informative) linear_residuals = constant_residuals;
  }

  for (CrossValidation* result : {&constant, &linear}) {
    const Vector errors =
        result->residuals.cwiseAbs2().transpose() * (weights / weights.sum()) + error_floors_;
    result->log_error = data_.are_indicators ? std::log(errors.sum()) : errors.array().log().mean();
  }
  return has_linear_trend.value_or(linear.log_error <= constant.log_error + trend_margin)
             ? linear
             : constant;
}

}  // namespace meanmap

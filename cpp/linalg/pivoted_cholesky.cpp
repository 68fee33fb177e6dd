// Each round samples candidate rows in proportion to the residual diagonal, pivots greedily among
// them, and computes the selected rows of F with one product. Sampling, unlike taking the largest
// entries, distributes the candidates over the data and keeps outliers from exhausting the rank.
// This is a blocked form of randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber).
#include "linalg/pivoted_cholesky.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr Index max_candidates = 192;
constexpr Index pivots_per_round = 64;
// A round ends when the best remaining pivot falls below this fraction of the first, because other
// rows are then likely to be much better than the candidates.
constexpr double min_pivot_ratio = 1.0 / 64;
// Residuals below this fraction of their diagonal entry are rounding errors.
constexpr double rounding_tolerance = 2e-14;
// A negative residual beyond this fraction of the largest entry is not a rounding error, even for
// float32 values.
constexpr double indefinite_tolerance = 1e-3;

// Systematic sampling: rows at evenly spaced points of the cumulative weight.
std::vector<Index> sample_candidates(const Vector& weights, Random& random) {
  const bool take_all = (weights.array() > 0).count() <= max_candidates;
  const double spacing = weights.sum() / max_candidates;
  std::vector<Index> candidates;
  double distance_to_next = spacing * random.draw_uniform();
  for (Index i = 0; i < weights.size(); ++i) {
    distance_to_next -= weights[i];
    if (weights[i] > 0 && (take_all || distance_to_next <= 0)) {
      candidates.push_back(i);
      distance_to_next = spacing + std::fmod(distance_to_next, spacing);
    }
  }
  return candidates;
}

// Pivots within the candidates' residual Gram matrix. Row t of `rows` becomes the row of F for
// pivot t.
std::vector<Index> select_pivots(const Matrix& gram, const Vector& min_pivots, View rows) {
  std::vector<Index> selected;
  Vector residual_diagonal = gram.diagonal();
  double first_pivot = 0;
  for (Index t = 0; t < rows.rows(); ++t) {
    Index best = 0;
    const double pivot = (residual_diagonal.array() > min_pivots.array())
                             .select(residual_diagonal, 0)
                             .maxCoeff(&best);
    if (t == 0) first_pivot = pivot;
    if (!(pivot > min_pivot_ratio * first_pivot)) break;
    rows.row(t) = gram.row(best);
    add_product(rows.middleRows(t, 1), -1, rows.block(0, best, t, 1), rows.topRows(t),
                Transposed::left);
    rows(t, best) = pivot;
    rows.row(t) /= std::sqrt(pivot);
    residual_diagonal -= rows.row(t).transpose().cwiseAbs2();
    residual_diagonal[best] = 0;
    selected.push_back(best);
  }
  return selected;
}

// Spectra of kernel matrices decay at most geometrically, so extrapolating the rate since the last
// estimate gives an optimistic prediction of the residual at max_rank.
class ConvergenceForecast {
 public:
  bool predicts_failure(Index rank, double trace, double target, Index max_rank) {
    if (rank < std::max(2 * rank_, pivots_per_round / 2)) return false;
    const double rate = std::log(trace / trace_) / to_double(rank - rank_);
    const bool has_previous = rank_ > 0;
    rank_ = rank;
    trace_ = trace;
    return has_previous && trace * std::exp(rate * to_double(max_rank - rank)) > target;
  }

 private:
  Index rank_ = 0;
  double trace_ = 1;
};

class PivotedFactorization {
 public:
  PivotedFactorization(const SymmetricMatrix& matrix, Index max_rank)
      : matrix_(matrix), diagonal_(matrix.compute_diagonal()), residual_diagonal_(diagonal_) {
    // Rows beyond the final rank are never written, so they use no physical memory.
    result_.factor.resize(std::min(max_rank, diagonal_.size()), diagonal_.size());
    clip_residuals();
  }

  Index rank() const { return std::ssize(result_.pivots); }
  Index max_rank() const { return result_.factor.rows(); }
  double trace() const { return residual_diagonal_.sum(); }
  double rounding_trace() const { return rounding_tolerance * diagonal_.sum(); }

  void run_round() {
    const std::vector<Index> candidates = sample_candidates(residual_diagonal_, random_);
    const Matrix factor_columns =
        result_.factor.topRows(rank())(Eigen::placeholders::all, candidates);
    Matrix gram(factor_columns.cols(), factor_columns.cols());
    matrix_.fill_block(candidates, gram);
    add_product(gram, -1, factor_columns, factor_columns, Transposed::left);

    Matrix candidate_rows(std::min(pivots_per_round, max_rank() - rank()), gram.cols());
    const Vector min_pivots = rounding_tolerance * diagonal_(candidates);
    const std::vector<Index> selected = select_pivots(gram, min_pivots, candidate_rows);
    if (selected.empty()) {
      residual_diagonal_(candidates).setZero();
      return;
    }
    std::vector<Index> pivots;
    pivots.reserve(selected.size());
    for (const Index index : selected) pivots.push_back(candidates[index]);
    add_rows(pivots, factor_columns(Eigen::placeholders::all, selected),
             candidate_rows.topRows(std::ssize(selected))(Eigen::placeholders::all, selected));
  }

  LowRankFactor finish(bool complete) && {
    const double full_trace = diagonal_.sum();
    result_.residual = full_trace > 0 ? trace() / full_trace : 0;
    result_.complete = complete;
    result_.factor.conservativeResize(rank(), Eigen::NoChange);
    return std::move(result_);
  }

 private:
  // New rows of F = pivot_block⁻ᵀ (A[pivots, :] − F[:, pivots]ᵀ F)
  void add_rows(const std::vector<Index>& pivots, const Matrix& factor_columns,
                const Matrix& pivot_block) {
    auto rows = result_.factor.middleRows(rank(), pivot_block.rows());
    matrix_.fill_rows(pivots, rows);
    parallel_for_chunks(rows.cols(), 384, estimate_work(rows.size(), rank() + rows.rows()) / 4,
                        [&](Index begin, Index count) {
                          auto chunk = rows.middleCols(begin, count);
                          add_product(chunk, -1, factor_columns,
                                      result_.factor.block(0, begin, rank(), count),
                                      Transposed::left);
                          solve_lower(pivot_block, chunk);
                          for (const auto& row : chunk.rowwise()) {
                            residual_diagonal_.segment(begin, count) -= row.transpose().cwiseAbs2();
                          }
                        });
    rows(Eigen::placeholders::all, result_.pivots).setZero();
    rows(Eigen::placeholders::all, pivots) = Matrix(pivot_block.triangularView<Eigen::Upper>());
    residual_diagonal_(pivots).setZero();
    result_.pivots.insert(result_.pivots.end(), pivots.begin(), pivots.end());
    clip_residuals();
  }

  void clip_residuals() {
    if (residual_diagonal_.minCoeff() < -indefinite_tolerance * diagonal_.maxCoeff())
      result_.indefinite = true;
    residual_diagonal_ = (residual_diagonal_.array() > rounding_tolerance * diagonal_.array().abs())
                             .select(residual_diagonal_, 0);
  }

  const SymmetricMatrix& matrix_;
  const Vector diagonal_;
  Vector residual_diagonal_;  // the diagonal of A − FᵀF, with rounding errors set to zero
  Random random_{0};
  LowRankFactor result_;
};

}  // namespace

LowRankFactor factor_pivoted_cholesky(const SymmetricMatrix& matrix, const PivotingLimits& limits) {
  PivotedFactorization factorization(matrix, limits.max_rank);
  ConvergenceForecast forecast;
  const double target = std::max(limits.trace_tolerance, factorization.rounding_trace());
  Progress progress(estimate_work(factorization.max_rank(), factorization.max_rank()));
  while (factorization.trace() > limits.trace_tolerance) {
    const Index rank = factorization.rank();
    if (rank == factorization.max_rank() ||
        (limits.abort_early && forecast.predicts_failure(rank, factorization.trace(), target,
                                                         factorization.max_rank()))) {
      return std::move(factorization).finish(false);
    }
    factorization.run_round();
    progress.advance(estimate_work(factorization.rank() - rank, factorization.rank() + rank));
  }
  return std::move(factorization).finish(true);
}

}  // namespace meanmap

#include "embedding/ridge.hpp"

#include <cmath>
#include <optional>

#include "embedding/mixed_solve.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "linalg/woodbury.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// Below this size, a low-rank attempt costs too large a fraction of the dense factorization.
constexpr Index min_low_rank_size = 700;
// Below this many rows per right-hand side, the iterations cost more than float32 saves.
constexpr Index min_mixed_size = 1000;
// With E = K − FᵀF, a solve through F has a relative error of at most ‖E‖/ρ, and each step of
// iterative refinement multiplies the error by that factor. A factor below 1 also proves K + ρI
// positive definite.
constexpr double max_contraction = 1e-2;
constexpr double solve_accuracy = 1e-10;
constexpr double smoother_accuracy = 5e-7;

// ‖K − FᵀF‖ in the Frobenius norm, from the upper triangle.
double compute_approximation_error(const GramMatrix& gram, const Matrix& factor) {
  constexpr Index tile_size = 240;
  const Index n = gram.size();
  double total = 0;
  parallel_fold(
      ceil_div(n, tile_size), estimate_work(n, n, factor.rows()),
      [&](Index task) {
        const Index row = task * tile_size;
        const Index rows = std::min(tile_size, n - row);
        WorkMatrix workspace(rows, tile_size);
        double squared_error = 0;
        for (Index column = row; column < n; column += tile_size) {
          auto tile = workspace.leftCols(std::min(tile_size, n - column));
          gram.fill_tile(row, column, tile);
          add_product(tile, -1, factor.middleCols(row, rows),
                      factor.middleCols(column, tile.cols()), Transposed::left);
          squared_error += (column == row ? 1 : 2) * tile.squaredNorm();
          check_interrupt();
        }
        return squared_error;
      },
      [&](Index, double squared_error) { total += squared_error; });
  return std::sqrt(total);
}

struct Approximation {
  Matrix factor;       // F
  Matrix inner;        // the Cholesky factor of FFᵀ + ρI
  double contraction;  // ‖K − FᵀF‖ / ρ
};

// Pivots until the residual trace is `relative_trace` times the ridge. Returns nullopt if a dense
// factorization would be faster.
std::optional<Approximation> try_low_rank(const GramMatrix& gram, double ridge,
                                          double relative_trace, Index max_rank) {
  if (gram.size() < min_low_rank_size) return std::nullopt;
  LowRankFactor low_rank = factor_pivoted_cholesky(gram, {max_rank, relative_trace * ridge, true});
  if (!low_rank.complete || low_rank.indefinite) return std::nullopt;
  const double contraction = compute_approximation_error(gram, low_rank.factor) / ridge;
  if (!(contraction <= max_contraction)) return std::nullopt;
  Matrix inner = factor_inner_gram(compute_inner_gram(low_rank.factor), ridge);
  return Approximation{std::move(low_rank.factor), std::move(inner), contraction};
}

void factor_dense(const GramMatrix& gram, double ridge, View u) {
  const Index n = gram.size();
  parallel_for_chunks(n, 32, estimate_work(n, n), [&](Index row, Index count) {
    // The factorization reads a band below the diagonal, which must be initialized.
    const Index band_width = std::min<Index>(row, 64);
    u.block(row, row - band_width, count, band_width).setZero();
    gram.fill_tile(row, row, u.block(row, row, count, n - row));
  });
  u.diagonal().array() += ridge;
  factor_cholesky(u);
}

void scale_columns(View matrix, const Vector& scale) {
  parallel_for_chunks(matrix.rows(), 64, to_double(matrix.size()), [&](Index row, Index count) {
    matrix.middleRows(row, count).array().rowwise() *= scale.transpose().array();
  });
}

// The error is at most ‖E‖/ρ times the largest scale. Returns false unless that is small relative
// to the norm of the result.
bool try_low_rank_smoother(const GramMatrix& gram, double ridge, const Vector& scale, View out) {
  const auto low_rank = try_low_rank(gram, ridge, 1e-7, gram.size() / 4);
  if (!low_rank) return false;
  const Matrix h = WoodburySolver{low_rank->factor, low_rank->inner, ridge}.whiten_factor();
  const Matrix scaled = h * scale.asDiagonal();
  const double norm =
      std::sqrt(matmul(matmul(h, h, Transposed::right), scaled).cwiseProduct(scaled).sum());
  if (low_rank->contraction * scale.cwiseAbs().maxCoeff() > smoother_accuracy * norm) return false;
  parallel_for_chunks(out.rows(), 240, estimate_work(out.size(), h.rows()),
                      [&](Index row, Index count) {
                        out.middleRows(row, count).setZero();
                        add_product(out.middleRows(row, count), 1, h.middleCols(row, count), scaled,
                                    Transposed::left);
                      });
  return true;
}

}  // namespace

Matrix solve_ridge(const GramMatrix& gram, double ridge, Matrix b) {
  const Index n = gram.size();
  // Refinement costs as much as a dense solve per right-hand side, so it is used only for a few.
  std::optional<Approximation> low_rank;
  Progress progress(1);
  if (b.cols() <= n / 16) low_rank = try_low_rank(gram, ridge, 1e-4, n / 6);
  if (!low_rank) {
    std::optional<Matrix> x;
    if (n >= min_mixed_size * b.cols()) {
      progress.run_step(1, [&] { x = solve_mixed_precision(gram, ridge, b, solve_accuracy); });
    }
    if (x) return *x;
    WorkMatrix u(n, n);
    progress.run_step(1, [&] { factor_dense(gram, ridge, u); });
    solve_cholesky(u, b);
    return b;
  }
  const WoodburySolver woodbury{low_rank->factor, low_rank->inner, ridge};
  Matrix x = woodbury.solve({}, b);
  for (int solve_count = 1; std::pow(low_rank->contraction, solve_count) > solve_accuracy;
       ++solve_count) {
    x += woodbury.solve({}, b - gram.multiply_by(x) - ridge * x);
  }
  return x;
}

void compute_ridge_smoother(const GramMatrix& gram, double ridge, const Vector& scale, View out) {
  Progress progress(3);
  if (try_low_rank_smoother(gram, ridge, scale, out)) return;
  const Index n = gram.size();
  WorkMatrix u(n, n);
  progress.run_step(1, [&] { factor_dense(gram, ridge, u); });
  progress.run_step(2, [&] { invert_cholesky(u, out); });
  // The result is I − ρ(K + ρI)⁻¹. Diagonal entries that suffer cancellation are recomputed from
  // the product with K.
  Matrix row(1, n);
  for (Index i = 0; i < n; ++i) {
    double entry = 1 - ridge * out(i, i);
    if (entry < 1e-5) {
      gram.fill_tile(i, 0, row);
      entry = row.row(0).dot(out.row(i));
      check_interrupt();
    }
    out(i, i) = entry / -ridge;
  }
  scale_columns(out, -ridge * scale);
}

}  // namespace meanmap

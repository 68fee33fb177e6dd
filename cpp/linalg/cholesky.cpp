#include "linalg/cholesky.hpp"

#include <cmath>

#include "linalg/lanes.hpp"
#include "linalg/product.hpp"
#include "linalg/small_product.hpp"
#include "linalg/strips.hpp"
#include "linalg/transpose.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// Triangles up to these sizes are processed row by row, and larger ones by matrix products.
constexpr Index max_unblocked_factor_size = 160;
constexpr Index max_unblocked_solve_size = 32;
// The number of rows from which all earlier rows are eliminated in one product, before they are
// solved individually.
constexpr Index elimination_rows = 4;
// The number of rows per step of the factorization, and of right-hand sides per task.
constexpr Index panel_rows = 240;
constexpr Index task_columns = 192;

// target.row(i) ← target.row(i) − Σₖ weights[i + k · weight_stride] · rows.row(k)
void eliminate_rows(View target, const double* weights, Index weight_stride,
                    const ConstView& rows) {
  if (target.cols() >= packet_size<double>) {
    SmallProduct{weights, 1, weight_stride, rows.data(), rows.outerStride(), rows.rows(), -1, true}
        .write_to(target.data(), target.outerStride(), target.rows(), target.cols());
    return;
  }
  for (Index i = 0; i < target.rows(); ++i) {
    for (Index j = 0; j < target.cols(); ++j) {
      double total = 0;
      for (Index k = 0; k < rows.rows(); ++k) total += weights[i + k * weight_stride] * rows(k, j);
      target(i, j) -= total;
    }
  }
}

Index compute_split(Index size) { return round_up(size / 2, 8); }

void forward_substitute_block(const ConstView& u, View b) {
  const Index n = u.rows();
  if (n <= max_unblocked_solve_size) {
    for (Index top = 0; top < n; top += elimination_rows) {
      const Index count = std::min(elimination_rows, n - top);
      eliminate_rows(b.middleRows(top, count), u.data() + top, u.outerStride(), b.topRows(top));
      for (Index i = top; i < top + count; ++i) {
        eliminate_rows(b.middleRows(i, 1), &u.coeffRef(top, i), u.outerStride(),
                       b.middleRows(top, i - top));
        b.row(i) *= 1 / u(i, i);
      }
    }
    return;
  }
  const Index top = compute_split(n);
  const Index remaining = n - top;
  forward_substitute_block(u.topLeftCorner(top, top), b.topRows(top));
  add_product(b.bottomRows(remaining), -1, u.topRightCorner(top, remaining), b.topRows(top),
              Transposed::left);
  forward_substitute_block(u.bottomRightCorner(remaining, remaining), b.bottomRows(remaining));
}

void back_substitute_block(const ConstView& u, View b) {
  const Index n = u.rows();
  if (n <= max_unblocked_solve_size) {
    for (Index i = n - 1; i >= 0; --i) {
      eliminate_rows(b.middleRows(i, 1), &u.coeffRef(i, i) + 1, 1, b.bottomRows(n - 1 - i));
      b.row(i) *= 1 / u(i, i);
    }
    return;
  }
  const Index top = compute_split(n);
  const Index remaining = n - top;
  back_substitute_block(u.bottomRightCorner(remaining, remaining), b.bottomRows(remaining));
  add_product(b.topRows(top), -1, u.topRightCorner(top, remaining), b.bottomRows(remaining));
  back_substitute_block(u.topLeftCorner(top, top), b.topRows(top));
}

// Right-hand sides are independent, so each task solves for a range of columns.
void solve_by_columns(void (*solve)(const ConstView&, View), const ConstView& u, View b) {
  const Index width = std::clamp<Index>(round_up(b.cols() / 4, 32), 32, task_columns);
  parallel_for_chunks(b.cols(), width, estimate_work(u.size(), b.cols()) / 8,
                      [&](Index begin, Index count) { solve(u, b.middleCols(begin, count)); });
}

// Overwrites the first rows of a Schur complement with those of U. The number of columns right of
// their diagonal block must be a multiple of the packet size. The compiler unrolls the loops if
// `rows` is a constant.
[[gnu::always_inline]] inline void factor_strip(View a, Index rows) {
  using Value = Lanes<double, 1>;
  // Negated, with reciprocals on its diagonal. GCC cannot prove that the loops initialize it.
  double diagonal_block[strip_height][strip_height] = {};
#pragma GCC unroll 8
  for (Index i = 0; i < rows; ++i) {
#pragma GCC unroll 8
    for (Index j = i; j < rows; ++j) {
      double entry = a(i, j);
#pragma GCC unroll 8
      for (Index k = 0; k < i; ++k) entry -= diagonal_block[k][i] * diagonal_block[k][j];
      if (j == i) {
        if (!(entry > 0)) throw NotPositiveDefinite();
        a(i, i) = std::sqrt(entry);
        diagonal_block[i][i] = 1 / a(i, i);
      } else {
        diagonal_block[i][j] = -(a(i, j) = entry * diagonal_block[i][i]);
      }
    }
  }
  for (Index j = rows; j < a.cols(); j += Value::size) {
    Value factored[strip_height];
#pragma GCC unroll 8
    for (Index i = 0; i < rows; ++i) {
      Value entry = Value::load(&a(i, j));
#pragma GCC unroll 8
      for (Index k = 0; k < i; ++k) entry = madd(Value(diagonal_block[k][i]), factored[k], entry);
      (factored[i] = entry * diagonal_block[i][i]).store(&a(i, j));
    }
  }
}

void factor_unblocked(View a) {
  const Index n = a.rows();
  const Index first = (n - 1) % strip_height + 1;
  factor_strip(a, first);
  for (Index top = first; top < n; top += strip_height) {
    auto strip = a.block(top, top, strip_height, n - top);
    // The product reads the full diagonal block, so its lower triangle must be initialized.
    strip.leftCols<strip_height>()
        .topRows<strip_height>()
        .triangularView<Eigen::StrictlyLower>()
        .setZero();
    eliminate_rows(strip, &a(0, top), a.outerStride(), a.topRightCorner(top, n - top));
    factor_strip(strip, strip_height);
  }
}

void solve_vector(void (*solve)(const ConstView&, double*), const ConstView& u, View b) {
  Vector x = b.col(0);
  solve(u, x.data());
  b.col(0) = x;
}

}  // namespace

void factor_cholesky(View a) {
  const Index n = a.rows();
  if (n <= max_unblocked_factor_size) {
    factor_unblocked(a);
    return;
  }
  const Index step = n > 3 * panel_rows ? panel_rows : 96;
  Progress progress(estimate_work(n, n, n));
  for (Index k = 0; k < n; k += step) {
    const Index rows = std::min(step, n - k);
    const Index remaining = n - k - rows;
    auto pivot = a.block(k, k, rows, rows);
    auto panel = a.block(k, k + rows, rows, remaining);
    factor_cholesky(pivot);
    solve_lower(pivot, panel);
    add_product(a.bottomRightCorner(remaining, remaining), -1, panel, panel, Transposed::left,
                Part::upper);
    progress.advance(estimate_work(n - k, n - k, n - k) -
                     estimate_work(remaining, remaining, remaining));
  }
}

void solve_lower(ConstView u, View b) {
  b.cols() == 1 ? solve_vector(forward_substitute<ConstView, double>, u, b)
                : solve_by_columns(forward_substitute_block, u, b);
}

void solve_upper(ConstView u, View b) {
  b.cols() == 1 ? solve_vector(back_substitute<ConstView, double>, u, b)
                : solve_by_columns(back_substitute_block, u, b);
}

void solve_cholesky(ConstView u, View b) {
  solve_lower(u, b);
  solve_upper(u, b);
}

// From row j down, column j of A⁻¹ depends only on the triangle of U that starts at (j, j).
void invert_cholesky(ConstView u, View inverse) {
  const Index n = u.rows();
  const Index width = std::clamp<Index>(round_up(n / 12, 32), 32, task_columns);
  Progress progress(estimate_work(n, n, n) / 3);
  parallel_for_chunks(n, width, estimate_work(n, n, n) / 8, [&](Index begin, Index count) {
    const Index remaining = n - begin;
    WorkMatrix columns(remaining, count);
    columns.setIdentity();
    forward_substitute_block(u.bottomRightCorner(remaining, remaining), columns);
    back_substitute_block(u.bottomRightCorner(remaining, remaining), columns);
    copy_transposed(columns, inverse.block(begin, begin, count, remaining));
    progress.advance(estimate_work(remaining, remaining, count));
  });
  mirror_upper_triangle(inverse);
}

}  // namespace meanmap

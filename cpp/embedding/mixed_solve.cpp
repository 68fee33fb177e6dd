// The float32 factor is that of K + (ρ − δ)I, where δ bounds its rounding errors. If it exists,
// K + ρI is positive definite. It preconditions conjugate gradients, which take three to eight
// iterations.
#include "embedding/mixed_solve.hpp"

#include <cmath>

#include "linalg/cholesky.hpp"
#include "linalg/product.hpp"
#include "linalg/strips.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// δ as a fraction of the trace.
constexpr double relative_shift = 2.5e-9;
constexpr Index max_iterations = 25;
constexpr Index panel_rows = 192;
// The first pivots eliminate the large eigenvalues. In a full-size panel, the inverse of the
// diagonal block would amplify the rounding errors of the large entries and add several iterations.
constexpr Index first_panel_rows = 32;
constexpr Index task_rows = 96;

// Calls visit(top, strip) for the strips of rows [begin, end) of K. Each strip starts at the
// diagonal entry (top, top).
template <class Visit>
void for_each_upper_strip(const GramMatrix& gram, Index begin, Index end, const Visit& visit) {
  const Index n = gram.size();
  WorkMatrix workspace(strip_height, n - begin);
  for (Index top = begin; top < end; top += strip_height) {
    const Index count = std::min(strip_height, end - top);
    visit(top, gram.get_tile_view(top, top, workspace.topLeftCorner(count, n - top)));
  }
}

// (K + ρI) x, from the upper triangle of K.
Vector multiply_shifted(const GramMatrix& gram, double ridge, const Vector& x) {
  const Index n = gram.size();
  Vector total = ridge * x;
  const auto multiply_rows = [&](Index task) {
    Vector y = Vector::Zero(n);
    const auto add = [&](Index top, const ConstView& strip) {
      const Index end = top + strip.rows();
      const auto diagonal_block = strip.leftCols(strip.rows());
      for (Index i = top; i < end; ++i) {
        for (Index j = top; j < end; ++j)
          y[i] += diagonal_block(std::min(i, j) - top, std::max(i, j) - top) * x[j];
      }
      const RowBlock<double> right(strip.rightCols(n - end));
      right.add_matvec(1, x.data() + end, y.data() + top);
      right.add_transposed_matvec(1, x.data() + top, y.data() + end);
    };
    for_each_upper_strip(gram, task * task_rows, std::min(n, (task + 1) * task_rows), add);
    return y;
  };
  parallel_fold(ceil_div(n, task_rows), estimate_work(n, n), multiply_rows,
                [&](Index, const Vector& y) { total += y; });
  return total;
}

// Each diagonal block is factored and inverted in float64, so only matrix products run in float32.
// Returns false if a block is not positive definite.
bool factor_float32(FloatView a) {
  const Index n = a.rows();
  WorkMatrixOf<float> solved(panel_rows, n);
  Progress progress(estimate_work(n, n, n));
  for (Index k = 0, rows = 0; k < n; k += rows) {
    rows = std::min(k == 0 ? first_panel_rows : panel_rows, n - k);
    const Index remaining = n - k - rows;
    Matrix pivot = Matrix::Zero(rows, rows);
    for (Index i = 0; i < rows; ++i)
      pivot.row(i).tail(rows - i) = a.row(k + i).segment(k + i, rows - i).cast<double>();
    try {
      factor_cholesky(pivot);
    } catch (const NotPositiveDefinite&) {
      return false;
    }
    a.block(k, k, rows, rows) = pivot.cast<float>();
    Matrix inverse = Matrix::Identity(rows, rows);
    solve_upper(pivot, inverse);
    const MatrixOf<float> negated = -inverse.cast<float>();
    auto panel = a.block(k, k + rows, rows, remaining);
    parallel_for_chunks(remaining, 2 * panel_rows, estimate_work(rows, rows, remaining) / 16,
                        [&](Index begin, Index count) {
                          auto part = solved.block(0, begin, rows, count);
                          part.setZero();
                          // The inverse is triangular, so its first columns need only its first
                          // rows.
                          for (Index top = 0; top < rows; top += panel_rows / 2) {
                            const Index depth = std::min(rows, top + panel_rows / 2);
                            subtract_product(part.middleRows(top, depth - top),
                                             negated.block(0, top, depth, depth - top),
                                             panel.block(0, begin, depth, count), Part::full);
                          }
                          panel.middleCols(begin, count) = part;
                        });
    subtract_product(a.bottomRightCorner(remaining, remaining), panel, panel, Part::upper);
    progress.advance(estimate_work(n - k, n - k, n - k) -
                     estimate_work(remaining, remaining, remaining));
  }
  return true;
}

Vector apply_preconditioner(const WorkMatrixOf<float>& u, const Vector& residual) {
  const double max_magnitude = residual.cwiseAbs().maxCoeff();
  Eigen::VectorXf x = (residual / max_magnitude).cast<float>();
  // These solves are memory-bound, so the off-diagonal blocks are processed in parallel.
  constexpr Index block_size = 2 * panel_rows;
  const Index n = x.size();
  for (Index top = 0; top < n; top += block_size) {
    const Index rows = std::min(block_size, n - top);
    const Index end = top + rows;
    forward_substitute(u.block(top, top, rows, rows), &x[top]);
    parallel_for_chunks(n - end, round_up(std::max((n - end) / 4, block_size), 16),
                        estimate_work(rows, n - end), [&](Index begin, Index count) {
                          RowBlock<float>(u.block(top, end + begin, rows, count))
                              .add_transposed_matvec(-1, &x[top], &x[end + begin]);
                        });
  }
  for (Index top = (n - 1) / block_size * block_size; top >= 0; top -= block_size) {
    const Index rows = std::min(block_size, n - top);
    const Index remaining = n - top - rows;
    parallel_for_chunks(remaining > 0 ? rows : 0, block_size / 4, estimate_work(rows, remaining),
                        [&](Index begin, Index count) {
                          RowBlock<float>(u.block(top + begin, n - remaining, count, remaining))
                              .add_matvec(-1, &x[n - remaining], &x[top + begin]);
                        });
    back_substitute(u.block(top, top, rows, rows), &x[top]);
  }
  return max_magnitude * x.cast<double>();
}

}  // namespace

std::optional<Matrix> solve_mixed_precision(const GramMatrix& gram, double ridge, const Matrix& b,
                                            double accuracy) {
  const Index n = gram.size();
  const double trace = gram.compute_diagonal().cwiseAbs().sum();
  if (!(ridge >= 2 * relative_shift * trace)) return std::nullopt;
  const double scale = trace / to_double(n) + ridge;
  WorkMatrixOf<float> u(n, n);
  parallel_for_chunks(n, task_rows, estimate_work(n, n), [&](Index begin, Index count) {
    for_each_upper_strip(gram, begin, begin + count, [&](Index top, const ConstView& strip) {
      // The factorization reads a band below the diagonal, which must be initialized.
      const Index band_width = std::min<Index>(top, 64);
      u.block(top, top - band_width, strip.rows(), band_width).setZero();
      u.block(top, top, strip.rows(), n - top) = (strip * (1 / scale)).cast<float>();
      for (Index i = 0; i < strip.rows(); ++i)
        u(top + i, top + i) =
            static_cast<float>((strip(i, i) + ridge - relative_shift * trace) / scale);
    });
  });
  if (!factor_float32(u)) return std::nullopt;

  Matrix solutions(n, b.cols());
  for (Index column = 0; column < b.cols(); ++column) {
    Vector residual = b.col(column);
    Vector x = Vector::Zero(n);
    Vector direction = x;
    Vector matrix_direction = x;
    double curvature = 1;
    double previous_norm = 1;
    for (Index iteration = 0; !residual.isZero(0); ++iteration) {
      const Vector z = apply_preconditioner(u, residual) / scale;
      // The preconditioner approximates the inverse, so z approximates the remaining error. Adding
      // z reduces that error by `contraction`, which is estimated from the shift and from the
      // previous iteration.
      const double contraction =
          std::max(2 * relative_shift * trace / ridge, 4 * z.norm() / previous_norm);
      previous_norm = z.norm();
      if (std::min(contraction, 1.0) * previous_norm < accuracy * x.norm()) {
        x += z;
        break;
      }
      direction = z - z.dot(matrix_direction) / curvature * direction;
      matrix_direction = multiply_shifted(gram, ridge, direction);
      curvature = direction.dot(matrix_direction);
      if (iteration == max_iterations || !(curvature > 0 && std::isfinite(curvature)))
        return std::nullopt;
      const double step_length = direction.dot(residual) / curvature;
      x += step_length * direction;
      residual -= step_length * matrix_direction;
      check_interrupt();
    }
    solutions.col(column) = x;
  }
  return solutions;
}

}  // namespace meanmap

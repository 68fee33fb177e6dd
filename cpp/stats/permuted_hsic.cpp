#include "stats/permuted_hsic.hpp"

#include <array>
#include <vector>

#include "linalg/product.hpp"
#include "runtime/thread_pool.hpp"
#include "stats/feature_statistics.hpp"

namespace meanmap {
namespace {

// The rows at offsets [begin, begin + count) within every unit, ordered by unit.
std::vector<Index> list_unit_rows(Index units, Index unit_rows, Index begin, Index count) {
  std::vector<Index> rows(units * count);
  for (Index k = 0; k < std::ssize(rows); ++k) rows[k] = k / count * unit_rows + begin + k % count;
  return rows;
}

// One variable's centered Gram matrix, with zeros on its diagonal.
struct CenteredGram {
  const KernelVariable& variable;
  Vector offsets;

  void fill(std::span<const Index> a, std::span<const Index> b, View out) const {
    variable.evaluator.fill(variable.sample.select_rows(a), variable.sample.select_rows(b),
                            Part::full, out);
    const Eigen::RowVectorXd column_offsets = offsets(b);
    for (Index i = 0; i < out.rows(); ++i) {
      out.row(i).array() -= column_offsets.array() + offsets[a[i]];
      if (a[0] == b[0]) out(i, i) = 0;
    }
  }
};

// Entry (u B + v, u′ B + v′) is Σ K̃(i of u, j of v) L̃(i of u′, j of v′) over the offsets i and j.
// For a tile of offsets that is one matrix product, whose depth is the tile's pairs.
Matrix compute_pair_products(const std::array<CenteredGram, 2>& grams, Index units,
                             Index unit_rows) {
  const Index tile_size = std::max<Index>(1, 288 / units);
  const Index tile_count = ceil_div(unit_rows, tile_size);
  Matrix total = Matrix::Zero(units * units, units * units);
  Progress progress(estimate_work(tile_count, tile_count + 1) / 2);
  const auto sum_row = [&](Index task) {
    Matrix sums = Matrix::Zero(total.rows(), total.cols());
    const Index height = std::min(tile_size, unit_rows - task * tile_size);
    const std::vector<Index> a = list_unit_rows(units, unit_rows, task * tile_size, height);
    WorkMatrix tile(units * height, units * tile_size);
    WorkMatrix by_pair(2 * total.rows(), height * tile_size);
    for (Index column = task; column < tile_count; ++column) {
      const Index width = std::min(tile_size, unit_rows - column * tile_size);
      const std::vector<Index> b = list_unit_rows(units, unit_rows, column * tile_size, width);
      for (const Index variable : {0, 1}) {
        grams[variable].fill(a, b, tile.leftCols(units * width));
        for (Index row = 0; row < tile.rows(); ++row) {
          for (Index v = 0; v < units; ++v) {
            by_pair.row(variable * total.rows() + row / height * units + v)
                .segment(row % height * width, width) = tile.row(row).segment(v * width, width);
          }
        }
      }
      const auto filled = by_pair.leftCols(height * width);
      add_product(sums, column == task ? 1 : 2, filled.topRows(total.rows()),
                  filled.bottomRows(total.rows()), Transposed::right);
      progress.advance();
    }
    return sums;
  };
  parallel_fold(tile_count, estimate_work(total.size(), unit_rows, unit_rows) / 8, sum_row,
                [&](Index, const Matrix& sums) { total += sums; });
  return total;
}

// Entry (u, u′) is the sum over the pairs of a fixed row with a row of x's unit u and y's unit u′.
// The second result is the sum over the pairs of fixed rows.
std::pair<Matrix, double> compute_fixed_products(const std::array<CenteredGram, 2>& grams,
                                                 Index units, Index unit_rows) {
  const Index permuted_row_count = units * unit_rows;
  const std::vector<Index> fixed_rows =
      list_unit_rows(1, 0, permuted_row_count, grams[0].offsets.size() - permuted_row_count);
  Matrix total = Matrix::Zero(units, units);
  if (fixed_rows.empty()) return {total, 0};
  const auto compute_grams = [&](const std::vector<Index>& rows) {
    std::array<Matrix, 2> blocks;
    for (const Index variable : {0, 1}) {
      blocks[variable].resize(std::ssize(rows), std::ssize(fixed_rows));
      grams[variable].fill(rows, fixed_rows, blocks[variable]);
    }
    return blocks;
  };
  const Index tile_size = std::max<Index>(1, 480 / units);
  for (Index begin = 0; begin < unit_rows; begin += tile_size) {
    const auto [k, l] = compute_grams(
        list_unit_rows(units, unit_rows, begin, std::min(tile_size, unit_rows - begin)));
    using MatrixMap = Eigen::Map<const Matrix>;
    add_product(total, 2, MatrixMap(k.data(), units, k.size() / units),
                MatrixMap(l.data(), units, l.size() / units), Transposed::right);
    check_interrupt();
  }
  const auto [k, l] = compute_grams(fixed_rows);
  return {total, k.cwiseProduct(l).sum()};
}

}  // namespace

PermutationStatistics compute_permuted_hsics(const KernelVariable& x, const KernelVariable& y,
                                             Index unit_rows, UnitIndicesView orders, bool blocks) {
  const Index units = orders.cols();
  const double n = to_double(x.sample.rows());
  Progress progress(4);
  Centering centering;
  progress.run_step(1, [&] { centering = compute_centering(x, y); });
  const std::array grams{CenteredGram{x, centering.offsets.row(0)},
                         CenteredGram{y, centering.offsets.row(1)}};
  Matrix products;
  progress.run_step(3, [&] { products = compute_pair_products(grams, units, unit_rows); });
  const auto [fixed_cross_sums, fixed_sum] = compute_fixed_products(grams, units, unit_rows);
  for (Index u = 0; u < units; ++u) {
    for (Index v = 0; v < units; ++v) {
      products(u * (units + 1), v * (units + 1)) += fixed_cross_sums(u, v);
      if (!blocks || std::abs(u - v) != 1) continue;
      products.row(u * units + v).setZero();
      products.col(u * units + v).setZero();
    }
  }

  Matrix values = Matrix::Constant(1, orders.rows(), fixed_sum);
  parallel_for_chunks(orders.rows(), 256, estimate_work(2, orders.size(), units),
                      [&](Index begin, Index count) {
                        for (Index u = 0; u < units; ++u) {
                          for (Index v = 0; v < units; ++v) {
                            const double* row = &products(u * units + v, 0);
                            for (Index r = begin; r < begin + count; ++r)
                              values(0, r) += row[orders(r, u) * units + orders(r, v)];
                          }
                        }
                      });
  return {values / (n * (n - 3)), Vector::Constant(1, tie_tolerance * centering.magnitude)};
}

PermutationStatistics compute_landmark_hsics(const KernelVariable& x, const Sample& x_landmarks,
                                             const KernelVariable& y, const Sample& y_landmarks,
                                             Index unit_rows, UnitIndicesView orders) {
  const Index units = orders.cols();
  const Index width = x_landmarks.rows();
  const Index tile_size = std::max<Index>(1, 480 / units);
  const Index chunk_rows = 32 * tile_size;
  const std::array variables{&x, &y};
  const std::array landmarks{&x_landmarks, &y_landmarks};

  // Each variable has one row per offset: its units' kernel values minus those of the first
  // landmark, followed by a 1.
  Matrix moments = Matrix::Zero(units * width + 1, units * width + 1);
  std::array<Matrix, 2> origins{Matrix(1, width), Matrix(1, width)};
  for (const Index variable : {0, 1})
    variables[variable]->evaluator.fill(landmarks[variable]->slice(0, 1), *landmarks[variable],
                                        Part::full, origins[variable]);
  Progress progress(to_double(unit_rows));
  const auto sum_chunk = [&](Index task) {
    const Index count = std::min(chunk_rows, unit_rows - task * chunk_rows);
    std::array<Matrix, 2> values;
    for (const Index variable : {0, 1}) {
      values[variable].setOnes(count, moments.cols());
      for (Index u = 0; u < units; ++u) {
        for (Index begin = 0; begin < count; begin += 480) {
          auto out =
              values[variable].block(begin, u * width, std::min<Index>(480, count - begin), width);
          variables[variable]->evaluator.fill(
              variables[variable]->sample.slice(u * unit_rows + task * chunk_rows + begin,
                                                out.rows()),
              *landmarks[variable], Part::full, out);
          out.rowwise() -= origins[variable].row(0);
        }
      }
    }
    progress.advance(to_double(count));
    return matmul(values[0], values[1], Transposed::left);
  };
  parallel_fold(ceil_div(unit_rows, chunk_rows), estimate_work(unit_rows, moments.size()),
                sum_chunk, [&](Index, const Matrix& sums) { moments += sums; });

  const Matrix left = compute_landmark_whiteners(x.evaluator, x_landmarks)[0];
  const Matrix right = compute_landmark_whiteners(y.evaluator, y_landmarks)[0];
  const double n = estimate_work(units, unit_rows);
  Vector x_mean = Vector::Zero(width);
  Eigen::RowVectorXd y_mean = Eigen::RowVectorXd::Zero(width);
  for (Index u = 0; u < units; ++u) {
    x_mean += moments.col(units * width).segment(u * width, width) / n;
    y_mean += moments.row(units * width).segment(u * width, width) / n;
  }
  Matrix covariances(units * units, left.cols() * right.cols());
  for (Index pair = 0; pair < covariances.rows(); ++pair) {
    const Matrix centered =
        (moments.block(pair / units * width, pair % units * width, width, width) -
         to_double(unit_rows) * x_mean * y_mean) /
        n;
    covariances.row(pair) =
        matmul(left, matmul(centered, right), Transposed::left).reshaped().transpose();
  }
  Matrix values(1, orders.rows());
  parallel_for_chunks(orders.rows(), 64, estimate_work(orders.size(), covariances.cols()) / 4,
                      [&](Index begin, Index count) {
                        Eigen::RowVectorXd total(covariances.cols());
                        for (Index r = begin; r < begin + count; ++r) {
                          total.setZero();
                          for (Index u = 0; u < units; ++u)
                            total += covariances.row(u * units + orders(r, u));
                          values(0, r) = total.squaredNorm();
                        }
                      });
  return {values, Vector::Constant(1, 1e-9 * values.maxCoeff())};
}

}  // namespace meanmap

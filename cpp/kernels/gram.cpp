#include "kernels/gram.hpp"

#include <array>

#include "data/subsample.hpp"
#include "kernels/expansion.hpp"
#include "kernels/tiling.hpp"
#include "linalg/product.hpp"
#include "linalg/transpose.hpp"

namespace meanmap {
namespace {

// Cycles to write one entry to fresh memory.
constexpr double store_cost = 3;

// The first write to a page causes a page fault. A tile spans the pages of many rows, so threads
// would contend for the same pages. Touching them in advance parallelizes the faults.
void touch_pages(View out) {
  constexpr Index doubles_per_page = 512;
  parallel_for_chunks(out.rows(), ceil_div(1 << 20, out.cols()), to_double(out.size()),
                      [&](Index begin, Index count) {
                        for (Index i = begin; i < begin + count; ++i) {
                          for (Index j = 0; j < out.cols(); j += doubles_per_page) out(i, j) = 0;
                        }
                      });
}

Matrix compute_sums_by_tiles(const GramEvaluator& evaluator, const Sample& a, const Sample& b,
                             ConstView weights) {
  Matrix total = Matrix::Zero(a.rows(), weights.cols());
  Tiling(evaluator, a, b, Part::full)
      .fold(
          to_double(weights.cols()) / 4,
          [&](const Strip& strip) {
            Matrix sums = Matrix::Zero(strip.a.rows(), weights.cols());
            for_each_tile(evaluator, strip.a, strip.b, Part::full,
                          [&](Index row, Index column, const View& tile) {
                            add_product(sums.middleRows(row, tile.rows()), 1, tile,
                                        weights.middleRows(strip.column + column, tile.cols()));
                          });
            return sums;
          },
          [&](const Strip& strip, const Matrix& sums) {
            total.middleRows(strip.row, sums.rows()) += sums;
          });
  return total;
}

}  // namespace

void store_gram(const GramEvaluator& evaluator, const Sample& a, const Sample& b, View out) {
  evaluator.check_single_kernel();
  if (out.size() == 0) return;
  touch_pages(out);
  Tiling(evaluator, a, b, Part::full).for_each_strip(store_cost, [&](const Strip& strip) {
    evaluator.fill(strip.a, strip.b, Part::full,
                   out.block(strip.row, strip.column, strip.a.rows(), strip.b.rows()));
  });
}

void store_gram(const GramEvaluator& evaluator, const Sample& a, View out) {
  evaluator.check_single_kernel();
  touch_pages(out);
  Tiling(evaluator, a, a, Part::upper).for_each_strip(2 * store_cost, [&](const Strip& strip) {
    for_each_tile(evaluator, strip.a, strip.b, strip.part, [&](Index row, Index column, View tile) {
      row += strip.row;
      column += strip.column;
      if (strip.part == Part::upper) {
        mirror_upper_triangle(tile);
        tile.diagonal() = compute_gram_diagonal(evaluator, strip.a);
      } else {
        copy_transposed(tile, out.block(column, row, tile.cols(), tile.rows()));
      }
      out.block(row, column, tile.rows(), tile.cols()) = tile;
    });
  });
}

Matrix compute_weighted_sums(const GramEvaluator& evaluator, const Sample& a, const Sample& b,
                             ConstView weights) {
  evaluator.check_single_kernel();
  std::optional<GaussianExpansion> expansion;
  if (weights.cols() == 1)
    expansion = GaussianExpansion::make_plan(evaluator, std::array{a, b},
                                             estimate_work(a.rows(), b.rows()), 0);
  if (!expansion) return compute_sums_by_tiles(evaluator, a, b, weights);
  Matrix total =
      expansion->evaluate_at(a, expansion->sum_features({&b, 1}, Vector(weights.col(0)).data()));
  if (const auto& outside = expansion->outside_indices(1); !outside.empty()) {
    const Matrix rows = gather_rows({&b, 1}, outside);
    total += compute_sums_by_tiles(evaluator, a, Sample(rows),
                                   Matrix(weights(outside, Eigen::placeholders::all)));
  }
  if (const auto& outside = expansion->outside_indices(0); !outside.empty()) {
    const Matrix rows = gather_rows({&a, 1}, outside);
    total(outside, 0) = compute_sums_by_tiles(evaluator, Sample(rows), b, weights).col(0);
  }
  return total;
}

Vector compute_gram_diagonal(const GramEvaluator& evaluator, const Sample& a) {
  evaluator.check_single_kernel();
  Vector diagonal(a.rows());
  evaluator.fill_diagonal(a, diagonal.data());
  return diagonal;
}

}  // namespace meanmap

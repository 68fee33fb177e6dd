// HSIC is invariant to adding a constant to a kernel. Below, K and L denote the Gram matrices minus
// one of their own entries. That avoids cancellation for a nearly constant kernel, and makes the
// result exactly zero for a constant variable.
#include "stats/hsic.hpp"

#include <cmath>

#include "kernels/gram.hpp"
#include "kernels/tiling.hpp"

namespace meanmap {
namespace {

struct ShiftedKernel {
  explicit ShiftedKernel(const KernelVariable& variable)
      : evaluator(variable.evaluator), sample(variable.sample) {
    Matrix entry(1, 1);
    evaluator.fill(sample.slice(0, 1), sample.slice(sample.rows() - 1, 1), Part::full, entry);
    shift = entry(0, 0);
  }

  void shift_tile(View tile, Part part) const {
    for (Index i = 0; i < tile.rows(); ++i) {
      tile.row(i).tail(tile.cols() - (part == Part::upper ? i + 1 : 0)).array() -= shift;
    }
  }

  const GramEvaluator& evaluator;
  Sample sample;
  double shift;
};

// Sums over the off-diagonal entries.
struct Moments {
  Eigen::Vector3d products = Eigen::Vector3d::Zero();  // Σ KL, Σ K², Σ L² over i < j
  Matrix row_sums;                                     // of K and of L
  double total_product = 0;                            // the sum of K times the sum of L
};

Moments compute_moments(const ShiftedKernel& x, const ShiftedKernel& y) {
  Moments moments{.row_sums = Matrix::Zero(2, x.sample.rows())};
  const auto sum_strip = [&](const Strip& strip) {
    const Index height = strip.a.rows();
    Moments partial{.row_sums = Matrix::Zero(2, height + strip.b.rows())};
    WorkMatrix workspace(std::min(height, x.evaluator.tile_size()), strip.b.rows());
    for_each_tile(x.evaluator, strip.a, strip.b, strip.part, [&](Index row, Index column, View k) {
      View l = workspace.topLeftCorner(k.rows(), k.cols());
      fill_tile(y.evaluator, y.sample.slice(strip.row + row, k.rows()),
                y.sample.slice(strip.column + column, k.cols()), strip.part, l);
      x.shift_tile(k, strip.part);
      y.shift_tile(l, strip.part);
      for (Index i = 0; i < k.rows(); ++i) {
        partial.products +=
            Eigen::Vector3d(k.row(i).dot(l.row(i)), k.row(i).squaredNorm(), l.row(i).squaredNorm());
        for (const Index side : {0, 1}) {
          const auto values = (side == 0 ? k : l).row(i);
          partial.row_sums(side, row + i) += sum_values(values.data(), k.cols());
          partial.row_sums.row(side).segment(height + column, k.cols()) += values;
        }
      }
    });
    return partial;
  };
  Tiling(x.evaluator, x.sample, x.sample, Part::upper)
      .fold(y.evaluator.estimate_cost(y.sample.feature_count()), sum_strip,
            [&](const Strip& strip, const Moments& partial) {
              moments.products += partial.products;
              moments.row_sums.middleCols(strip.row, strip.a.rows()) +=
                  partial.row_sums.leftCols(strip.a.rows());
              moments.row_sums.middleCols(strip.column, strip.b.rows()) +=
                  partial.row_sums.rightCols(strip.b.rows());
            });
  moments.total_product = moments.row_sums.row(0).sum() * moments.row_sums.row(1).sum();
  if (!moments.products.allFinite() || !std::isfinite(moments.total_product)) {
    throw NumericalError("the products of kernel values overflow float64; scale the data down");
  }
  return moments;
}

}  // namespace

double compute_hsic(const KernelVariable& x, const KernelVariable& y, bool biased) {
  const ShiftedKernel k(x);
  const ShiftedKernel l(y);
  const Moments moments = compute_moments(k, l);
  const double n = to_double(x.sample.rows());
  if (!biased) {  // Song et al. 2012, equation 5
    const double row_product = moments.row_sums.row(0).dot(moments.row_sums.row(1));
    return (2 * moments.products[0] + moments.total_product / ((n - 1) * (n - 2)) -
            2 * row_product / (n - 2)) /
           (n * (n - 3));
  }
  const Vector k_diagonal = compute_gram_diagonal(x.evaluator, x.sample).array() - k.shift;
  const Vector l_diagonal = compute_gram_diagonal(y.evaluator, y.sample).array() - l.shift;
  const Vector k_sums = moments.row_sums.row(0).transpose() + k_diagonal;
  const Vector l_sums = moments.row_sums.row(1).transpose() + l_diagonal;
  const double trace = 2 * moments.products[0] + k_diagonal.dot(l_diagonal) -
                       2 * k_sums.dot(l_sums) / n + k_sums.mean() * l_sums.mean();
  return std::max(0.0, trace / (n * n));
}

Centering compute_centering(const KernelVariable& x, const KernelVariable& y) {
  const ShiftedKernel k(x);
  const ShiftedKernel l(y);
  const Moments moments = compute_moments(k, l);
  const double n = to_double(x.sample.rows());
  Matrix offsets = moments.row_sums / (n - 2);
  offsets.colwise() += Eigen::Vector2d(k.shift, l.shift) / 2 -
                       moments.row_sums.rowwise().sum() / (2 * (n - 1) * (n - 2));
  // The rounding error of a kernel value is relative to its magnitude before the shift.
  const double k_rms = std::sqrt(moments.products[1] / estimate_work(n, n - 1, 0.5));
  const double l_rms = std::sqrt(moments.products[2] / estimate_work(n, n - 1, 0.5));
  return {std::move(offsets),
          (k_rms + std::abs(k.shift)) * l_rms + k_rms * (l_rms + std::abs(l.shift))};
}

}  // namespace meanmap

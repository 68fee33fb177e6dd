// Each column's kernel is interpolated at Chebyshev nodes and truncated to its leading
// eigenvectors. The error of a kernel value is about 1e-13.
#include "kernels/expansion.hpp"

#include <Eigen/Eigenvalues>
#include <array>
#include <cmath>
#include <numbers>

#include "linalg/product.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Array = Eigen::ArrayXd;

constexpr Index max_features = 6;
constexpr double max_terms = 1 << 20;
constexpr double max_stored_terms = 1 << 25;
constexpr double min_eigenvalue = 1e-14;
constexpr Index block_rows = 160;
constexpr Index task_rows = 24 * block_rows;
// The half-widths of the candidate boxes around the median of the data, in bandwidths.
constexpr std::array box_radii{1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0, 12.0, 16.0, 24.0};
// The cost of one kernel value in a tile. All costs are in multiply-adds of a matrix product.
constexpr double pair_cost = 14;

// `half_width` is half the length of the interval, in bandwidths.
Index count_nodes(double half_width) {
  return static_cast<Index>(std::ceil(8.5 * half_width + 13));
}
double estimate_term_count(double half_width) { return 5 * half_width + 8; }

GaussianExpansion::Axis make_axis(double low, double high, double weight) {
  const double center = low + (high - low) / 2;
  const double half_width = std::max(std::max(high - center, center - low) * weight, 1e-3);
  const Index count = count_nodes(half_width);
  const double angle = std::numbers::pi / to_double(2 * count);
  const auto cosine = [&](Index k) { return std::cos(to_double(k % (4 * count)) * angle); };
  const Array nodes =
      Array::NullaryExpr(count, [&](Index j) { return half_width * cosine(2 * j + 1); });
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(Eigen::MatrixXd::NullaryExpr(
      count, count,
      [&](Index i, Index j) { return std::exp(-std::pow(nodes[i] - nodes[j], 2) / 2); }));
  const Index terms = (solver.eigenvalues().array() > min_eigenvalue).count();
  const Matrix node_features = solver.eigenvalues().tail(terms).cwiseSqrt().asDiagonal() *
                               solver.eigenvectors().rightCols(terms).transpose();
  const Matrix transform = Matrix::NullaryExpr(count, count, [&](Index j, Index k) {
    return cosine(k * (2 * j + 1)) * (k > 0 ? 2 : 1) / to_double(count);
  });
  return {low, high, center, weight / half_width, matmul(node_features, transform)};
}

// The range and approximate median of each column, and the index of the smallest box that contains
// each row.
struct DataExtent {
  DataExtent(std::span<const Sample> samples, const Vector& weights)
      : median(weights.size()), box_indices(samples.size()) {
    const Index feature_count = weights.size();
    const Index step = count_pooled_rows(samples) / 255 + 1;
    for (Index k = 0; k < feature_count; ++k) {
      std::vector<double> pilot;
      for (Index i = 0; const Sample& sample : samples) {
        for (; i < sample.rows(); i += step) pilot.push_back(sample(i, k));
        i -= sample.rows();
      }
      std::ranges::nth_element(pilot, pilot.begin() + std::ssize(pilot) / 2);
      median[k] = pilot[pilot.size() / 2];
    }
    low = high = median;
    std::array<double, block_rows> column{};
    for (Index s = 0; s < std::ssize(samples); ++s) {
      box_indices[s].resize(samples[s].rows());
      for (Index top = 0; top < samples[s].rows(); top += block_rows) {
        const Index count = std::min(block_rows, samples[s].rows() - top);
        Eigen::Array<double, block_rows, 1> max_distance = decltype(max_distance)::Zero();
        for (Index k = 0; k < feature_count; ++k) {
          samples[s].slice(top, count).read_column(k, column.data());
          const Eigen::Map<const Array> x(column.data(), count);
          low[k] = std::min(low[k], x.minCoeff());
          high[k] = std::max(high[k], x.maxCoeff());
          max_distance.head(count) =
              max_distance.head(count).max((x - median[k]).abs() * weights[k]);
        }
        for (Index i = 0; i < count; ++i) {
          std::uint8_t exceeded_count = 0;
          for (const double radius : box_radii) exceeded_count += max_distance[i] > radius;
          ++counts[box_indices[s][top + i] = exceeded_count];
        }
        if (top % task_rows == 0) check_interrupt();
      }
    }
  }

  Array median, low, high;
  std::vector<std::vector<std::uint8_t>> box_indices;
  std::array<double, box_radii.size() + 1> counts{};
};

// out.row(i · b.rows() + j) = a.row(i) ∘ b.row(j), where a is the first rows of `out`.
void expand_kronecker(View out, Index rows, const ConstView& b) {
  for (Index i = rows - 1; i >= 0; --i) {
    for (Index j = b.rows() - 1; j >= 0; --j) {
      out.row(i * b.rows() + j) = out.row(i).cwiseProduct(b.row(j));
    }
  }
}

}  // namespace

std::optional<GaussianExpansion> GaussianExpansion::make_plan(const GramEvaluator& evaluator,
                                                              std::span<const Sample> samples,
                                                              double pairs, double products) {
  const Index feature_count = samples[0].feature_count();
  if (feature_count > max_features || pairs < 2e5) return std::nullopt;
  const double rows = to_double(count_pooled_rows(samples));
  const std::optional<Vector> weights = evaluator.get_gaussian_weights();
  if (!weights ||
      pair_cost * pairs < rows * (500 + std::pow(estimate_term_count(1), feature_count)))
    return std::nullopt;

  const DataExtent extent(samples, *weights);
  const auto get_box = [&](Index box_index) {
    const Array radius = box_radii[box_index] / weights->array();
    return std::pair<Array, Array>(extent.low.max(extent.median - radius),
                                   extent.high.min(extent.median + radius));
  };
  GaussianExpansion expansion;
  Index best = -1;
  double min_cost = pair_cost * pairs;
  double outside_count = rows;
  for (Index box_index = 0; box_index < std::ssize(box_radii); ++box_index) {
    outside_count -= extent.counts[box_index];
    const auto [low, high] = get_box(box_index);
    double terms = 1;
    // A row outside the box is paired with every row, as either argument of the kernel.
    const double tiled_fraction = 4 * outside_count / rows;
    double cost = pair_cost * pairs * tiled_fraction;
    for (const double half_width : Array((high - low) * weights->array() / 2)) {
      const double nodes = to_double(count_nodes(std::min(half_width, box_radii.back())));
      terms *= estimate_term_count(half_width);
      cost += 200 * std::pow(nodes, 3) + rows * nodes * (estimate_term_count(half_width) + 8);
    }
    cost += (rows + products + 30 * to_double(samples.size())) * terms;
    if (cost < min_cost && terms <= max_terms &&
        terms * to_double(samples.size()) <= max_stored_terms) {
      min_cost = cost;
      best = box_index;
      expansion.tiled_fraction_ = tiled_fraction;
    }
  }
  if (best < 0) return std::nullopt;

  const auto [low, high] = get_box(best);
  for (Index k = 0; k < feature_count; ++k) {
    expansion.axes_.push_back(make_axis(low[k], high[k], (*weights)[k]));
    expansion.max_node_count_ =
        std::max(expansion.max_node_count_, expansion.axes_[k].basis.cols());
    (2 * k < feature_count ? expansion.height_ : expansion.width_) *=
        expansion.axes_[k].basis.rows();
  }
  for (const Sample& sample : samples) {
    const auto& box_indices = extent.box_indices[expansion.outside_indices_.size()];
    auto& indices = expansion.outside_indices_.emplace_back();
    for (Index i = 0; i < sample.rows(); ++i) {
      // Rounding may put a row of the selected box on either side of its boundary.
      if (box_indices[i] >= best && !expansion.contains_row(sample, i)) indices.push_back(i);
    }
  }
  return expansion;
}

bool GaussianExpansion::contains_row(const Sample& sample, Index row) const {
  for (Index k = 0; k < std::ssize(axes_); ++k) {
    if (sample(row, k) < axes_[k].low || sample(row, k) > axes_[k].high) return false;
  }
  return true;
}

// The two factors of φ for a block of rows, with one column per row.
struct GaussianExpansion::Features {
  explicit Features(const GaussianExpansion& expansion)
      : axes(expansion.axes_),
        left_factor(expansion.height_, block_rows),
        right_factor(expansion.width_, block_rows),
        polynomials(expansion.max_node_count_, block_rows),
        terms(polynomials.rows(), block_rows) {}

  void compute(const Sample& block, const double* weights) {
    const Index count = block.rows();
    Eigen::Array<double, 1, block_rows> masked_weights = decltype(masked_weights)::Zero();
    Eigen::Array<double, 1, block_rows> x = decltype(x)::Zero();
    for (Index i = 0; i < count; ++i) masked_weights[i] = weights != nullptr ? weights[i] : 1;
    left_factor.row(0).setOnes();
    right_factor.row(0).setOnes();
    std::array<Index, 2> filled_rows{1, 1};
    for (Index k = 0; k < std::ssize(axes); ++k) {
      const Axis& axis = axes[k];
      block.read_column(k, x.data());
      masked_weights = (x >= axis.low && x <= axis.high).select(masked_weights, 0);
      auto t = polynomials.array();
      t.row(0) = 1;
      t.row(1) = (x.max(axis.low).min(axis.high) - axis.center) * axis.scale;
      for (Index n = 2; n < axis.basis.cols(); ++n)
        t.row(n) = 2 * t.row(1) * t.row(n - 1) - t.row(n - 2);
      auto axis_terms = terms.topRows(axis.basis.rows());
      set_product(axis_terms, axis.basis, polynomials.topRows(axis.basis.cols()));
      const bool is_left = 2 * k < std::ssize(axes);
      expand_kronecker(is_left ? left_factor : right_factor, filled_rows[is_left], axis_terms);
      filled_rows[is_left] *= axis_terms.rows();
    }
    right_factor.array().rowwise() *= masked_weights;
  }

  const std::vector<Axis>& axes;
  WorkMatrix left_factor, right_factor, polynomials, terms;
};

Matrix GaussianExpansion::sum_features(std::span<const Sample> samples,
                                       const double* weights) const {
  std::vector<std::pair<Index, Index>> tasks;
  for (Index s = 0; s < std::ssize(samples); ++s) {
    for (Index top = 0; top < samples[s].rows(); top += task_rows) tasks.emplace_back(s, top);
  }
  Matrix result = Matrix::Zero(std::ssize(samples), height_ * width_);
  Progress progress(to_double(tasks.size()));
  const auto sum_task = [&](Index task) {
    const auto [s, begin] = tasks[task];
    const Index end = std::min(begin + task_rows, samples[s].rows());
    Features features(*this);
    Matrix sum = Matrix::Zero(height_, width_);
    for (Index top = begin; top < end; top += block_rows) {
      const Index count = std::min(block_rows, end - top);
      features.compute(samples[s].slice(top, count), weights != nullptr ? weights + top : nullptr);
      add_product(sum, 1, features.left_factor.leftCols(count),
                  features.right_factor.leftCols(count), Transposed::right);
      check_interrupt();
    }
    progress.advance();
    return sum;
  };
  parallel_fold(std::ssize(tasks),
                estimate_work(count_pooled_rows(samples), 100 + result.cols() / 8), sum_task,
                [&](Index task, const Matrix& sum) {
                  result.row(tasks[task].first) += ConstVectorMap(sum.data(), sum.size());
                });
  return result;
}

Vector GaussianExpansion::evaluate_at(const Sample& points, const Matrix& sum) const {
  const Eigen::Map<const Matrix> sum_matrix(sum.data(), height_, width_);
  Vector out(points.rows());
  parallel_for_chunks(points.rows(), task_rows, estimate_work(points.rows(), 100 + sum.size() / 8),
                      [&](Index begin, Index size) {
                        Features features(*this);
                        WorkMatrix partial(width_, block_rows);
                        for (Index top = begin; top < begin + size; top += block_rows) {
                          const Index count = std::min(block_rows, begin + size - top);
                          features.compute(points.slice(top, count), nullptr);
                          partial.setZero();
                          add_product(partial, 1, sum_matrix, features.left_factor,
                                      Transposed::left);
                          for (Index j = 0; j < width_; ++j)
                            partial.row(j).array() *= features.right_factor.row(j).array();
                          for (Index j = 1; j < width_; ++j) partial.row(0) += partial.row(j);
                          out.segment(top, count) = partial.row(0).head(count);
                          check_interrupt();
                        }
                      });
  return out;
}

}  // namespace meanmap

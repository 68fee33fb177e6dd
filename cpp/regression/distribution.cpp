#include "regression/distribution.hpp"

#include <bit>
#include <cmath>
#include <numbers>

#include "data/subsample.hpp"
#include "linalg/product.hpp"
#include "linalg/whitening.hpp"
#include "regression/likelihood.hpp"
#include "regression/neighbors.hpp"
#include "regression/quantiles.hpp"
#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

using Eigen::placeholders::all;

constexpr Index points_per_batch = 5760;
constexpr Index points_per_task = 60;
// `compute_weights` searches for the nearest row of this many outcomes per cell.
constexpr Index outcomes_for_weights = 400;
constexpr Index no_limit = std::numeric_limits<Index>::max();

// P(Y | x) at one point.
class PointDistribution {
 public:
  PointDistribution(const ConditionalDistribution& parent, const PointParameters& parameters,
                    Index row)
      : classes_(parent.model.classes),
        cells_(parent.residuals.cells),
        parameters_(parameters),
        row_(row) {}

  Index class_count() const { return parameters_.cells.cols(); }
  Index column_count() const { return parameters_.means.cols(); }
  double get_probability(Index c) const { return parameters_.probabilities(row_, c); }
  const Cell& get_cell(Index c) const { return cells_[parameters_.cells(row_, c)]; }

  // The outcome of donor k of class c, as a nondecreasing function of its residual.
  double compute_outcome(Index c, Index k, Index column) const {
    const Cell& cell = get_cell(c);
    if (classes_.is_fixed(c, column) > 0) return cell.values(k, column);
    double value =
        parameters_.means(row_, column) + parameters_.scales(row_, column) * cell.values(k, column);
    const double low = parameters_.gaps(row_, 2 * column);
    const double high = parameters_.gaps(row_, 2 * column + 1);
    if (value > low && value < high) value = value - low < high - value ? low : high;
    return classes_.supports[column].project(value);
  }

  void write_outcome(Index c, Index k, double* out) const {
    for (Index column = 0; column < column_count(); ++column)
      out[column] = compute_outcome(c, k, column);
  }

  // Calls action(class, donor, weight) for each outcome.
  template <class Action>
  void for_each_outcome(Index max_per_cell, const Action& action) const {
    for (Index c = 0; c < class_count(); ++c) {
      const Cell& cell = get_cell(c);
      const bool is_subsampled = cell.size() > max_per_cell;
      for (Index k = 0; k < std::min(cell.size(), max_per_cell); ++k) {
        if (is_subsampled) {
          action(c, cell.find_donor((to_double(k) + 0.5) / to_double(max_per_cell)),
                 get_probability(c) / to_double(max_per_cell));
        } else {
          action(c, k, get_probability(c) * cell.get_weight(k));
        }
      }
    }
  }

  Index count_outcomes(Index max_per_cell) const {
    Index count = 0;
    for (Index c = 0; c < class_count(); ++c) count += std::min(get_cell(c).size(), max_per_cell);
    return count;
  }

  // Writes all outcomes into `draws` from row `first` on.
  void write_outcomes(Index max_per_cell, WeightedDraws& draws, Index first) const {
    for_each_outcome(max_per_cell, [&](Index c, Index k, double weight) {
      write_outcome(c, k, draws.values.row(first).data());
      draws.weights[first] = weight;
      draws.donors[first++] = get_cell(c).donors[k];
    });
  }

  // Writes the outcome at a level in [0, 1) of the cumulative weight into row `index` of `draws`.
  void write_draw(double level, WeightedDraws& draws, Index index) const {
    Index c = 0;
    for (; c + 1 < class_count() && level >= get_probability(c); ++c) level -= get_probability(c);
    const Index k = get_cell(c).find_donor(level / get_probability(c));
    write_outcome(c, k, draws.values.row(index).data());
    draws.donors[index] = get_cell(c).donors[k];
  }

 private:
  const TargetClasses& classes_;
  const std::vector<Cell>& cells_;
  const PointParameters& parameters_;
  Index row_;
};

WeightedDraws allocate_draws(Index count, Index column_count, double weight) {
  return {Matrix(count, column_count), Vector::Constant(count, weight), std::vector<Index>(count),
          std::vector<Index>(count)};
}

// Calls action(j, the distribution at point j) in parallel. `cost` is in cycles per point.
template <class Action>
void for_each_point(const ConditionalDistribution& parent, const Matrix& points, double cost,
                    const Action& action) {
  Progress progress(to_double(points.rows()));
  for (Index first = 0; first < points.rows(); first += points_per_batch) {
    const Matrix batch =
        points.middleRows(first, std::min(points_per_batch, points.rows() - first));
    const PointParameters parameters =
        parent.residuals.predict(parent.model, parent.given_kernel, batch);
    parallel_for_chunks(batch.rows(), points_per_task, cost * to_double(batch.rows()),
                        [&](Index begin, Index count) {
                          for (Index j = begin; j < begin + count; ++j)
                            action(first + j, PointDistribution(parent, parameters, j));
                          progress.advance(to_double(count));
                        });
  }
}

// Systematic resampling: the point at each of `count` evenly spaced levels of the cumulative
// weight.
std::vector<Index> resample_systematic(const Vector& weights, Index count, Random& random) {
  std::vector<Index> order = sample_stratified_indices(weights.size(), weights.size());
  std::erase_if(order, [&](Index j) { return !(weights[j] > 0); });
  // A periodic order of the points could resonate with the levels.
  random.shuffle(order.data(), std::ssize(order), std::ssize(order) - 1);
  std::vector<Index> indices;
  const double spacing = weights.sum() / to_double(count);
  double remaining = spacing / 2;
  for (const Index j : order) {
    remaining -= weights[j];
    while (remaining < 0) {
      indices.push_back(j);
      remaining += spacing;
    }
  }
  indices.resize(count, order.back());
  return indices;
}

// With one fixed seed, every step of a chain would add the same residuals in the same order.
std::uint64_t derive_seed_from_points(const Matrix& points) {
  std::uint64_t seed = 0;
  for (Index j = 0; j < std::min<Index>(points.rows(), 64); ++j) {
    seed =
        Random(seed ^ std::bit_cast<std::uint32_t>(static_cast<float>(points(j, 0)))).draw_bits();
  }
  return seed;
}

}  // namespace

Matrix ConditionalDistribution::compute_means(const Matrix& points) const {
  const Index q = model.classes.is_fixed.cols();
  Matrix means = Matrix::Zero(points.rows(), q);
  for_each_point(*this, points, estimate_work(5000, q), [&](Index j, const PointDistribution& at) {
    for (Index column = 0; column < q; ++column) {
      double total = 0;
      at.for_each_outcome(no_limit, [&](Index c, Index k, double weight) {
        total += weight * at.compute_outcome(c, k, column);
      });
      means(j, column) = total;
    }
  });
  return means;
}

void ConditionalDistribution::compute_quantiles(const Matrix& points, const Vector& levels,
                                                View out) const {
  const Index q = model.classes.is_fixed.cols();
  // One class's donors are sorted by their first column, so its quantiles need no selection.
  const Index sorted_columns = residuals.roots.size() == 1 ? 1 : 0;
  const double cost = estimate_work(100 + 10000 * (q - sorted_columns), levels.size());
  for_each_point(*this, points, cost, [&](Index j, const PointDistribution& at) {
    std::vector<WeightedValue> pairs;
    for (Index column = 0; column < q; ++column) {
      pairs.clear();
      if (column >= sorted_columns) {
        at.for_each_outcome(no_limit, [&](Index c, Index k, double weight) {
          pairs.emplace_back(at.compute_outcome(c, k, column), weight);
        });
      }
      for (Index l = 0; l < levels.size(); ++l) {
        out(j, l * q + column) =
            column < sorted_columns
                ? at.compute_outcome(0, at.get_cell(0).find_donor(levels[l]), column)
                : select_weighted_quantile(pairs, levels[l]);
      }
    }
  });
}

WeightedDraws ConditionalDistribution::enumerate(const Matrix& points, Index max_per_cell) const {
  const PointParameters parameters = residuals.predict(model, given_kernel, points);
  std::vector<Index> starts{0};
  for (Index j = 0; j < points.rows(); ++j) {
    starts.push_back(starts.back() +
                     PointDistribution(*this, parameters, j).count_outcomes(max_per_cell));
  }
  WeightedDraws draws = allocate_draws(starts.back(), parameters.means.cols(), 0);
  parallel_for_chunks(
      points.rows(), 16, estimate_work(20, draws.values.size()), [&](Index begin, Index count) {
        for (Index j = begin; j < begin + count; ++j) {
          PointDistribution(*this, parameters, j).write_outcomes(max_per_cell, draws, starts[j]);
          std::fill(draws.point_indices.begin() + starts[j],
                    draws.point_indices.begin() + starts[j + 1], j);
        }
      });
  return draws;
}

WeightedDraws ConditionalDistribution::sample(const Matrix& points, Index count,
                                              std::uint64_t seed) const {
  WeightedDraws draws =
      allocate_draws(points.rows() * count, model.classes.is_fixed.cols(), 1 / to_double(count));
  for_each_point(*this, points, estimate_work(100, count),
                 [&](Index j, const PointDistribution& at) {
                   Random random(Random::derive_seed(seed, j));
                   for (Index index = j * count; index < (j + 1) * count; ++index) {
                     at.write_draw(random.draw_uniform(), draws, index);
                     draws.point_indices[index] = j;
                   }
                 });
  return draws;
}

WeightedDraws ConditionalDistribution::sample_mixture(const Matrix& points, const Vector& weights,
                                                      Index count) const {
  Random random(derive_seed_from_points(points));
  WeightedDraws draws = allocate_draws(count, model.classes.is_fixed.cols(), 1 / to_double(count));
  draws.point_indices = resample_systematic(weights, count, random);
  std::vector<Index> used_points;
  std::vector<Index> starts;
  for (Index t = 0; t < count; ++t) {
    if (t > 0 && draws.point_indices[t] == used_points.back()) continue;
    used_points.push_back(draws.point_indices[t]);
    starts.push_back(t);
  }
  starts.push_back(count);
  // Multiples of the golden ratio cover the levels evenly, even in a short run of draws.
  const double offset = random.draw_uniform();
  for_each_point(*this, points(used_points, all), 200, [&](Index j, const PointDistribution& at) {
    for (Index t = starts[j]; t < starts[j + 1]; ++t) {
      const double phase = offset + to_double(t) * std::numbers::phi;
      at.write_draw(phase - std::floor(phase), draws, t);
    }
  });
  return draws;
}

Matrix ConditionalDistribution::compute_likelihoods(const Matrix& points, const Vector& observation,
                                                    const Vector& label_matches) const {
  const Index q = model.classes.is_fixed.cols();
  Vector scales = Vector::Ones(q);
  if (residuals.root_means.size() > 0)
    scales = residuals.root_means.cwiseAbs2().cwiseProduct(residuals.residual_deviations);
  const double unseen_probability = 0.1 / to_double(label_matches.size());
  // The errors of many points' likelihoods average out, so each needs fewer outcomes.
  const Index max_per_cell = std::max<Index>((Index{1} << 18) / points.rows(), 128);
  Matrix result(points.rows(), 2);
  for_each_point(*this, points, 1e5, [&](Index j, const PointDistribution& at) {
    WeightedDraws draws = allocate_draws(at.count_outcomes(max_per_cell), q, 0);
    at.write_outcomes(max_per_cell, draws, 0);
    // The observed labels' class always has a donor, so the others can be dropped.
    const auto [log_likelihood, nearest_distance] =
        estimate_likelihood(draws.values.leftCols(observation.size()),
                            draws.weights.cwiseProduct(label_matches(draws.donors).cwiseMax(1e-12)),
                            model.classes.supports, scales, observation, unseen_probability);
    result.row(j) << log_likelihood, nearest_distance;
  });
  return result;
}

void ConditionalDistribution::compute_weights(const Matrix& points, const Matrix& means,
                                              const Matrix& targets, std::span<const Index> labels,
                                              View out) const {
  const Index q = targets.cols();
  std::vector<Index> rows;
  for (Index i = 0; i < targets.rows(); ++i) {
    if (model.classes.row_classes[i] != TargetClasses::excluded) rows.push_back(i);
  }
  const Index n = std::ssize(rows);
  const Eigen::RowVectorXd center = targets(rows, all).colwise().mean();
  const Matrix centered = targets(rows, all).rowwise() - center;
  const Eigen::RowVectorXd inverse_scales = estimate_feature_scales(centered).cwiseInverse();
  // The label is one more coordinate, on a scale at which different labels are never neighbors.
  constexpr double label_distance = 1e8;
  Matrix coordinates(n, q + 1);
  coordinates.leftCols(q) = centered * inverse_scales.asDiagonal();
  for (Index k = 0; k < n; ++k) coordinates(k, q) = label_distance * to_double(labels[rows[k]]);
  const KdTree tree(coordinates);
  const auto standardized = coordinates.leftCols(q);
  const Matrix moments = matmul(standardized, standardized, Transposed::left);
  const Matrix whitener = compute_whitener(moments, 1e-14 * moments.trace());
  const Matrix corrections = matmul(whitener, matmul(standardized, whitener), Transposed::right);

  for_each_point(*this, points, 1e5, [&](Index j, const PointDistribution& at) {
    out.row(j).setZero();
    std::vector<KdTree::Neighbor> nearest;
    Eigen::RowVectorXd query(q + 1);
    Eigen::RowVectorXd shortfall = (means.row(j) - center).cwiseProduct(inverse_scales);
    at.for_each_outcome(outcomes_for_weights, [&](Index c, Index k, double weight) {
      at.write_outcome(c, k, query.data());
      query.head(q) = (query.head(q) - center).cwiseProduct(inverse_scales);
      query[q] = label_distance * to_double(labels[at.get_cell(c).donors[k]]);
      tree.find_nearest(query.data(), 1, nearest);
      out(j, rows[nearest[0].second]) += weight;
      shortfall -= weight * standardized.row(nearest[0].second);
    });
    for (Index column = 0; column < q; ++column) {
      if (n == out.cols()) {
        out.row(j) += shortfall[column] * corrections.row(column);
      } else {
        out.row(j)(rows) += shortfall[column] * corrections.row(column);
      }
    }
  });
}

}  // namespace meanmap

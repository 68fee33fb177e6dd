#include "regression/gaps.hpp"

#include <algorithm>
#include <ranges>
#include <span>

#include "regression/neighbors.hpp"
#include "runtime/argsort.hpp"

namespace meanmap {
namespace {

constexpr Index neighbor_count = 40;
// One row in this many is examined, in each column.
constexpr Index rows_per_candidate = 40;
// A gap has this many outcomes on each side, and is this many times as wide as both clusters.
constexpr Index min_cluster_size = 3;
constexpr double min_gap_ratio = 3;
// It holds out to this multiple of the distance to the farthest neighbor.
constexpr double radius_ratio = 2;

}  // namespace

OutcomeGaps OutcomeGaps::find(const Matrix& rows, const Matrix& targets, const Matrix& means,
                              Vector feature_weights) {
  OutcomeGaps result{std::move(feature_weights), {}};
  const Index n = rows.rows();
  if (n < 4 * neighbor_count) return result;
  const Matrix weighted = rows * result.feature_weights.asDiagonal();
  const KdTree tree(weighted);
  std::vector<KdTree::Neighbor> nearest;
  Eigen::ArrayXd outcomes(neighbor_count);
  for (Index c = 0; c < targets.cols(); ++c) {
    const auto order =
        argsort_by(n, [&](Index i) { return -std::abs(targets(i, c) - means(i, c)); });
    for (const Index i : std::span(order).first(n / rows_per_candidate)) {
      tree.find_nearest(weighted.row(i).data(), neighbor_count, nearest);
      for (Index k = 0; k < neighbor_count; ++k) outcomes[k] = targets(nearest[k].second, c);
      std::ranges::sort(outcomes);
      const Index below = std::ranges::lower_bound(outcomes, means(i, c)) - outcomes.begin();
      if (std::min(below, neighbor_count - below) < min_cluster_size) continue;
      const double width = outcomes[below] - outcomes[below - 1];
      if (width <= min_gap_ratio * (outcomes[neighbor_count - 1] - outcomes[0] - width)) continue;
      OutcomeGap gap{weighted.row(i), radius_ratio * radius_ratio * nearest.back().first, c,
                     outcomes[below - 1], outcomes[below]};
      // The gap shrinks until it contains no outcome of any row in its ball.
      tree.find_nearest(weighted.row(i).data(), 4 * neighbor_count, nearest);
      std::erase_if(nearest, [&](const auto& row) { return row.first > gap.squared_radius; });
      gap.squared_radius = nearest.back().first;
      for (const auto& [distance, row] : nearest) {
        const double outcome = targets(row, c);
        if (outcome < means(i, c)) gap.low = std::max(gap.low, outcome);
        if (outcome >= means(i, c)) gap.high = std::min(gap.high, outcome);
      }
      result.gaps.push_back(std::move(gap));
    }
  }
  return result;
}

Matrix OutcomeGaps::evaluate(const Matrix& points, Index column_count) const {
  Matrix bounds = Matrix::Zero(points.rows(), 2 * column_count);
  for (Index i = 0; !gaps.empty() && i < points.rows(); ++i) {
    const Vector point = points.row(i).transpose().cwiseProduct(feature_weights);
    // The gaps of the largest residuals come first, and take precedence.
    for (const OutcomeGap& gap : gaps | std::views::reverse) {
      if ((point - gap.center).squaredNorm() <= gap.squared_radius) {
        bounds.row(i).segment(2 * gap.column, 2) << gap.low, gap.high;
      }
    }
  }
  return bounds;
}

}  // namespace meanmap

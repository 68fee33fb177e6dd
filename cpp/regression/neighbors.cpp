#include "regression/neighbors.hpp"

#include <algorithm>

#include "data/subsample.hpp"

namespace meanmap {
namespace {

constexpr Index leaf_size = 8;
constexpr Index max_examined = 160;

}  // namespace

struct KdTree::Search {
  const double* query;
  Index count;
  std::vector<Neighbor>& nearest;
  Index examined_count = 0;

  bool accepts(double squared_distance) const {
    return std::ssize(nearest) < count || squared_distance < nearest.back().first;
  }
};

KdTree::KdTree(const Matrix& points)
    : splits_(4 * ceil_div(points.rows(), leaf_size)),
      order_(sample_stratified_indices(points.rows(), points.rows())) {
  build(points, 1, 0, points.rows());
  points_ = points(order_, Eigen::placeholders::all);
}

void KdTree::build(const Matrix& points, Index node, Index begin, Index end) {
  if (end - begin <= leaf_size) return;
  // The mean absolute difference of some pairs prefers a balanced indicator to a rare one.
  Eigen::RowVectorXd spreads = Eigen::RowVectorXd::Zero(points.cols());
  const Index stride = std::max<Index>((end - begin) / 32, 1);
  for (Index i = begin; i + stride < end; i += stride) {
    spreads += (points.row(order_[i]) - points.row(order_[i + stride])).cwiseAbs();
  }
  Index axis = 0;
  spreads.maxCoeff(&axis);
  const Index middle = (begin + end) / 2;
  std::ranges::nth_element(order_.begin() + begin, order_.begin() + middle, order_.begin() + end,
                           {}, [&](Index i) { return points(i, axis); });
  splits_[node] = {axis, points(order_[middle], axis)};
  build(points, 2 * node, begin, middle);
  build(points, 2 * node + 1, middle, end);
}

void KdTree::search(Search& state, Index node, Index begin, Index end) const {
  if (end - begin <= leaf_size) {
    for (Index i = begin; i < end; ++i) {
      double distance = 0;
      for (Index k = 0; k < points_.cols(); ++k) {
        const double difference = points_(i, k) - state.query[k];
        distance += difference * difference;
      }
      if (!state.accepts(distance)) continue;
      if (std::ssize(state.nearest) == state.count) state.nearest.pop_back();
      const Neighbor neighbor{distance, order_[i]};
      state.nearest.insert(std::ranges::upper_bound(state.nearest, neighbor), neighbor);
    }
    state.examined_count += end - begin;
    return;
  }
  const auto [axis, threshold] = splits_[node];
  const double offset = state.query[axis] - threshold;
  const Index middle = (begin + end) / 2;
  const bool left_first = offset < 0;
  search(state, 2 * node + (left_first ? 0 : 1), left_first ? begin : middle,
         left_first ? middle : end);
  if (state.examined_count < max_examined && state.accepts(offset * offset)) {
    search(state, 2 * node + (left_first ? 1 : 0), left_first ? middle : begin,
           left_first ? end : middle);
  }
}

void KdTree::find_nearest(const double* query, Index count, std::vector<Neighbor>& nearest) const {
  nearest.clear();
  Search state{query, count, nearest};
  search(state, 1, 0, points_.rows());
}

}  // namespace meanmap

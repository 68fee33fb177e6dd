#include "spectral/shifted_lu.hpp"

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <limits>
#include <numeric>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

constexpr Index max_fill = 20'000'000;  // 400 MB
constexpr Index no_index = -1;

std::vector<Index> compute_fill_reducing_order(const Graph& graph) {
  const auto n = static_cast<int>(graph.node_count());
  Eigen::SparseMatrix<float> pattern(n, n);
  pattern.reserve(graph.edge_count() + n);
  std::vector<int> rows;
  for (int i = 0; i < n; ++i) {
    rows.assign(1, i);
    graph.for_each_edge(i, [&](Index j, double) {
      if (j != i) rows.push_back(static_cast<int>(j));
    });
    std::ranges::sort(rows);
    pattern.startVec(i);
    for (const int row : rows) pattern.insertBack(row, i) = 1;
  }
  pattern.finalize();
  Eigen::AMDOrdering<int>::PermutationType order;
  Eigen::AMDOrdering<int>()(pattern, order);
  return {order.indices().begin(), order.indices().end()};
}

}  // namespace

ShiftedLu::ShiftedLu(const Graph& graph)
    : order_(compute_fill_reducing_order(graph)),
      matrix_(graph.node_count()),
      diagonal_(Vector::Zero(graph.node_count())),
      pivots_(graph.node_count()) {
  std::vector<Index> inverse_order(graph.node_count());
  for (Index k = 0; k < graph.node_count(); ++k) inverse_order[order_[k]] = k;
  for (Index k = 0; k < graph.node_count(); ++k) {
    check_interrupt();
    graph.for_each_edge(order_[k], [&](Index target, double weight) {
      const Index j = inverse_order[target];
      if (j == k) diagonal_[k] = weight;
      if (j < k) matrix_[k].push_back({j, {-weight, 0}});
      if (j > k) matrix_[j].push_back({k, {0, -weight}});
    });
  }
  analyze_pattern();
}

// Visits the nonzero columns of row k of the factors: the paths up the elimination tree from the
// nonzero columns of the matrix.
template <class Action>
void ShiftedLu::for_each_pattern_column(Index k, std::vector<Index>& visited,
                                        const Action& action) const {
  visited[k] = k;
  for (const Entry& entry : matrix_[k]) {
    for (Index j = entry.column; visited[j] != k; j = parent_[j]) {
      visited[j] = k;
      action(j);
    }
  }
}

void ShiftedLu::analyze_pattern() {
  const Index n = std::ssize(order_);
  parent_.assign(n, no_index);
  starts_.assign(n + 1, 0);
  std::vector<Index> visited(n, no_index);
  Index fill = 0;
  for (Index k = 0; k < n && fill <= max_fill; ++k) {
    check_interrupt();
    for_each_pattern_column(k, visited, [&](Index j) {
      if (parent_[j] == no_index) parent_[j] = k;
      cost_ += 30 + estimate_work(3, starts_[j + 1]++);
      ++fill;
    });
  }
  if (fill > max_fill) cost_ = std::numeric_limits<double>::infinity();
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
}

// μI − A = L D U, a row of L and a column of U at a time.
bool ShiftedLu::factor(double shift) {
  const Index n = std::ssize(order_);
  rows_.resize(starts_[n]);
  values_.resize(starts_[n]);
  std::vector<Index> ends(starts_.begin(), starts_.end() - 1);
  std::vector<Index> visited(n, no_index);
  std::vector<Index> pattern;
  std::vector<Pair> workspace(n);
  for (Index k = 0; k < n; ++k) {
    check_interrupt();
    for (const auto& [j, value] : matrix_[k]) {
      workspace[j] = {workspace[j].lower + value.lower, workspace[j].upper + value.upper};
    }
    pattern.clear();
    for_each_pattern_column(k, visited, [&](Index j) { pattern.push_back(j); });
    std::ranges::sort(pattern);
    double pivot = shift - diagonal_[k];
    for (const Index j : pattern) {
      const Pair current = std::exchange(workspace[j], {});
      for (Index p = starts_[j]; p < ends[j]; ++p) {
        Pair& updated = workspace[rows_[p]];
        updated = {updated.lower - current.lower * values_[p].upper,
                   updated.upper - current.upper * values_[p].lower};
      }
      const Pair scaled{current.lower / pivots_[j], current.upper / pivots_[j]};
      // An entry this large implies that the transposed entry may have underflowed.
      if (!(scaled.lower + scaled.upper > -1e280)) {
        throw NumericalError("the model's entries span too many orders of magnitude");
      }
      pivot -= scaled.lower * current.upper;
      rows_[ends[j]] = static_cast<Graph::Node>(k);
      values_[ends[j]++] = scaled;
    }
    if (!(pivot > 0)) return false;
    pivots_[k] = pivot;
  }
  return true;
}

Vector ShiftedLu::solve(const Vector& b) const {
  Vector x = b(order_);
  for (Index j = 0; j < x.size(); ++j) {
    for (Index p = starts_[j]; p < starts_[j + 1]; ++p) x[rows_[p]] -= values_[p].lower * x[j];
  }
  for (Index j = x.size() - 1; j >= 0; --j) {
    double value = x[j] / pivots_[j];
    for (Index p = starts_[j]; p < starts_[j + 1]; ++p) value -= values_[p].upper * x[rows_[p]];
    x[j] = value;
  }
  Vector result(x.size());
  result(order_) = x;
  return result;
}

}  // namespace meanmap

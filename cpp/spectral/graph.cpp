#include "spectral/graph.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

using Node = Graph::Node;
constexpr Node unvisited = std::numeric_limits<Node>::max();
constexpr double infinity = std::numeric_limits<double>::infinity();

// next[i] = max of length(edge) + last[target] over the edges of i
void extend_walks(const Graph& lengths, const double* last, double* next) {
  check_interrupt();
  for (Index i = 0; i < lengths.node_count(); ++i) {
    next[i] = -infinity;
    lengths.for_each_edge(
        i, [&](Index j, double length) { next[i] = std::max(next[i], length + last[j]); });
  }
}

// Karp's algorithm.
double compute_max_cycle_mean(const Graph& lengths) {
  const Index n = lengths.node_count();
  std::vector<double> longest((n + 1) * n);
  for (Index k = 0; k < n; ++k) extend_walks(lengths, &longest[k * n], &longest[(k + 1) * n]);
  double max_mean = -infinity;
  for (Index i = 0; i < n; ++i) {
    double mean = infinity;
    for (Index k = 0; k < n; ++k) {
      mean = std::min(mean, (longest[n * n + i] - longest[k * n + i]) / to_double(n - k));
    }
    max_mean = std::max(max_mean, mean);
  }
  return max_mean;
}

// A self-loop is a cycle, and any walk along each node's largest edge ends in one. If the weight of
// either is within a factor of 1e-6 of the largest edge, balancing is unnecessary.
bool is_nearly_balanced(const Graph& graph) {
  double max_weight = 0;
  double max_loop_weight = 0;
  double min_row_max = infinity;
  for (Index i = 0; i < graph.node_count(); ++i) {
    double row_max = 0;
    graph.for_each_edge(i, [&](Index j, double weight) {
      row_max = std::max(row_max, std::abs(weight));
      if (j == i) max_loop_weight = std::max(max_loop_weight, std::abs(weight));
    });
    max_weight = std::max(max_weight, row_max);
    min_row_max = std::min(min_row_max, row_max);
  }
  // The imbalance accumulates along a path, and a sparse graph has long paths.
  const bool dense = graph.edge_count() > graph.node_count() * graph.node_count() / 4;
  return max_weight * (dense ? 1e-6 : 0.25) <= std::max(max_loop_weight, min_row_max);
}

}  // namespace

// Tarjan's algorithm, with an explicit stack because paths can be a million nodes long.
StrongComponents::StrongComponents(const Graph& graph) : component_(graph.node_count(), unvisited) {
  struct Frame {
    Node node;
    Node low_link;  // the smallest preorder index known to be reachable on the stack
    Index edge;
  };
  constexpr Node assigned = unvisited - 1;
  std::vector<Node> preorder(graph.node_count(), unvisited);
  std::vector<Node> stack;
  std::vector<Frame> path;
  Node visited_count = 0;
  Node count = 0;
  const auto visit_node = [&](Node node) {
    if (visited_count % 4096 == 0) check_interrupt();
    path.push_back({node, preorder[node] = visited_count++, graph.starts[node]});
    stack.push_back(node);
  };
  for (Node root = 0; root < graph.node_count(); ++root) {
    if (preorder[root] == unvisited) visit_node(root);
    while (!path.empty()) {
      Frame& frame = path.back();
      const Index end = graph.starts[frame.node + 1];
      for (; frame.edge < end && preorder[graph.targets[frame.edge]] != unvisited; ++frame.edge) {
        frame.low_link = std::min(frame.low_link, preorder[graph.targets[frame.edge]]);
      }
      if (frame.edge < end) {
        visit_node(graph.targets[frame.edge++]);
        continue;
      }
      const Frame finished = frame;
      path.pop_back();
      if (finished.low_link != preorder[finished.node]) {
        path.back().low_link = std::min(path.back().low_link, finished.low_link);
        continue;
      }
      for (; preorder[finished.node] != assigned; stack.pop_back()) {
        component_[stack.back()] = count;
        preorder[stack.back()] = assigned;
      }
      ++count;
    }
  }
  group_members(count);
}

void StrongComponents::group_members(Index count) {
  starts_.assign(count + 1, 0);
  local_index_.reserve(component_.size());
  for (const Node component : component_)
    local_index_.push_back(static_cast<Node>(starts_[component + 1]++));
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  members_.resize(component_.size());
  for (Node node = 0; node < component_.size(); ++node) {
    members_[starts_[component_[node]] + local_index_[node]] = node;
  }
}

Graph StrongComponents::extract_subgraph(const Graph& graph, Index component) const {
  Graph subgraph;
  Index edge_count = 0;
  for (const Node node : members(component))
    edge_count += graph.starts[node + 1] - graph.starts[node];
  subgraph.starts.reserve(members(component).size() + 1);
  subgraph.targets.reserve(edge_count);
  subgraph.weights.reserve(edge_count);
  for (const Node node : members(component)) {
    graph.for_each_edge(node, [&](Index target, double weight) {
      if (get_component(target) == component) subgraph.add_edge(local_index_[target], weight);
    });
    subgraph.end_node();
  }
  return subgraph;
}

// The period divides depth[source] + 1 − depth[target] for every edge, and is their gcd.
Periodicity compute_periodicity(const Graph& graph) {
  Periodicity cycles{0, std::vector<Index>(graph.node_count(), -1)};
  std::vector<Index>& depth = cycles.phase;
  std::vector<Index> queue{0};
  depth[0] = 0;
  for (std::size_t k = 0; k < queue.size() && cycles.period != 1; ++k) {
    const Index next = depth[queue[k]] + 1;
    graph.for_each_edge(queue[k], [&](Index target, double) {
      if (depth[target] < 0) {
        depth[target] = next;
        queue.push_back(target);
      } else if (depth[target] != next && cycles.period != 1) {
        cycles.period = std::gcd(cycles.period, next - depth[target]);
      }
    });
  }
  cycles.period = std::max<Index>(cycles.period, 1);
  for (Index& phase : cycles.phase) phase = cycles.period == 1 ? 0 : phase % cycles.period;
  return cycles;
}

// With edge lengths log₂|weight| minus the maximum cycle mean, e[i] is the length of the longest
// walk from i.
std::vector<int> compute_balancing_exponents(const Graph& graph) {
  const Index n = graph.node_count();
  std::vector<int> exponents(n);
  if (is_nearly_balanced(graph)) return exponents;
  Graph lengths = graph;
  for (double& weight : lengths.weights) weight = std::log2(std::abs(weight));
  const double mean = compute_max_cycle_mean(lengths);
  for (double& length : lengths.weights) length -= mean;
  std::vector<double> longest(n);
  std::vector<double> next(n);
  bool has_changed = true;
  for (Index step = 0; step < n && has_changed; ++step) {
    extend_walks(lengths, longest.data(), next.data());
    has_changed = false;
    for (Index i = 0; i < n; ++i) {
      has_changed = has_changed || next[i] > longest[i] + 1e-9;
      longest[i] = std::max(longest[i], next[i]);
    }
  }
  for (Index i = 0; i < n; ++i) exponents[i] = static_cast<int>(std::lround(longest[i]));
  return exponents;
}

}  // namespace meanmap

// Sparse square matrices as weighted directed graphs.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/common.hpp"

namespace meanmap {

// CSR format: the edges of node i have the indices [starts[i], starts[i + 1]).
struct Graph {
  using Node = std::uint32_t;

  std::vector<Index> starts{0};
  std::vector<Node> targets;
  std::vector<double> weights;

  Index node_count() const { return std::ssize(starts) - 1; }
  Index edge_count() const { return std::ssize(targets); }

  // A graph is built a node at a time: its edges, then end_node().
  void add_edge(Index target, double weight) {
    targets.push_back(static_cast<Node>(target));
    weights.push_back(weight);
  }
  void end_node() { starts.push_back(edge_count()); }

  // Calls action(target, weight) for each edge that leaves the node.
  template <class Action>
  void for_each_edge(Index node, const Action& action) const {
    for (Index e = starts[node]; e < starts[node + 1]; ++e) action(Index{targets[e]}, weights[e]);
  }
};

// The strongly connected components of a graph. Its eigenvalues are those of their subgraphs.
class StrongComponents {
 public:
  explicit StrongComponents(const Graph& graph);

  Index count() const { return std::ssize(starts_) - 1; }
  Index get_component(Index node) const { return component_[node]; }
  // In ascending order.
  std::span<const Graph::Node> members(Index component) const {
    return std::span(members_).subspan(starts_[component],
                                       starts_[component + 1] - starts_[component]);
  }
  Graph extract_subgraph(const Graph& graph, Index component) const;

 private:
  void group_members(Index count);

  std::vector<Graph::Node> component_;
  std::vector<Graph::Node> local_index_;  // of a node among the members of its component
  std::vector<Graph::Node> members_;
  std::vector<Index> starts_;
};

// In a strongly connected graph, every edge leads from one of `period` phases to the next.
struct Periodicity {
  Index period;
  std::vector<Index> phase;
};

Periodicity compute_periodicity(const Graph& strongly_connected);

// Exponents e such that no edge's |weight| · 2^(e[target] − e[source]) is much larger than the
// maximum geometric mean of a cycle. This similarity transform prevents products of weights from
// overflowing or underflowing.
std::vector<int> compute_balancing_exponents(const Graph& strongly_connected);

}  // namespace meanmap

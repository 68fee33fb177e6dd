#include "markov/model.hpp"

#include <cmath>
#include <limits>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

Component make_component(const MarkovModel& model, std::span<const Graph::Node> states,
                         const Graph& graph) {
  const Index n = graph.node_count();
  const std::vector<int> balancing_exponents = compute_balancing_exponents(graph);
  int exponent = std::numeric_limits<int>::min();
  std::vector<Index> dominant(n);
  for (Index i = 0; i < n; ++i) {
    double max_weight = 0;
    graph.for_each_edge(i, [&](Index j, double weight) {
      if (balancing_exponents[j] != balancing_exponents[i])
        weight = std::ldexp(weight, balancing_exponents[j] - balancing_exponents[i]);
      if (weight <= max_weight) return;
      max_weight = weight;
      dominant[i] = j;
    });
    if (max_weight > 0) exponent = std::max(exponent, std::ilogb(max_weight));
  }
  exponent = std::clamp(exponent, -1000, 1000);
  const double scale = std::ldexp(1.0, -exponent);
  ModelMatrices matrices(model.symbol_count, n, [&](Index x, Index i, Index k) {
    const double entry = model(x, states[i], states[k]);
    const int shift = balancing_exponents[k] - balancing_exponents[i];
    return shift == 0 ? entry * scale : std::ldexp(entry, shift - exponent);
  });
  const bool is_non_negative = matrices.full.left.minCoeff() >= 0;
  return {std::move(matrices), exponent, compute_periodicity(graph), std::move(dominant),
          is_non_negative};
}

}  // namespace

Graph build_support_graph(const MarkovModel& model) {
  Graph graph;
  Vector max_magnitudes(model.state_count);
  for (Index i = 0; i < model.state_count; ++i) {
    max_magnitudes.setZero();
    for (Index x = 0; x < model.symbol_count; ++x) {
      max_magnitudes = max_magnitudes.cwiseMax(model.matrix(x).row(i).transpose().cwiseAbs());
    }
    for (Index j = 0; j < model.state_count; ++j) {
      if (max_magnitudes[j] > 0) graph.add_edge(j, max_magnitudes[j]);
    }
    graph.end_node();
    check_interrupt();
  }
  return graph;
}

std::vector<Component> split_into_components(const MarkovModel& model) {
  const Graph graph = build_support_graph(model);
  const StrongComponents components(graph);
  std::vector<Component> result;
  for (Index c = 0; c < components.count(); ++c) {
    const Graph subgraph = components.count() > 1 ? components.extract_subgraph(graph, c) : Graph{};
    const Graph& component_graph = components.count() > 1 ? subgraph : graph;
    if (component_graph.edge_count() > 0)
      result.push_back(make_component(model, components.members(c), component_graph));
  }
  return result;
}

}  // namespace meanmap

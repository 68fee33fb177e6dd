#include "spectral/graph_radius.hpp"

#include <algorithm>
#include <cmath>

#include "spectral/perron.hpp"
#include "spectral/signed_radius.hpp"

namespace meanmap {

std::optional<double> compute_graph_radius(const Graph& graph, double negligible) {
  const StrongComponents components(graph);
  double radius = 0;
  std::vector<Index> blocks;
  for (Index block = 0; block < components.count(); ++block) {
    if (components.members(block).size() > 1) {
      blocks.push_back(block);
      continue;
    }
    const Index node = components.members(block)[0];
    graph.for_each_edge(node, [&](Index target, double weight) {
      if (target == node) radius = std::max(radius, std::abs(weight));
    });
  }
  // Small blocks are cheap, and their radius lets the solver for large ones terminate early.
  std::ranges::sort(blocks, {}, [&](Index block) { return components.members(block).size(); });
  for (const Index block : blocks) {
    const Graph subgraph =
        components.count() > 1 ? components.extract_subgraph(graph, block) : Graph{};
    const GraphOperator matrix(components.count() > 1 ? subgraph : graph);
    const auto block_radius =
        std::ranges::min(matrix.graph()->weights) < 0
            ? compute_signed_radius(matrix)
            : compute_perron_root(matrix, std::max(negligible, radius), default_max_iterations);
    if (!block_radius) return std::nullopt;
    radius = std::max(radius, *block_radius);
  }
  return radius;
}

}  // namespace meanmap

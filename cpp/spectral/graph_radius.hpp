#pragma once

#include <optional>

#include "spectral/graph.hpp"

namespace meanmap {

// The largest spectral radius among the strongly connected blocks of a graph, or nullopt if a
// solver fails. Blocks whose radius is at most `negligible` may be treated as zero.
std::optional<double> compute_graph_radius(const Graph& graph, double negligible);

}  // namespace meanmap

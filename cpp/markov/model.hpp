// Hidden Markov models as symbol-labeled transition matrices.
#pragma once

#include <vector>

#include "markov/stacked_matrices.hpp"
#include "spectral/graph.hpp"

namespace meanmap {

// A view of a contiguous array (symbols, states, states).
struct MarkovModel {
  const double* data;
  Index symbol_count;
  Index state_count;

  double operator()(Index x, Index i, Index j) const {
    return data[(x * state_count + i) * state_count + j];
  }
  Eigen::Map<const Matrix> matrix(Index x) const {
    return {data + x * state_count * state_count, state_count, state_count};
  }
};

// The transitions that any symbol allows, each weighted by its largest magnitude.
Graph build_support_graph(const MarkovModel& model);

// A strongly connected set of states with at least one cycle. Its entries are balanced by a
// diagonal similarity and divided by 2^exponent, so that the largest is about 1.
struct Component {
  ModelMatrices matrices;
  int exponent;
  Periodicity periodicity;
  std::vector<Index> dominant_successors;  // the most probable successor of each state
  bool is_non_negative;
};

// The paired matrix of two models is block triangular, with one block for each pair of components.
std::vector<Component> split_into_components(const MarkovModel& model);

}  // namespace meanmap

// The interface of a square matrix for the eigenvalue solvers.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"
#include "spectral/graph.hpp"

namespace meanmap {

// One entry of each row: row i has weight[i] in column next[i].
struct DominantEdges {
  std::vector<Index> next;
  Vector weight;
};

class Operator {
 public:
  virtual ~Operator() = default;

  virtual Index size() const = 0;
  // out = A in
  virtual void apply(const Vector& in, Vector& out) const = 0;
  // Approximate CPU cycles for one application.
  virtual double estimate_cost() const = 0;
  // A number p for which Aᵖ separates the phases of a periodic matrix.
  virtual Index period() const = 0;
  // The largest entry of each row, or an approximation to it.
  virtual DominantEdges find_dominant_edges() const = 0;
  // The entries, if they are stored.
  virtual const Graph* graph() const { return nullptr; }

  // Sets out = Aᵖ in / exp(s) and returns s. The scaling prevents overflow and underflow in high
  // powers.
  double apply_power(Index power, const Vector& in, Vector& out) const;
};

// A strongly connected graph as an operator. The graph must outlive it.
class GraphOperator final : public Operator {
 public:
  explicit GraphOperator(const Graph& graph) : graph_(graph) {}

  Index size() const override { return graph_.node_count(); }
  void apply(const Vector& in, Vector& out) const override;
  double estimate_cost() const override {
    return to_double(2 * graph_.edge_count() + 4 * graph_.node_count());
  }
  Index period() const override { return compute_periodicity(graph_).period; }
  DominantEdges find_dominant_edges() const override;
  const Graph* graph() const override { return &graph_; }

 private:
  const Graph& graph_;
};

}  // namespace meanmap

// The paired matrix Σₓ P⁽ˣ⁾ ⊗ Q⁽ˣ⁾. Its node i · m + j is the pair of states (i, j).
#pragma once

#include "markov/model.hpp"
#include "spectral/operator.hpp"

namespace meanmap {

// The paired matrix as diag(weights) Σₓ p⁽ˣ⁾ ⊗ q⁽ˣ⁾. Without weights, p and q are the models' own
// matrices. For two classical HMMs they are the transition matrices, and a weight is the
// probability that the two states emit the same symbol.
struct PairedMatrix {
  PairedMatrix(const ModelMatrices& first, const ModelMatrices& second);

  Index size() const { return p.state_count() * q.state_count(); }
  // CPU cycles for one matrix-vector product.
  double estimate_cost() const {
    return 600 + estimate_work(p.symbol_count, p.state_count(), q.state_count(),
                               p.state_count() + q.state_count()) /
                     4;
  }
  // An upper bound on the number of nonzero entries, and the entries as a graph.
  double max_edge_count() const {
    return std::min(p.nonzeros.dot(q.nonzeros), estimate_work(size(), size()));
  }
  Graph build_graph() const;

  const StackedMatrices& p;
  const StackedMatrices& q;
  Vector weights;
};

// V ↦ Σₓ P⁽ˣ⁾ V Q⁽ˣ⁾ᵀ, as two matrix products. Not thread-safe: each instance owns its workspace.
class PairedProduct {
 public:
  PairedProduct(const StackedMatrices& p, const StackedMatrices& q);

  void apply(const Vector& in, Vector& out) const;

 private:
  const StackedMatrices& p_;
  const StackedMatrices& q_;
  Scratch<double> intermediate_;
};

// The paired matrix of two components, as a matrix-free operator. If their periods have the
// greatest common divisor g, the difference of their phases modulo g is invariant. This operator is
// the block in which it equals `offset`.
class PairedOperator final : public Operator {
 public:
  PairedOperator(const Component& p, const Component& q, const PairedMatrix& paired_matrix,
                 Index offset);

  static Index count_blocks(const Component& p, const Component& q);

  Index size() const override {
    return nodes_.empty() ? paired_matrix_.size() : std::ssize(nodes_);
  }
  void apply(const Vector& in, Vector& out) const override;
  double estimate_cost() const override { return paired_matrix_.estimate_cost(); }
  Index period() const override;
  DominantEdges find_dominant_edges() const override;

 private:
  void apply_full(const Vector& in, Vector& out) const;

  const Component& p_;
  const Component& q_;
  const PairedMatrix& paired_matrix_;
  PairedProduct product_;
  std::vector<Index> nodes_;  // of the block, or empty if there is only one block
};

}  // namespace meanmap

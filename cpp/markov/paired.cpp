#include "markov/paired.hpp"

#include <numeric>

#include "linalg/product.hpp"
#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

// Node i · symbols + x has the edges of state i under symbol x.
Graph build_labeled_graph(const StackedMatrices& stacks) {
  Graph graph;
  for (const auto& row : stacks.left.rowwise()) {
    for (Index k = 0; k < row.size(); ++k) {
      if (row[k] != 0) graph.add_edge(k, row[k]);
    }
    graph.end_node();
  }
  return graph;
}

}  // namespace

PairedMatrix::PairedMatrix(const ModelMatrices& first, const ModelMatrices& second)
    : p(first.transitions && second.transitions ? *first.transitions : first.full),
      q(first.transitions && second.transitions ? *second.transitions : second.full) {
  if (first.transitions && second.transitions) {
    weights =
        matmul(first.emission, second.emission, Transposed::right).reshaped<Eigen::RowMajor>();
  }
}

Graph PairedMatrix::build_graph() const {
  const Index m = q.state_count();
  const Index nodes = p.state_count() * m;
  const Index symbol_count = p.symbol_count;
  const Graph left = build_labeled_graph(p);
  const Graph right = build_labeled_graph(q);
  Graph graph;
  graph.starts.reserve(nodes + 1);
  graph.targets.reserve(static_cast<std::size_t>(max_edge_count()));
  graph.weights.reserve(graph.targets.capacity());
  // Several symbols may lead to the same pair of states, so this stores the last edge to each pair.
  std::vector<Index> last_edge(nodes, -1);
  for (Index i = 0; i < p.state_count(); ++i) {
    check_interrupt();
    for (Index j = 0; j < m; ++j) {
      const Index first = graph.edge_count();
      const double weight = weights.size() > 0 ? weights[i * m + j] : 1;
      for (Index x = 0; x < symbol_count && weight != 0; ++x) {
        left.for_each_edge(i * symbol_count + x, [&](Index k, double p_weight) {
          p_weight *= weight;
          right.for_each_edge(j * symbol_count + x, [&](Index l, double q_weight) {
            Index& edge = last_edge[k * m + l];
            if (edge >= first) {
              graph.weights[edge] += p_weight * q_weight;
            } else {
              edge = graph.edge_count();
              graph.add_edge(k * m + l, p_weight * q_weight);
            }
          });
        });
      }
      graph.end_node();
    }
  }
  return graph;
}

PairedProduct::PairedProduct(const StackedMatrices& p, const StackedMatrices& q)
    : p_(p), q_(q), intermediate_(p.symbol_count * p.state_count() * q.state_count()) {}

void PairedProduct::apply(const Vector& in, Vector& out) const {
  const Index n = p_.state_count();
  const Index m = q_.state_count();
  using Map = Eigen::Map<Matrix>;
  set_product(Map(intermediate_.data(), n * p_.symbol_count, m), p_.left,
              Eigen::Map<const Matrix>(in.data(), n, m));
  set_product(Map(out.data(), n, m), Map(intermediate_.data(), n, p_.symbol_count * m), q_.right);
}

PairedOperator::PairedOperator(const Component& p, const Component& q,
                               const PairedMatrix& paired_matrix, Index offset)
    : p_(p), q_(q), paired_matrix_(paired_matrix), product_(paired_matrix.p, paired_matrix.q) {
  const Index block_count = count_blocks(p, q);
  const Index m = q.matrices.state_count();
  for (Index node = 0; block_count > 1 && node < paired_matrix_.size(); ++node) {
    if ((p.periodicity.phase[node / m] + offset - q.periodicity.phase[node % m]) % block_count ==
        0) {
      nodes_.push_back(node);
    }
  }
}

Index PairedOperator::count_blocks(const Component& p, const Component& q) {
  return std::gcd(p.periodicity.period, q.periodicity.period);
}

Index PairedOperator::period() const {
  return std::lcm(p_.periodicity.period, q_.periodicity.period);
}

void PairedOperator::apply_full(const Vector& in, Vector& out) const {
  product_.apply(in, out);
  if (paired_matrix_.weights.size() > 0) out.array() *= paired_matrix_.weights.array();
}

void PairedOperator::apply(const Vector& in, Vector& out) const {
  if (nodes_.empty()) {
    apply_full(in, out);
    return;
  }
  Vector full = Vector::Zero(paired_matrix_.size());
  Vector image(paired_matrix_.size());
  full(nodes_) = in;
  apply_full(full, image);
  out = image(nodes_);
}

DominantEdges PairedOperator::find_dominant_edges() const {
  const Index m = q_.matrices.state_count();
  const Index symbol_count = p_.matrices.full.symbol_count;
  DominantEdges result{std::vector<Index>(size()), Vector(size())};
  const auto gather_dominant_entries = [symbol_count](const Component& component) {
    Matrix values(component.matrices.state_count(), symbol_count);
    for (Index i = 0; i < values.rows(); ++i) {
      values.row(i) = component.matrices.full.left.col(component.dominant_successors[i])
                          .segment(i * symbol_count, symbol_count);
    }
    return values;
  };
  const Matrix weights =
      matmul(gather_dominant_entries(p_), gather_dominant_entries(q_), Transposed::right);
  for (Index row = 0; row < size(); ++row) {
    const Index node = nodes_.empty() ? row : nodes_[row];
    const Index next = p_.dominant_successors[node / m] * m + q_.dominant_successors[node % m];
    result.next[row] =
        nodes_.empty() ? next : std::ranges::lower_bound(nodes_, next) - nodes_.begin();
    result.weight[row] = weights.data()[node];
  }
  return result;
}

}  // namespace meanmap

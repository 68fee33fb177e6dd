#include "markov/words.hpp"

#include <array>
#include <cmath>

#include "markov/paired.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

ModelMatrices make_matrices(const MarkovModel& model) {
  return {model.symbol_count, model.state_count, model};
}

// mantissa · 2^exponent
struct ScaledFloat {
  double mantissa = 0;
  Index exponent = 0;
};

// Σ over words of P(word) Q(word): the forward algorithm on pairs of states.
ScaledFloat compute_inner_product(const PairedMatrix& paired_matrix, const Vector& p_start,
                                  const Vector& q_start, Index length, Progress& progress) {
  const StackedMatrices p = paired_matrix.p.transposed();
  const StackedMatrices q = paired_matrix.q.transposed();
  const PairedProduct step(p, q);
  Vector forward(paired_matrix.size());
  Vector next(paired_matrix.size());
  for (Index i = 0; i < p.state_count(); ++i) {
    forward.segment(i * q.state_count(), q.state_count()) = p_start[i] * q_start;
  }
  Index exponent = 0;
  for (Index t = 0; t < length; ++t) {
    if (paired_matrix.weights.size() > 0) forward.array() *= paired_matrix.weights.array();
    step.apply(forward, next);
    const double max_magnitude = next.cwiseAbs().maxCoeff();
    if (max_magnitude == 0) return {};
    if (!std::isfinite(max_magnitude)) throw NumericalError("the models' entries overflow float64");
    forward = next * std::ldexp(1.0, -std::ilogb(max_magnitude));
    exponent += std::ilogb(max_magnitude);
    progress.advance();
  }
  return {forward.sum(), exponent};
}

// The Grassmann–Taksar–Heyman algorithm. It has no subtractions, so it stays accurate for chains
// with tiny transition probabilities.
Vector solve_irreducible_chain(Matrix chain) {
  const Index n = chain.rows();
  Vector exit_probabilities(n);
  for (Index k = n - 1; k > 0; --k) {
    check_interrupt();
    exit_probabilities[k] = sum_values(&chain(k, 0), k);
    chain.row(k).head(k) /= exit_probabilities[k];
    for (Index i = 0; i < k; ++i) chain.row(i).head(k) += chain(i, k) * chain.row(k).head(k);
  }
  Vector distribution = Vector::Ones(n);
  for (Index k = 1; k < n; ++k) {
    distribution[k] = distribution.head(k).dot(chain.col(k).head(k)) / exit_probabilities[k];
    distribution.head(k + 1) /= 1 + distribution[k];
  }
  if (!distribution.allFinite())
    throw NumericalError("the stationary distribution underflows; pass a start");
  return distribution;
}

}  // namespace

double compute_word_score(const MarkovModel& p, const Vector& p_start, const MarkovModel& q,
                          const Vector& q_start, Index length) {
  const std::array matrices{make_matrices(p), make_matrices(q)};
  const std::array starts{&p_start, &q_start};
  const double step_cost = PairedMatrix(matrices[0], matrices[1]).estimate_cost();
  Progress progress(estimate_work(3, length));
  // The pairs (P, P), (P, Q) and (Q, Q). Large products are multithreaded internally instead.
  std::array<ScaledFloat, 3> sums;
  parallel_for(3, step_cost < 1e6 ? step_cost * estimate_work(3, length) : 0, [&](Index k) {
    const Index a = k / 2;
    const Index b = (k + 1) / 2;
    sums[k] =
        compute_inner_product({matrices[a], matrices[b]}, *starts[a], *starts[b], length, progress);
  });
  if (!(sums[0].mantissa > 0 && sums[2].mantissa > 0)) {
    throw NumericalError(
        "the word probabilities of a signed model cancel to a nonpositive squared norm");
  }
  const double exponent = to_double(2 * sums[1].exponent - sums[0].exponent - sums[2].exponent) / 2;
  const double cosine =
      sums[1].mantissa / std::sqrt(sums[0].mantissa * sums[2].mantissa) * std::exp2(exponent);
  return std::clamp(cosine, -1.0, 1.0);
}

// The distribution is unique if and only if exactly one strong component is closed.
std::optional<Vector> compute_stationary_distribution(ConstView transition) {
  const Matrix chain = transition;
  const Graph graph = build_support_graph({chain.data(), 1, chain.rows()});
  const StrongComponents components(graph);
  std::vector<bool> is_closed(components.count(), true);
  for (Index i = 0; i < graph.node_count(); ++i) {
    graph.for_each_edge(i, [&](Index j, double) {
      if (components.get_component(j) != components.get_component(i))
        is_closed[components.get_component(i)] = false;
    });
  }
  if (std::ranges::count(is_closed, true) != 1) return std::nullopt;
  const auto members = components.members(std::ranges::find(is_closed, true) - is_closed.begin());
  const std::vector<Index> states(members.begin(), members.end());
  Vector distribution = Vector::Zero(chain.rows());
  distribution(states) = solve_irreducible_chain(chain(states, states));
  return distribution;
}

}  // namespace meanmap

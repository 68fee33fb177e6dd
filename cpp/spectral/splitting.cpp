#include "spectral/splitting.hpp"

#include <algorithm>
#include <cmath>

namespace meanmap {

Splitting::Splitting(DominantEdges dominant) : edges_(std::move(dominant)) {}

Vector Splitting::apply(const Vector& v) const {
  return edges_.weight.cwiseProduct(v(edges_.next));
}

void Splitting::find_cycles() {
  const Index n = edges_.weight.size();
  std::vector<Index> walk_index(n, -1);
  std::vector<Index> walk;
  for (Index start = 0; start < n; ++start) {
    walk.clear();
    Index node = start;
    for (; walk_index[node] < 0; node = edges_.next[node]) {
      walk_index[node] = start;
      walk.push_back(node);
    }
    if (walk_index[node] == start) {
      const auto first = std::ranges::find(walk, node);
      Cycle cycle{std::ssize(cycle_nodes_), walk.end() - first, 0};
      for (auto iterator = first; iterator != walk.end(); ++iterator)
        cycle.log_mean += std::log(edges_.weight[*iterator]);
      cycle.log_mean /= to_double(cycle.length);
      log_radius_ = std::max(log_radius_, cycle.log_mean);
      cycles_.push_back(cycle);
      cycle_nodes_.insert(cycle_nodes_.end(), first, walk.end());
      walk.erase(first, walk.end());
    }
    tree_nodes_.insert(tree_nodes_.end(), walk.rbegin(), walk.rend());
  }
}

// xᵢ = (bᵢ + weightᵢ x[nextᵢ]) / μ. Around a cycle this is a geometric series.
void Splitting::solve(double excess, const Vector& b, Vector& x) const {
  const double radius = std::exp(log_radius_);
  const double shift_gap = radius * std::expm1(excess);
  const double reciprocal = 1 / (radius + shift_gap);
  const auto substitute_row = [&](Index i, double next) {
    return (b[i] + edges_.weight[i] * next) * reciprocal;
  };
  for (const Cycle& cycle : cycles_) {
    const Index* nodes = &cycle_nodes_[cycle.begin];
    if (cycle.length == 1) {
      const bool is_dominant = cycle.log_mean == log_radius_;
      x[*nodes] = b[*nodes] /
                  (shift_gap + (is_dominant ? 0 : std::max(0.0, radius - edges_.weight[*nodes])));
      continue;
    }
    double value = 0;
    for (Index k = cycle.length - 1; k >= 0; --k) value = substitute_row(nodes[k], value);
    value /= -std::expm1(to_double(cycle.length) * (cycle.log_mean - log_radius_ - excess));
    x[*nodes] = value;
    for (Index k = cycle.length - 1; k > 0; --k)
      x[nodes[k]] = value = substitute_row(nodes[k], value);
  }
  for (const Index i : tree_nodes_) x[i] = substitute_row(i, x[edges_.next[i]]);
}

Vector Splitting::refine_vector(const Vector& v, const Vector& av, double tolerance) {
  if (cycles_.empty()) find_cycles();
  // A lower bound of 1e-18 · Av, below rounding error, keeps the right-hand side positive where R
  // is zero.
  const Vector b = (av - apply(v)).cwiseMax(1e-18 * av);
  const double target_sum = v.sum();
  Vector x(v.size());
  const auto compute_log_ratio = [&] {
    solve(std::exp(log_excess_), b, x);
    return std::log(x.sum() / target_sum);
  };
  // The secant method in log-log coordinates, where the sum is about inversely proportional to the
  // excess.
  double error = compute_log_ratio();
  double slope = -1;
  for (int step = 0; step < 8 && std::isfinite(error) && std::abs(error) > tolerance; ++step) {
    const double previous = log_excess_;
    log_excess_ = std::clamp(previous - std::clamp(error / slope, -40.0, 40.0), -100.0, 3.0);
    if (log_excess_ == previous) break;
    const double next = compute_log_ratio();
    slope = std::min((next - error) / (log_excess_ - previous), -0.05);
    error = next;
  }
  return x.allFinite() && x.maxCoeff() > 0 ? x : av;
}

}  // namespace meanmap

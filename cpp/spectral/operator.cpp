#include "spectral/operator.hpp"

#include <cmath>
#include <numbers>

#include "runtime/thread_pool.hpp"

namespace meanmap {

double Operator::apply_power(Index power, const Vector& in, Vector& out) const {
  check_interrupt();
  apply(in, out);
  int exponent = 0;
  Vector previous;
  for (Index step = 1; step < power; ++step) {
    check_interrupt();
    const double max_magnitude = out.cwiseAbs().maxCoeff();
    if (max_magnitude == 0) break;
    previous = out * std::ldexp(1.0, -std::ilogb(max_magnitude));
    exponent += std::ilogb(max_magnitude);
    apply(previous, out);
  }
  return exponent * std::numbers::ln2;
}

void GraphOperator::apply(const Vector& in, Vector& out) const {
  parallel_for_chunks(size(), 8192, estimate_cost(), [&](Index begin, Index count) {
    const double* values = in.data();
    for (Index i = begin; i < begin + count; ++i) {
      double total = 0;
      graph_.for_each_edge(i, [&](Index j, double weight) { total += weight * values[j]; });
      out[i] = total;
    }
  });
}

DominantEdges GraphOperator::find_dominant_edges() const {
  DominantEdges result{std::vector<Index>(size()), Vector::Zero(size())};
  for (Index i = 0; i < size(); ++i) {
    graph_.for_each_edge(i, [&](Index j, double weight) {
      if (weight <= result.weight[i]) return;
      result.next[i] = j;
      result.weight[i] = weight;
    });
  }
  return result;
}

}  // namespace meanmap

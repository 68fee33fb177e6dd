#include "kernels/evaluator.hpp"

#include "kernels/tiling.hpp"

namespace meanmap {

double GramEvaluator::sum(const Sample& a, const Sample& b, Part part) const {
  check_single_kernel();
  double total = 0;
  for_each_tile(*this, a, b, part, [&](Index, Index, const View& tile) {
    for (Index i = 0; i < tile.rows(); ++i) total += sum_values(tile.row(i).data(), tile.cols());
  });
  return total;
}

void GramEvaluator::accumulate_by_unit(const Sample& a, const Index* units, const Sample& b,
                                       Part part, View out) const {
  check_single_kernel();
  for_each_tile(*this, a, b, part, [&](Index row, Index column, const View& tile) {
    for (Index i = 0; i < tile.rows(); ++i)
      out.row(units[row + i]).segment(column, tile.cols()) += tile.row(i);
  });
}

void GramEvaluator::fill_diagonal(const Sample& a, double* out) const {
  constexpr Index block_size = 64;
  WorkMatrix tile(block_size, block_size);
  for (Index begin = 0; begin < a.rows(); begin += block_size) {
    check_interrupt();
    const Sample rows = a.slice(begin, std::min(block_size, a.rows() - begin));
    fill(rows, rows, Part::full, tile.topLeftCorner(rows.rows(), rows.rows()));
    for (Index i = 0; i < rows.rows(); ++i) out[begin + i] = tile(i, i);
  }
}

void StoredEvaluator::fill(const Sample& a, const Sample& b, Part /*part*/, View out) const {
  for (Index i = 0; i < a.rows(); ++i) {
    if (b.is_indexed()) {
      for (Index j = 0; j < b.rows(); ++j) out(i, j) = a(i, b.get_base_index(j));
    } else {
      a.read_row(i, b.get_base_index(0), b.rows(), &out(i, 0));
    }
  }
}

void StoredEvaluator::fill_diagonal(const Sample& a, double* out) const {
  for (Index i = 0; i < a.rows(); ++i) out[i] = a(i, a.get_base_index(i));
}

Index StackedEvaluator::kernel_count() const {
  Index total = 0;
  for (const auto& evaluator : evaluators_) total += evaluator->kernel_count();
  return total;
}

double StackedEvaluator::estimate_cost(Index feature_count) const {
  double total = 0;
  for (const auto& evaluator : evaluators_) total += evaluator->estimate_cost(feature_count);
  return total;
}

void StackedEvaluator::fill(const Sample& a, const Sample& b, Part part, View out) const {
  Index row = 0;
  for (const auto& evaluator : evaluators_) {
    evaluator->fill(a, b, part, out.middleRows(row, evaluator->kernel_count() * a.rows()));
    row += evaluator->kernel_count() * a.rows();
  }
}

void StackedEvaluator::accumulate_by_unit(const Sample& a, const Index* units, const Sample& b,
                                          Part part, View out) const {
  Index column = 0;
  for (const auto& evaluator : evaluators_) {
    evaluator->accumulate_by_unit(a, units, b, part,
                                  out.middleCols(column, evaluator->kernel_count() * b.rows()));
    column += evaluator->kernel_count() * b.rows();
  }
}

}  // namespace meanmap

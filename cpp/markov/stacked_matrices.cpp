#include "markov/stacked_matrices.hpp"

#include <limits>

#include "linalg/transpose.hpp"

namespace meanmap {

StackedMatrices::StackedMatrices(Matrix rows)
    : symbol_count(rows.rows() / rows.cols()),
      left(std::move(rows)),
      right(left.rows(), left.cols()),
      nonzeros(symbol_count) {
  const Index n = state_count();
  copy_transposed(Eigen::Map<const Matrix>(left.data(), n, symbol_count * n), right);
  for (Index x = 0; x < symbol_count; ++x) {
    nonzeros[x] = to_double((right.middleRows(x * n, n).array() != 0).count());
  }
}

StackedMatrices StackedMatrices::transposed() const {
  const Index n = state_count();
  Matrix rows(left.rows(), n);
  for (Index row = 0; row < rows.rows(); ++row) {
    rows.row(row) = right.row(row % symbol_count * n + row / symbol_count);
  }
  return StackedMatrices(std::move(rows));
}

// Each state's block must have rank one. Its largest entry gives the two factors.
void ModelMatrices::factor_emissions() {
  constexpr double tolerance = 8 * std::numeric_limits<double>::epsilon();
  if (full.symbol_count == 1) return;
  Matrix transition_matrix(state_count(), state_count());
  emission.setZero(state_count(), full.symbol_count);
  for (Index i = 0; i < state_count(); ++i) {
    const auto block = full.left.middleRows(i * full.symbol_count, full.symbol_count);
    Index x = 0;
    Index k = 0;
    if (block.cwiseAbs().maxCoeff(&x, &k) > 0) emission.row(i) = block.col(k) / block(x, k);
    transition_matrix.row(i) = block.row(x);
    for (x = 0; x < full.symbol_count; ++x) {
      const auto error = (block.row(x) - emission(i, x) * transition_matrix.row(i)).array().abs();
      if ((error > tolerance * block.row(x).array().abs()).any()) return;
    }
  }
  transitions.emplace(std::move(transition_matrix));
}

}  // namespace meanmap

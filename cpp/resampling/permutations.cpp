#include "resampling/permutations.hpp"

#include "linalg/product.hpp"

namespace meanmap {

Permutations::Permutations(UnitIndicesView marked, Vector sizes, bool excludes_adjacent)
    : marked_units(marked),
      unit_sizes(std::move(sizes)),
      excludes_adjacent_units(excludes_adjacent),
      marked_row_counts(marked.rows()) {
  for (Index r = 0; r < marked_units.rows(); ++r) {
    double total = 0;
    for (const auto unit : marked_units.row(r)) total += unit_sizes[unit];
    marked_row_counts[r] = total;
  }
}

Matrix Permutations::compute_adjacent_contribution(const Matrix& diagonal,
                                                   const Matrix& superdiagonal) const {
  const Index unit_count = unit_sizes.size();
  Matrix adjacent_sums(2 * unit_count - 1, diagonal.cols());
  adjacent_sums << diagonal, 2 * superdiagonal;
  Vector pair_counts(adjacent_sums.rows());
  pair_counts << unit_sizes.cwiseAbs2(),
      2 * unit_sizes.head(unit_count - 1).cwiseProduct(unit_sizes.tail(unit_count - 1));
  // A centered kernel sums to zero, so the sum over the other pairs is the negative of these.
  adjacent_sums += pair_counts * (adjacent_sums.colwise().sum() /
                                  (count_rows() * count_rows() - pair_counts.sum()));

  Matrix weights(marked_units.rows(), adjacent_sums.rows());
  Vector w(unit_count);
  for (Index r = 0; r < marked_units.rows(); ++r) {
    w.setConstant(-1 / (count_rows() - marked_row_counts[r]));
    for (const auto unit : marked_units.row(r)) w[unit] = 1 / marked_row_counts[r];
    weights.row(r) << w.cwiseAbs2().transpose(),
        w.head(unit_count - 1).cwiseProduct(w.tail(unit_count - 1)).transpose();
  }
  return matmul(weights, adjacent_sums).transpose();
}

}  // namespace meanmap

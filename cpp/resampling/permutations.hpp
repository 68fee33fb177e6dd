// The resamples of a two-sample test, with the unit sizes that every statistic needs.
#pragma once

#include "resampling/draws.hpp"

namespace meanmap {

struct Permutations {
  Permutations(UnitIndicesView marked, Vector sizes, bool excludes_adjacent);

  UnitIndicesView marked_units;
  Vector unit_sizes;
  // For blocks of a series. Only the observed split keeps adjacent blocks together, so the pairs of
  // rows in the same or adjacent blocks must be excluded.
  bool excludes_adjacent_units;
  Vector marked_row_counts;  // for each resample

  double count_rows() const { return unit_sizes.sum(); }

  // The contribution of those pairs to Σ w(u) w(v) G(u, v), where w is 1/m on the marked units and
  // −1/n on the others, and G is a centered kernel summed over units. Column k of `diagonal` is
  // statistic k's G(u, u), and that of `superdiagonal` its G(u, u + 1). Returns one row per
  // statistic. The excluded pairs are imputed by the mean of the other pairs, and not by zero.
  Matrix compute_adjacent_contribution(const Matrix& diagonal, const Matrix& superdiagonal) const;
};

}  // namespace meanmap

// Feature encodings for the default kernels, from a sample of numeric values, category codes and
// NaNs.
#pragma once

#include <span>
#include <vector>

#include "data/bins.hpp"

namespace meanmap {

// A numeric value becomes (x − center) / scale, or 0 if it is missing. A categorical column is
// one-hot encoded. One missing indicator is appended for each of `missing_indicator_columns`.
struct FeatureEncoder {
  Vector centers;
  Vector scales;
  Vector category_counts;  // zero for a numeric column
  std::span<const Index> missing_indicator_columns;

  template <class T>
  MatrixOf<T> operator()(const Sample& sample) const;
};

// Maps rows to whitened ranks, in which rows that violate a correlation between columns are far
// from the others.
struct RankWhitener {
  std::vector<Index> columns;  // the input column of each feature
  Matrix scores;               // (features, bins), standardized to mean 0 and variance 1
  Matrix whitener;

  // Creates a feature for each numeric column and, up to a size limit, for the most frequent
  // categories.
  static RankWhitener fit(BinIndicesView bins, const Vector& category_counts);

  // Returns the whitened features, with their squared norm as an additional last column.
  template <class T>
  MatrixOf<T> operator()(BinIndicesView bins) const;
};

// Returns (3, columns). Row 0 is the smallest number of decimals that represents a column's values,
// or infinity. Row 1 is the number of significand bits of the narrowest of float16, float32 and
// float64 that does. Row 2 is the number of significant digits if the values were rounded to digits
// rather than decimals, and otherwise infinity.
Matrix detect_precisions(const Sample& sample);

// The number of missing values in each column.
Vector count_missing(const Sample& sample);

}  // namespace meanmap

// Multiple imputation of unknown features, which are NaN, from the nearest training rows.
#pragma once

#include <span>

#include "data/sample.hpp"

namespace meanmap {

struct KnnImputer {
  static constexpr Index imputation_count = 12;

  Matrix candidates;  // a subsample of the training rows
  Vector scales;

  static KnnImputer fit(const Matrix& rows);

  // Returns `imputation_count` consecutive rows for each of the listed points.
  Matrix impute(const Matrix& points, std::span<const Index> incomplete) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("candidates", candidates);
    visit("scales", scales);
  }
};

std::vector<Index> find_incomplete_rows(const Matrix& points);

}  // namespace meanmap

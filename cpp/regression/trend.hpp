// The unpenalized term of a regression: a constant or a linear function.
#pragma once

#include "data/sample.hpp"

namespace meanmap {

// Each vector has one entry per feature, or none for a constant trend.
struct TrendBasis {
  Vector centers;
  Vector scales;
  // Values beyond these bounds count as the center, so that outliers have no leverage on a slope.
  Vector lower_bounds;
  Vector upper_bounds;

  static TrendBasis fit(const Matrix& rows, bool is_robust);

  Index size() const { return 1 + centers.size(); }

  // Row i is p(xᵢ) = (1, (xᵢ − center) / scale).
  Matrix evaluate(const Sample& points) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("centers", centers);
    visit("scales", scales);
    visit("lower_bounds", lower_bounds);
    visit("upper_bounds", upper_bounds);
  }
};

}  // namespace meanmap

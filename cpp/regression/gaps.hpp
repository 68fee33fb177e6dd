// Regions of X in which Y jumps, as a heading does where it wraps around. A smooth mean passes
// through the gap between the two levels, where no outcome of a nearby training row lies.
#pragma once

#include <vector>

#include "linalg/matrix.hpp"

namespace meanmap {

// A ball in the weighted features, within which one column of Y avoids an interval.
struct OutcomeGap {
  Vector center;
  double squared_radius = 0;
  Index column = 0;
  double low = 0;
  double high = 0;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("center", center);
    visit("squared_radius", squared_radius);
    visit("column", column);
    visit("low", low);
    visit("high", high);
  }
};

struct OutcomeGaps {
  Vector feature_weights;
  std::vector<OutcomeGap> gaps;

  // Examines the neighborhoods of the rows with the largest residuals, targets − means.
  static OutcomeGaps find(const Matrix& rows, const Matrix& targets, const Matrix& means,
                          Vector feature_weights);

  // Returns (points, 2 · columns): the bounds of each column's gap at each point, or two zeros.
  Matrix evaluate(const Matrix& points, Index column_count) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("feature_weights", feature_weights);
    visit("gaps", gaps);
  }
};

}  // namespace meanmap

// Class probabilities from the regression of class indicators. Its predictions s may leave [0, 1],
// so they pass through a multinomial logistic link: logit(c) = aᶜ sᶜ + bᶜ log max(sᶜ, floor) + dᶜ.
#pragma once

#include <span>

#include "linalg/matrix.hpp"

namespace meanmap {

struct ClassLink {
  Matrix coefficients;  // (classes, 3)
  double floor = 0;

  // Normalizes the scores, after raising them to `floor`.
  static ClassLink make_identity(Index class_count, double floor);

  // Maximizes the likelihood of cross-validated scores, under a normal prior around the identity.
  static ClassLink fit(const Matrix& scores, std::span<const Index> classes, const Vector& weights);

  // Every probability is positive.
  Matrix compute_probabilities(const Matrix& scores) const;

  template <class Visitor>
  void visit_fields(Visitor& visit) {
    visit("coefficients", coefficients);
    visit("floor", floor);
  }
};

}  // namespace meanmap

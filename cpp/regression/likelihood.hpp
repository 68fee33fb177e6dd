// The likelihood of one observation under a weighted set of outcomes.
#pragma once

#include <span>

#include "regression/support.hpp"

namespace meanmap {

struct Likelihood {
  double log_likelihood;    // log(probability × density), up to an additive constant
  double nearest_distance;  // to the nearest outcome, in standard deviations
};

// `weights` sum to at most 1. `scales` is the noise scale of each column, used when the outcomes
// are too few or too similar to estimate it. `unseen_probability` is assigned to a discrete value
// that no outcome has.
Likelihood estimate_likelihood(const Matrix& outcomes, Vector weights,
                               std::span<const Support> supports, const Vector& scales,
                               const Vector& observation, double unseen_probability);

}  // namespace meanmap

// Distributions over words of a fixed length.
#pragma once

#include <optional>

#include "markov/model.hpp"

namespace meanmap {

// The cosine between two models' distributions over the words of a given length.
double compute_word_score(const MarkovModel& p, const Vector& p_start, const MarkovModel& q,
                          const Vector& q_start, Index length);

// The stationary distribution of a matrix of transition probabilities, if it is unique.
std::optional<Vector> compute_stationary_distribution(ConstView transition);

}  // namespace meanmap

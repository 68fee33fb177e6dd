// λ(P, Q) / √(λ(P, P) λ(Q, Q)), where λ is the spectral radius of the paired matrix.
#pragma once

#include <optional>
#include <span>

#include "markov/model.hpp"

namespace meanmap {

// Scores each of `models` against each of `others` or, if `others` is empty, against each other. If
// a model has λ(P, P) = 0, returns its index in the concatenation of `models` and `others`.
std::optional<Index> compute_score_matrix(std::span<const MarkovModel> models,
                                          std::span<const MarkovModel> others, View out);

}  // namespace meanmap

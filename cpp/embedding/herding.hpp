#pragma once

#include <vector>

#include "kernels/evaluator.hpp"

namespace meanmap {

// Greedily selects `count` candidates with replacement. Each selection minimizes the distance
// between the mean embedding of those selected and the embedding whose values at the candidates are
// `target`.
std::vector<Index> select_by_herding(const GramEvaluator& evaluator, const Sample& candidates,
                                     const Vector& target, Index count);

}  // namespace meanmap

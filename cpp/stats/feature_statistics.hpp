// Statistics that are the squared distance between the two samples' means of some features. They
// need only the features' sums over each unit, which take one pass over the rows.
#pragma once

#include "resampling/permutations.hpp"
#include "stats/combination.hpp"
#include "stats/unit_sums.hpp"

namespace meanmap {

// For each kernel, MMD² under its Nyström approximation (Chatalic et al. 2025). `sums` is an entry
// of UnitSums::landmark_sums.
PermutationStatistics compute_landmark_statistics(const Landmarks& landmarks, ConstView sums,
                                                  const Permutations& permutations);

// For each kernel, the matrix W for which k(x, landmarks) W are the Nyström features.
std::vector<Matrix> compute_landmark_whiteners(const GramEvaluator& evaluator,
                                               const Sample& landmarks);

// Two statistics per binned column: Anderson–Darling for numbers or χ² for categories, and χ² for
// the missing indicator. Constant ones are omitted. Binned columns beyond `category_counts` are
// numeric, and belong to no column of the table.
PermutationStatistics compute_per_column_statistics(BinCountsView counts,
                                                    const Vector& category_counts,
                                                    const Permutations& permutations);

}  // namespace meanmap

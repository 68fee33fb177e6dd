#pragma once

#include <cstdint>

#include "kernels/evaluator.hpp"

namespace meanmap {

// The unbiased MMD² between `subsets` random pairs of subsets of x and y, each of `size` rows.
Vector compute_subset_mmds(const GramEvaluator& evaluator, const Sample& x, const Sample& y,
                           Index subsets, Index size, std::uint64_t seed);

}  // namespace meanmap

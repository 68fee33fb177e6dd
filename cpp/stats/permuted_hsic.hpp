// HSIC under many pairings of y with x. The rows form B consecutive units of equal size.
// A resample pairs unit u of x with unit orders(r, u) of y, row by row. Any rows after the last
// unit are fixed.
#pragma once

#include "resampling/draws.hpp"
#include "stats/combination.hpp"
#include "stats/hsic.hpp"

namespace meanmap {

// The unbiased HSIC. For `blocks` of a series, it excludes the pairs in adjacent blocks.
PermutationStatistics compute_permuted_hsics(const KernelVariable& x, const KernelVariable& y,
                                             Index unit_rows, UnitIndicesView orders, bool blocks);

// In linear time: the squared norm of the covariance between the two variables' Nyström features.
PermutationStatistics compute_landmark_hsics(const KernelVariable& x, const Sample& x_landmarks,
                                             const KernelVariable& y, const Sample& y_landmarks,
                                             Index unit_rows, UnitIndicesView orders);

}  // namespace meanmap

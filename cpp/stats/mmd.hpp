// The squared maximum mean discrepancy, from sums of kernel values.
#pragma once

#include <span>
#include <vector>

#include "kernels/evaluator.hpp"

namespace meanmap {

// The kernel sums within one sample.
struct WithinSampleSums {
  double row_count;
  double pair_sum;   // Σ k(xᵢ, xⱼ) over i < j
  double trace = 0;  // Σ k(xᵢ, xᵢ), which only the biased estimate uses
};

// The V-statistic if biased, else the U-statistic. `cross` is Σ k(xᵢ, yⱼ).
double compute_mmd_squared(const WithinSampleSums& x, const WithinSampleSums& y, double cross,
                           bool biased);

// The number of kernel values that compute_kernel_sums evaluates. The first `count` entries of
// `sizes` are the row counts of `samples`, and the rest those of `others`.
double count_pairs(const std::vector<Index>& sizes, Index count, bool include_within);

// Sets cross(i, j) to Σ k between samples[i] and others[j] or, if there are no `others`, between
// samples i < j. `within_sums` is either empty, or receives the sums of the samples and then the
// others.
void compute_kernel_sums(const GramEvaluator& evaluator, std::span<const Sample> samples,
                         std::span<const Sample> others, bool biased,
                         std::span<WithinSampleSums> within_sums, View cross);

// MMD² of every sample against every other. If there are no `others`, the samples are compared
// among themselves, and the diagonal is zero.
void compute_mmd_matrix(const GramEvaluator& evaluator, std::span<const Sample> samples,
                        std::span<const Sample> others, bool biased, View out);

}  // namespace meanmap

// The kernel sum, chain and Bayes rules on stored Gram matrices. ρ is the ridge, nλ.
#pragma once

#include "data/sample.hpp"

namespace meanmap {

// β = (K + ρI)⁻¹ K α
Vector apply_sum_rule(const Sample& k, const Vector& alpha, double ridge);

// out = (K + ρI)⁻¹ K diag(α)
void apply_chain_rule(const Sample& k, const Vector& alpha, double ridge, View out);

// √D (√D K √D + ρI)⁻¹ √D evidence, with D = diag(max(0, weights)) and evidence of shape (n, q).
Matrix apply_bayes_update(const Sample& k, const Vector& weights, ConstView evidence, double ridge);

}  // namespace meanmap

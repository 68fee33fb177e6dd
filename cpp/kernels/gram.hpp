// Reductions that store a Gram matrix or multiply by it. The evaluator must hold a single kernel.
#pragma once

#include "kernels/evaluator.hpp"

namespace meanmap {

// out = k(a, b)
void store_gram(const GramEvaluator& evaluator, const Sample& a, const Sample& b, View out);

// out = k(a, a), symmetric bit for bit.
void store_gram(const GramEvaluator& evaluator, const Sample& a, View out);

// k(a, b) · weights, of shape (a.rows(), q) for weights of shape (b.rows(), q).
Matrix compute_weighted_sums(const GramEvaluator& evaluator, const Sample& a, const Sample& b,
                             ConstView weights);

// k(aᵢ, aᵢ)
Vector compute_gram_diagonal(const GramEvaluator& evaluator, const Sample& a);

}  // namespace meanmap

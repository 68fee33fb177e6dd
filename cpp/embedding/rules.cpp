#include "embedding/rules.hpp"

#include "embedding/ridge.hpp"

namespace meanmap {

Vector apply_sum_rule(const Sample& k, const Vector& alpha, double ridge) {
  const StoredEvaluator stored;
  const GramMatrix gram(stored, k);
  // β = α − ρ(K + ρI)⁻¹α needs no product with K, but suffers cancellation when the ridge dominates
  // K.
  if (ridge > gram.compute_diagonal().mean())
    return solve_ridge(gram, ridge, gram.multiply_by(Matrix(alpha)));
  return alpha - ridge * solve_ridge(gram, ridge, alpha);
}

void apply_chain_rule(const Sample& k, const Vector& alpha, double ridge, View out) {
  const StoredEvaluator stored;
  compute_ridge_smoother(GramMatrix(stored, k), ridge, alpha, out);
}

Matrix apply_bayes_update(const Sample& k, const Vector& weights, ConstView evidence,
                          double ridge) {
  const StoredEvaluator stored;
  const GramMatrix gram(stored, k, weights);
  return gram.from_support(solve_ridge(gram, ridge, gram.to_support(evidence)));
}

}  // namespace meanmap

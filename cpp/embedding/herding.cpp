#include "embedding/herding.hpp"

#include "kernels/gram.hpp"
#include "runtime/call_context.hpp"

namespace meanmap {

// Selecting candidate c at step t gives a squared distance that is, up to constants,
// (k(c, c)/2 + Σ k(c, earlier selections)) / t − target(c).
std::vector<Index> select_by_herding(const GramEvaluator& evaluator, const Sample& candidates,
                                     const Vector& target, Index count) {
  const Index n = candidates.rows();
  Progress progress(to_double(count));
  // A single row costs as much as twelve rows of a symmetric matrix. The stored matrix is limited
  // to 32 MB.
  const bool is_stored = n <= 2048 && n / 12 <= count;
  WorkMatrix rows(is_stored ? n : 1, n);
  if (is_stored) store_gram(evaluator, candidates, rows);

  std::vector<Index> indices(count);
  Vector similarity_sums = compute_gram_diagonal(evaluator, candidates) / 2;
  for (Index t = 0; t < count; ++t) {
    (similarity_sums * (1 / to_double(t + 1)) - target).minCoeff(&indices[t]);
    if (!is_stored) store_gram(evaluator, candidates.slice(indices[t], 1), candidates, rows);
    similarity_sums += rows.row(is_stored ? indices[t] : 0).transpose();
    progress.advance();
  }
  return indices;
}

}  // namespace meanmap

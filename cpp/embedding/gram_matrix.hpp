#pragma once

#include <vector>

#include "kernels/evaluator.hpp"
#include "linalg/pivoted_cholesky.hpp"

namespace meanmap {

// The Gram matrix K of a sample, evaluated on demand. With weights, it is √D K √D restricted to the
// support of D = diag(weights), the rows of positive weight.
class GramMatrix final : public SymmetricMatrix {
 public:
  GramMatrix(const GramEvaluator& evaluator, const Sample& sample)
      : evaluator_(evaluator), sample_(sample) {}
  GramMatrix(const GramEvaluator& evaluator, const Sample& sample, const Vector& weights);

  Index size() const { return get_support_sample().rows(); }
  Vector compute_diagonal() const override;
  void fill_block(std::span<const Index> indices, View out) const override;
  void fill_rows(std::span<const Index> indices, View out) const override;

  // Writes the block at offset (row, column) that has the shape of `out`.
  void fill_tile(Index row, Index column, View out) const;

  // The same block without a copy if the matrix is stored as contiguous float64, and otherwise
  // evaluated into `workspace`.
  ConstView get_tile_view(Index row, Index column, View workspace) const;

  // This matrix times x.
  Matrix multiply_by(ConstView x) const;

  // to_support returns √D x restricted to the support, for x with one row per sample row.
  // from_support is its transpose.
  Matrix to_support(ConstView x) const;
  Matrix from_support(ConstView x) const;

 private:
  Sample get_support_sample() const { return weighted_ ? sample_.select_rows(support_) : sample_; }
  std::vector<Index> to_sample_indices(std::span<const Index> indices) const;

  const GramEvaluator& evaluator_;
  Sample sample_;
  bool weighted_ = false;
  std::vector<Index> support_;
  Vector sqrt_weights_;
};

}  // namespace meanmap

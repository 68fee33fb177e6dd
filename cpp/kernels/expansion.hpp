// In low dimensions the Gaussian kernel has a short separable expansion, k(x, y) = φ(x)·φ(y), for
// rows inside a bounding box. Sums over pairs then take time linear in the row count. Rows outside
// the box have φ = 0 here, and callers evaluate them with tiles.
#pragma once

#include <optional>
#include <vector>

#include "kernels/evaluator.hpp"

namespace meanmap {

class GaussianExpansion {
 public:
  // Selects the box of lowest estimated cost, or returns nullopt if tiles are cheaper. The
  // computation has `pairs` kernel values, or `products` inner products of summed features.
  static std::optional<GaussianExpansion> make_plan(const GramEvaluator& evaluator,
                                                    std::span<const Sample> samples, double pairs,
                                                    double products);

  // The indices of the rows of samples[sample] that lie outside the box.
  const std::vector<Index>& outside_indices(Index sample) const { return outside_indices_[sample]; }

  // An upper bound on the fraction of the pairs that must be evaluated with tiles.
  double tiled_fraction() const { return tiled_fraction_; }

  // Returns Σ weightsᵢ φ(xᵢ), with one row per sample. Null `weights` means all ones.
  Matrix sum_features(std::span<const Sample> samples, const double* weights = nullptr) const;

  // φ(xᵢ)·sum
  Vector evaluate_at(const Sample& points, const Matrix& sum) const;

  // One column's factor of φ: `basis` times the Chebyshev polynomials of (x − center) · scale.
  struct Axis {
    double low, high, center, scale;
    Matrix basis;
  };

 private:
  struct Features;

  bool contains_row(const Sample& sample, Index row) const;

  std::vector<Axis> axes_;
  // φ is stored as a matrix. Its rows index the products of the terms of the first half of the
  // axes, and its columns those of the second half.
  Index height_ = 1;
  Index width_ = 1;
  double tiled_fraction_ = 0;
  Index max_node_count_ = 0;  // over all axes
  std::vector<std::vector<Index>> outside_indices_;
};

}  // namespace meanmap

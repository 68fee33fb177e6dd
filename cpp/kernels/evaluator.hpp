// A GramEvaluator computes blocks of a Gram matrix. Reductions depend only on this interface.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "data/sample.hpp"

namespace meanmap {

class GramEvaluator {
 public:
  virtual ~GramEvaluator() = default;

  // An evaluator may hold several kernels, which are evaluated together.
  virtual Index kernel_count() const { return 1; }

  // The preferred side length of a square tile. A multiple of 240.
  virtual Index tile_size() const { return 240; }

  // Approximate CPU cycles per pair.
  virtual double estimate_cost(Index feature_count) const = 0;

  // out(kernel_index · a.rows() + i, j) = k(aᵢ, bⱼ). With Part::upper, a and b are the same rows,
  // and only the entries i < j are guaranteed to be set.
  virtual void fill(const Sample& a, const Sample& b, Part part, View out) const = 0;

  // The precondition of the functions whose output holds a single kernel.
  void check_single_kernel() const {
    if (kernel_count() != 1)
      throw std::logic_error("expected an evaluator with kernel_count() == 1");
  }

  // Σ k(aᵢ, bⱼ) over the pairs that `fill` sets. Requires a single kernel.
  virtual double sum(const Sample& a, const Sample& b, Part part) const;

  // out(units[i], kernel_index · b.rows() + j) += k(aᵢ, bⱼ), over the same pairs.
  virtual void accumulate_by_unit(const Sample& a, const Index* units, const Sample& b, Part part,
                                  View out) const;

  // out[i] = k(aᵢ, aᵢ). Requires a single kernel.
  virtual void fill_diagonal(const Sample& a, double* out) const;

  // Whether `sum` takes time linear in the row count, so that tiling it would be slower.
  virtual bool sums_in_linear_time() const { return false; }

  // Whether the samples are rows of a precomputed Gram matrix.
  virtual bool is_stored() const { return false; }

  // The reciprocal bandwidths, if this is a single Gaussian kernel.
  virtual std::optional<Vector> get_gaussian_weights() const { return std::nullopt; }
};

// A precomputed Gram matrix. The samples are views of its rows, and k(aᵢ, bⱼ) is the entry of row
// aᵢ in column b.get_base_index(j).
class StoredEvaluator final : public GramEvaluator {
 public:
  double estimate_cost(Index /*feature_count*/) const override { return 2; }
  void fill(const Sample& a, const Sample& b, Part part, View out) const override;
  void fill_diagonal(const Sample& a, double* out) const override;
  bool is_stored() const override { return true; }
};

// The concatenation of the kernels of several evaluators.
class StackedEvaluator final : public GramEvaluator {
 public:
  explicit StackedEvaluator(std::vector<std::unique_ptr<GramEvaluator>> evaluators)
      : evaluators_(std::move(evaluators)) {}

  Index kernel_count() const override;
  double estimate_cost(Index feature_count) const override;
  void fill(const Sample& a, const Sample& b, Part part, View out) const override;
  void accumulate_by_unit(const Sample& a, const Index* units, const Sample& b, Part part,
                          View out) const override;

 private:
  std::vector<std::unique_ptr<GramEvaluator>> evaluators_;
};

}  // namespace meanmap

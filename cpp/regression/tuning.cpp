#include "regression/tuning.hpp"

#include <limits>

#include "data/subsample.hpp"
#include "kernels/gram.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr Index full_grid_rows = 448;

struct Candidate {
  Index kernel = 0;
  Index ridge = 0;
  double error = std::numeric_limits<double>::infinity();
};

// The cross-validation errors on one subsample.
class SubsampleSearch {
 public:
  SubsampleSearch(const SearchGrid& grid, const TrainingData& data,
                  const RegressionOptions& options, Index max_rows)
      : grid_(grid),
        max_rank_(options.max_rank),
        has_linear_trend_(options.has_linear_trend),
        data_(data.select(sample_stratified_indices(data.row_count(), max_rows))),
        rows_(sample_stratified_indices(row_count(), row_count())) {
    if (!has_linear_trend_ && !allows_linear_trend(data.row_count(), data.rows.cols())) {
      has_linear_trend_ = false;
    }
    if (has_linear_trend_ != false) basis_ = TrendBasis::fit(data_.rows, options.is_robust);
    const double unit =
        compute_gram_diagonal(*grid.kernels[0], Sample(data_.rows)).cwiseAbs().mean();
    ridges_ = grid.ridges * (unit > 0 ? unit : 1);
    if (options.ridge) {
      ridges_ = Vector::Constant(
          1, *options.ridge / to_double(data.row_count()) * to_double(row_count()));
    }
  }

  Index row_count() const { return data_.row_count(); }
  Index ridge_count() const { return ridges_.size(); }
  double get_ridge(Index k) const { return ridges_[k]; }

  // The best ridge for a kernel: of them all, or the first local minimum from `start`.
  Candidate find_best_ridge(Index kernel, std::optional<Index> start) const {
    Candidate best;
    // What a factor omits acts as noise, so it only needs to be small relative to the ridge.
    with_errors(kernel, ridges_[std::max<Index>(start.value_or(0) - 1, 0)],
                [&](const auto& evaluate) {
                  const auto improves = [&](Index k) {
                    if (k < 0 || k >= ridge_count()) return false;
                    const double error = evaluate(k);
                    return error < best.error && (best = {kernel, k, error}, true);
                  };
                  for (Index k = ridge_count() - 1; !start && k >= 0; --k) improves(k);
                  if (start) descend_from(*start, improves);
                });
    return best;
  }

  // The widest kernel under the largest ridge, which leaves little but the trend.
  Candidate evaluate_simplest() const {
    Candidate simplest{std::ssize(grid_.kernels) - 1, ridge_count() - 1};
    with_errors(simplest.kernel, 1e-3 * ridges_[simplest.ridge],
                [&](const auto& evaluate) { simplest.error = evaluate(simplest.ridge); });
    return simplest;
  }

 private:
  // Calls action(evaluate), where evaluate(k) is the error of the kernel under ridge k.
  template <class Action>
  void with_errors(Index kernel, double trace_tolerance, const Action& action) const {
    const GramEvaluator& evaluator = *grid_.kernels[kernel];
    const LowRankFactor factor =
        factor_gram_matrix(evaluator, Sample(data_.rows), {max_rank_, trace_tolerance});
    const RidgeProblem problem(evaluator, data_, basis_, factor, rows_, 0);
    action([&](Index k) {
      return problem.cross_validate(problem.solve(ridges_[k]), rows_, has_linear_trend_).log_error;
    });
  }

  const SearchGrid& grid_;
  Index max_rank_;
  std::optional<bool> has_linear_trend_;
  TrainingData data_;
  std::vector<Index> rows_;
  TrendBasis basis_;
  Vector ridges_;
};

}  // namespace

GridPoint search_grid(const SearchGrid& grid, const TrainingData& data,
                      const RegressionOptions& options) {
  const Index kernel_count = std::ssize(grid.kernels);
  Progress progress(2);
  std::optional<SubsampleSearch> search(std::in_place, grid, data, options, full_grid_rows);
  std::vector<Candidate> by_kernel(kernel_count);
  parallel_for(kernel_count, estimate_work(1000, search->row_count(), kernel_count),
               [&](Index k) { by_kernel[k] = search->find_best_ridge(k, std::nullopt); });
  Candidate best = std::ranges::min(by_kernel, {}, &Candidate::error);
  progress.advance();

  if (std::min(grid.max_rows, data.row_count()) > full_grid_rows) {
    search.emplace(grid, data, options, grid.max_rows);
    descend_from(std::exchange(best, {}).kernel, [&](Index k) {
      if (k < 0 || k >= kernel_count) return false;
      const Candidate candidate = search->find_best_ridge(k, by_kernel[k].ridge);
      return candidate.error < best.error && (best = candidate, true);
    });
  }
  const Candidate simplest = search->evaluate_simplest();
  if (!(best.error < simplest.error - chance_gain / to_double(search->row_count())))
    best = simplest;
  // A tuned ridge is the ratio of noise to signal, which does not depend on the number of rows.
  return {best.kernel, options.ridge.value_or(search->get_ridge(best.ridge))};
}

}  // namespace meanmap

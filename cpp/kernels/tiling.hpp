// The partition of a Gram matrix into tasks and tiles, for use by reductions.
#pragma once

#include <vector>

#include "kernels/evaluator.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

// One task: rows [row, row + a.rows()) against rows [column, column + b.rows()). It is either one
// tile on the diagonal, with Part::upper, or a rectangle of full tiles.
struct Strip {
  Index row;
  Index column;
  Sample a;
  Sample b;
  Part part;

  double pair_count() const {
    return estimate_work(a.rows(), b.rows()) / (part == Part::upper ? 2 : 1);
  }
};

// Strips that cover all pairs of a and b, or the pairs i < j of a with itself. The partition
// depends only on the sizes. Strip offsets are multiples of the evaluator's tile size.
class Tiling {
 public:
  Tiling(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part);

  // Calls fold(strip, map(strip)) for every strip: the maps in parallel, the folds in a fixed
  // order. `extra_cost` is the reduction's own cost in cycles per pair.
  template <class Map, class Fold>
  void fold(double extra_cost, const Map& map, const Fold& fold) const {
    Progress progress(pair_count_);
    parallel_fold(
        std::ssize(strips_), pair_count_ * (cost_ + extra_cost),
        [&](Index task) {
          auto result = map(strips_[task]);
          progress.advance(strips_[task].pair_count());
          return result;
        },
        [&](Index task, const auto& result) { fold(strips_[task], result); });
  }

  template <class Action>
  void for_each_strip(double extra_cost, const Action& action) const {
    const auto map = [&](const Strip& strip) {
      action(strip);
      return true;
    };
    fold(extra_cost, map, [](const Strip&, bool) {});
  }

 private:
  std::vector<Strip> strips_;
  double pair_count_ = 0;
  double cost_;
};

// Evaluates one tile for all kernels. With Part::upper, the entries on and below the diagonal are
// zero.
void fill_tile(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part,
               View out);

// Calls action(row, column, tile) on this thread for each tile that covers the pairs.
void for_each_tile(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part,
                   FunctionRef<void(Index row, Index column, View tile)> action);

}  // namespace meanmap

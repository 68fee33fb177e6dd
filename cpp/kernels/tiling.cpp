#include "kernels/tiling.hpp"

namespace meanmap {

Tiling::Tiling(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part)
    : cost_(evaluator.estimate_cost(a.feature_count())) {
  const Index tile_size = evaluator.tile_size();
  // Tall strips amortize the packing of b over more rows. Short strips balance the load of small
  // jobs.
  const Index tile_count = ceil_div(a.rows(), tile_size) * ceil_div(b.rows(), tile_size);
  const Index tiles_per_strip =
      std::max(std::min<Index>(4, tile_count / 64), a.rows() / tile_size / 8);
  const Index height = tile_size * std::max<Index>(1, tiles_per_strip);
  const auto add_strip = [&](Index row, Index rows, Index column, Index columns, Part strip_part) {
    strips_.push_back({row, column, a.slice(row, rows), b.slice(column, columns), strip_part});
    pair_count_ += strips_.back().pair_count();
  };
  for (Index column = 0; column < b.rows(); column += tile_size) {
    const Index columns = std::min(tile_size, b.rows() - column);
    const Index rows = part == Part::upper ? column : a.rows();
    for (Index row = 0; row < rows; row += height) {
      add_strip(row, std::min(height, rows - row), column, columns, Part::full);
    }
    if (part == Part::upper) add_strip(column, columns, column, columns, Part::upper);
  }
}

void fill_tile(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part,
               View out) {
  evaluator.fill(a, b, part, out);
  if (part == Part::full) return;
  for (Index row = 0; row < out.rows(); ++row) out.row(row).head(row % a.rows() + 1).setZero();
}

void for_each_tile(const GramEvaluator& evaluator, const Sample& a, const Sample& b, Part part,
                   FunctionRef<void(Index, Index, View)> action) {
  const Index tile_size = evaluator.tile_size();
  WorkMatrix workspace(evaluator.kernel_count() * std::min(tile_size, a.rows()),
                       std::min(tile_size, b.rows()));
  for (Index column = 0; column < b.rows(); column += tile_size) {
    const Sample columns = b.slice(column, std::min(tile_size, b.rows() - column));
    for (Index row = 0; row < (part == Part::upper ? column + 1 : a.rows()); row += tile_size) {
      if (row + column > 0) check_interrupt();
      const Sample rows = a.slice(row, std::min(tile_size, a.rows() - row));
      auto tile = workspace.topLeftCorner(evaluator.kernel_count() * rows.rows(), columns.rows());
      fill_tile(evaluator, rows, columns, row == column ? part : Part::full, tile);
      action(row, column, tile);
    }
  }
}

}  // namespace meanmap

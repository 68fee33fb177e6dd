#include "linalg/product.hpp"

#include "linalg/small_product.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// Packing the operands of a tile this wide takes a few percent of the time of their product.
constexpr Index max_tile_size = 576;
// The diagonal of a triangular result is covered by squares no larger than this.
constexpr Index max_diagonal_block_size = 48;
// About ten milliseconds of work, between interrupt checks.
constexpr double work_per_step = estimate_work(max_tile_size, max_tile_size, 512);

template <class T>
struct Operands {
  using View = Eigen::Ref<MatrixOf<T>>;

  const Eigen::Ref<const MatrixOf<T>>& a;
  const Eigen::Ref<const MatrixOf<T>>& b;
  Transposed transposed;
  T factor;

  Index depth() const { return transposed == Transposed::left ? a.rows() : a.cols(); }

  // Adds terms [k, k + count) of the block of the product at offset (row, column).
  void add_block(FloatView c, Index row, Index column, Index k, Index count) const {
    c.noalias() +=
        factor * a.block(k, row, count, c.rows()).transpose() * b.block(k, column, count, c.cols());
  }
  void add_block(meanmap::View c, Index row, Index column, Index k, Index count) const {
    const Index rows = c.rows();
    const Index columns = c.cols();
    if (transposed != Transposed::right && SmallProduct::supports_shape(count, columns)) {
      const bool is_transposed = transposed == Transposed::left;
      const Index stride = a.outerStride();
      SmallProduct{is_transposed ? &a.coeffRef(k, row) : &a.coeffRef(row, k),
                   is_transposed ? 1 : stride,
                   is_transposed ? stride : 1,
                   &b.coeffRef(k, column),
                   b.outerStride(),
                   count,
                   factor,
                   true}
          .write_to(c.data(), c.outerStride(), rows, columns);
      return;
    }
    const auto left = [&] { return a.block(row, k, rows, count); };
    const auto right = [&] { return b.block(k, column, count, columns); };
    switch (transposed) {
      case Transposed::neither:
        c.noalias() += factor * left() * right();
        break;
      case Transposed::left:
        c.noalias() += factor * a.block(k, row, count, rows).transpose() * right();
        break;
      case Transposed::right:
        c.noalias() += factor * left() * b.block(column, k, columns, count).transpose();
        break;
    }
  }

  void add_tile(View c, Index row, Index column, Part part) const {
    const Index half = round_up(c.rows() / 2, 8);
    if (part == Part::upper && c.rows() > max_diagonal_block_size) {
      const Index remaining = c.cols() - half;
      add_tile(c.topLeftCorner(half, half), row, column, Part::upper);
      add_tile(c.topRightCorner(half, remaining), row, column + half, Part::full);
      add_tile(c.bottomRightCorner(c.rows() - half, remaining), row + half, column + half,
               Part::upper);
      return;
    }
    const auto step = static_cast<Index>(work_per_step / to_double(c.size()));
    for (Index k = 0; k < depth(); k += step) {
      if (k > 0) check_interrupt();
      add_block(c, row, column, k, std::min(step, depth() - k));
    }
  }
};

// The size of equal tiles that cover `size`. There are at least `min_tiles`, unless they would be
// smaller than 48.
Index compute_tile_size(Index size, Index min_tiles) {
  const Index tile_count = std::max(ceil_div(size, max_tile_size), std::min(min_tiles, size / 48));
  return round_up(ceil_div(size, tile_count), 24);
}

template <class T>
void add_in_tiles(Eigen::Ref<MatrixOf<T>>& c, const Operands<T>& operands, Part part) {
  if (c.size() == 0 || operands.depth() == 0) return;
  // A matrix-vector product is memory-bound, at about one cycle per entry.
  const double work =
      estimate_work(c.size(), operands.depth()) / std::min({c.rows(), c.cols(), Index{4}});
  if (work < 4 * min_parallel_work) {
    operands.add_tile(c, 0, 0, part);
    return;
  }
  const Index width = compute_tile_size(c.cols(), part == Part::upper ? 4 : 2);
  const Index column_tile_count = ceil_div(c.cols(), width);
  const Index height =
      part == Part::upper ? width : compute_tile_size(c.rows(), column_tile_count > 1 ? 1 : 2);
  parallel_for(ceil_div(c.rows(), height) * column_tile_count, work, [&](Index task) {
    const Index row = task / column_tile_count * height;
    const Index column = task % column_tile_count * width;
    if (part == Part::upper && column < row) return;
    operands.add_tile(
        c.block(row, column, std::min(height, c.rows() - row), std::min(width, c.cols() - column)),
        row, column, column == row ? part : Part::full);
  });
}

}  // namespace

void add_product(View c, double factor, ConstView a, ConstView b, Transposed transposed,
                 Part part) {
  add_in_tiles<double>(c, {a, b, transposed, factor}, part);
}

void subtract_product(FloatView c, ConstFloatView a, ConstFloatView b, Part part) {
  add_in_tiles<float>(c, {a, b, Transposed::left, -1}, part);
}

void set_product(View c, ConstView a, ConstView b) {
  if (SmallProduct::supports_shape(b.rows(), b.cols()) &&
      estimate_work(c.size(), b.rows()) < 16 * min_parallel_work) {
    SmallProduct{a.data(), a.outerStride(), 1, b.data(), b.outerStride(), b.rows(), 1, false}
        .write_to(c.data(), c.outerStride(), c.rows(), c.cols());
    return;
  }
  c.setZero();
  add_product(c, 1, a, b);
}

Matrix matmul(ConstView a, ConstView b, Transposed transposed) {
  Matrix c = Matrix::Zero(transposed == Transposed::left ? a.cols() : a.rows(),
                          transposed == Transposed::right ? b.rows() : b.cols());
  add_product(c, 1, a, b, transposed);
  return c;
}

}  // namespace meanmap

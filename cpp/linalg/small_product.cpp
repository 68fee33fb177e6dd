#include "linalg/small_product.hpp"

#include "linalg/register_block.hpp"

namespace meanmap {
namespace {

constexpr Index width = packet_size<double>;

// Computes the block of c at `column`. Its first `skipped_columns` columns overlap an earlier
// block, and are not accumulated again.
template <Index Rows, int Packets>
[[gnu::always_inline]] inline void multiply_block(const SmallProduct& p, const double* a, double* c,
                                                  Index c_stride, Index column,
                                                  Index skipped_columns) {
  using Row = Lanes<double, Packets>;
  Row totals[Rows];
#pragma GCC unroll 8
  for (Index r = 0; r < Rows; ++r) totals[r] = 0.0;
  accumulate_block(
      totals, p.depth,
      [&](Index r, Index k) { return a[r * p.a_row_stride + k * p.a_depth_stride]; }, p.b + column,
      p.b_stride, [](Row total, Row x, Row y, Index) { return madd(x, y, total); });
  c += column;
#pragma GCC unroll 8
  for (Index r = 0; r < Rows; ++r, c += c_stride) {
    Row value = totals[r] * p.factor;
    if (p.accumulate)
      value =
          (skipped_columns > 0 ? value - value.keep_first(skipped_columns) : value) + Row::load(c);
    value.store(c);
  }
}

template <Index Rows, int Packets>
[[gnu::always_inline]] inline void multiply_columns(const SmallProduct& p, const double* a,
                                                    double* c, Index c_stride, Index column,
                                                    Index columns) {
  // Four remaining packets are faster as 2 + 2 than as 3 + 1.
  const auto has_room = [&](Index remaining) {
    return remaining >= Packets * width && (Packets != 3 || remaining / width != 4);
  };
  for (; has_room(columns - column); column += Packets * width) {
    multiply_block<Rows, Packets>(p, a, c, c_stride, column, 0);
  }
  if constexpr (Packets > 1) {
    multiply_columns<Rows, (Packets + 1) / 2>(p, a, c, c_stride, column, columns);
  } else if (column < columns) {
    multiply_block<Rows, 1>(p, a, c, c_stride, columns - width, width - (columns - column));
  }
}

template <Index Rows>
void multiply_rows(const SmallProduct p, const double* a, double* c, Index c_stride, Index rows,
                   Index columns) {
  for (; rows >= Rows; rows -= Rows, a += Rows * p.a_row_stride, c += Rows * c_stride) {
    // A single row needs more packets to saturate the FMA units.
    multiply_columns<Rows, Rows == 1 ? 8 : block_packets>(p, a, c, c_stride, 0, columns);
  }
  if constexpr (Rows > 1) {
    if (rows > 0) multiply_rows<Rows / 2>(p, a, c, c_stride, rows, columns);
  }
}

}  // namespace

// b is read once per block of rows of c, so it must fit in the L2 cache.
bool SmallProduct::supports_shape(Index depth, Index columns) {
  return columns >= width && columns <= 160 && depth * columns <= 1 << 14;
}

void SmallProduct::write_to(double* c, Index c_stride, Index rows, Index columns) const {
  multiply_rows<block_height>(*this, a, c, c_stride, rows, columns);
}

}  // namespace meanmap

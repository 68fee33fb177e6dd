// The innermost loop of small products and of the tile engine.
#pragma once

#include "linalg/lanes.hpp"

namespace meanmap {

// A block of this many rows and packets, with one row of each operand, fills the vector registers.
inline constexpr Index block_height = vector_registers / 4;
inline constexpr int block_packets = 3;

// totals[r] = term(totals[r], x(r, k), row k of y, k) for each k below `depth`.
template <class Row, std::size_t Rows, class X, class Term>
[[gnu::always_inline]] inline void accumulate_block(Row (&totals)[Rows], Index depth, const X& x,
                                                    const typename Row::Scalar* y, Index y_stride,
                                                    const Term& term) {
#pragma GCC unroll 2
  for (Index k = 0; k < depth; ++k, y += y_stride) {
    const Row row = Row::load(y);
#pragma GCC unroll 8
    for (Index r = 0; r < Index{Rows}; ++r) totals[r] = term(totals[r], Row(x(r, k)), row, k);
  }
}

}  // namespace meanmap

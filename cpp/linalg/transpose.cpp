#include "linalg/transpose.hpp"

#include "linalg/lanes.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

void copy_transposed(ConstView from, View to) {
  constexpr Index step = packet_size<double>;
  // A band of this many source rows stays in cache while it is read from left to right.
  constexpr Index band = 64;
  const Index rows = from.rows() / step * step;
  const Index columns = from.cols() / step * step;
  for (Index top = 0; top < rows; top += band) {
    for (Index j = 0; j < columns; j += step) {
      for (Index i = top; i < std::min(rows, top + band); i += step) {
        transpose_square(&from.coeffRef(i, j), from.outerStride(), &to(j, i), to.outerStride());
      }
    }
  }
  for (Index i = rows; i < from.rows(); ++i) to.col(i) = from.row(i).transpose();
  for (Index j = columns; j < from.cols(); ++j) to.row(j) = from.col(j).transpose();
}

void mirror_upper_triangle(View square) {
  const Index n = square.rows();
  parallel_for_chunks(n, 32, estimate_work(n, n), [&](Index begin, Index count) {
    copy_transposed(square.block(0, begin, begin, count), square.block(begin, 0, count, begin));
    for (Index i = begin; i < begin + count; ++i) {
      for (Index j = begin; j < i; ++j) square(i, j) = square(j, i);
    }
  });
}

}  // namespace meanmap

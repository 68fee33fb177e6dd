// Matrix-vector products in strips of rows. Streaming several rows at once has a higher memory
// throughput, and the vector is read and written once per strip.
#pragma once

#include "linalg/lanes.hpp"
#include "linalg/matrix.hpp"

namespace meanmap {

inline constexpr Index strip_height = 8;

// A non-owning view of a block of a float or double matrix.
template <class T>
struct RowBlock {
  template <class Block>
  explicit RowBlock(const Block& block)
      : first(block.data()),
        stride(block.outerStride()),
        rows(block.rows()),
        columns(block.cols()) {}

  // y += factor · Aᵀx
  void add_transposed_matvec(T factor, const T* x, T* y) const {
    for_each_strip([&]<Index Rows>(Index top) {
      const T* a = first + top * stride;
      Value weights[Rows];
      for (Index r = 0; r < Rows; ++r) weights[r] = factor * x[top + r];
      Index j = 0;
      for (; j + Value::size <= columns; j += Value::size) {
        Value total = Value::load(y + j);
#pragma GCC unroll 8
        for (Index r = 0; r < Rows; ++r)
          total = madd(weights[r], Value::load(a + r * stride + j), total);
        total.store(y + j);
      }
      for (; j < columns; ++j) {
        T total = 0;
        for (Index r = 0; r < Rows; ++r) total += x[top + r] * a[r * stride + j];
        y[j] += factor * total;
      }
    });
  }

  // y += factor · Ax
  void add_matvec(T factor, const T* x, T* y) const {
    for_each_strip([&]<Index Rows>(Index top) {
      const T* a = first + top * stride;
      Value totals[Rows];
      for (Value& total : totals) total = T{0};
      Index j = 0;
      for (; j + Value::size <= columns; j += Value::size) {
        const Value part = Value::load(x + j);
#pragma GCC unroll 8
        for (Index r = 0; r < Rows; ++r)
          totals[r] = madd(part, Value::load(a + r * stride + j), totals[r]);
      }
#pragma GCC unroll 8
      for (Index r = 0; r < Rows; ++r) {
        T total = totals[r].sum();
        for (Index k = j; k < columns; ++k) total += x[k] * a[r * stride + k];
        y[top + r] += factor * total;
      }
    });
  }

  const T* first;
  Index stride, rows, columns;

 private:
  using Value = Lanes<T, 1>;

  template <class Action>
  [[gnu::always_inline]] void for_each_strip(const Action& action) const {
    Index top = 0;
    for (; top + strip_height <= rows; top += strip_height)
      action.template operator()<strip_height>(top);
    for (; top < rows; ++top) action.template operator()<1>(top);
  }
};

// x ← U⁻ᵀx for upper triangular U, on one thread. The strips are aligned to the last row, so that
// the width to the right of each diagonal block is a multiple of the packet size.
template <class U, class T>
void forward_substitute(const U& u, T* x) {
  const Index n = u.rows();
  for (Index top = 0, end = (n - 1) % strip_height + 1; top < n; top = end, end += strip_height) {
    for (Index i = top; i < end; ++i) {
      T residual = x[i];
      for (Index k = top; k < i; ++k) residual -= x[k] * u(k, i);
      x[i] = residual * (1 / u(i, i));
    }
    RowBlock<T>(u.block(top, end, end - top, n - end)).add_transposed_matvec(-1, x + top, x + end);
  }
}

// x ← U⁻¹x
template <class U, class T>
void back_substitute(const U& u, T* x) {
  const Index n = u.rows();
  for (Index end = n; end > 0; end -= strip_height) {
    const Index top = std::max<Index>(end - strip_height, 0);
    RowBlock<T>(u.block(top, end, end - top, n - end)).add_matvec(-1, x + end, x + top);
    for (Index i = end - 1; i >= top; --i) {
      T residual = x[i];
      for (Index k = end - 1; k > i; --k) residual -= x[k] * u(i, k);
      x[i] = residual * (1 / u(i, i));
    }
  }
}

}  // namespace meanmap

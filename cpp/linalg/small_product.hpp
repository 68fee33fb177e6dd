#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

// c = factor · a b, or c += factor · a b, for operands that fit in cache, where Eigen would spend
// as long packing as multiplying. The strides of a are arbitrary, so it may be a transpose. b and c
// have at least one packet of columns.
struct SmallProduct {
  const double* a;
  Index a_row_stride;
  Index a_depth_stride;
  const double* b;
  Index b_stride;
  Index depth;
  double factor;
  bool accumulate;

  static bool supports_shape(Index depth, Index columns);
  void write_to(double* c, Index c_stride, Index rows, Index columns) const;
};

}  // namespace meanmap

// Detection of serial dependence between the rows of a sample, and estimation of its range.
#pragma once

#include <span>

#include "data/sample.hpp"

namespace meanmap {

// The type and standardization of each column. NaN is a missing value.
struct ColumnScales {
  Vector centers;
  Vector robust_scales;
  Vector category_counts;  // zero for a numeric column
};

// The sufficient statistics for serial dependence of rows [first, first + block.rows()) of a sample
// of `rows` rows. The results are additive over the blocks of a sample.
Matrix compute_serial_moments(const Sample& block, Index first, Index rows,
                              const ColumnScales& scales);

struct SerialMoments {
  ConstView sums;
  Index row_count;
};

struct SerialDependence {
  bool is_serial;
  double block_length;  // blocks of this many rows are nearly independent unless adjacent
};

// Tests one sample, or two samples that come from the same process under the null hypothesis.
SerialDependence detect_serial_dependence(std::span<const SerialMoments> samples,
                                          const Vector& category_counts);

}  // namespace meanmap

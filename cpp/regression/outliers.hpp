#pragma once

#include <limits>
#include <span>

namespace meanmap {

struct Interval {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  bool contains(double value) const { return value >= low && value <= high; }
};

// An interval that excludes only the isolated values of a column, such as a sentinel of −999: at
// most 5% at each end, beyond a gap of several times the range of the others. Its bounds lie
// halfway across those gaps, and are infinite where there is none.
Interval find_inlier_interval(std::span<const double> sorted);

}  // namespace meanmap

#include "regression/outliers.hpp"

#include <algorithm>

#include "runtime/common.hpp"

namespace meanmap {

Interval find_inlier_interval(std::span<const double> sorted) {
  constexpr Index min_rows = 10;
  constexpr Index min_distinct = 8;
  const Index n = std::ssize(sorted);
  if (n < min_rows) return {};
  Index low = std::max<Index>(n / 20, 1);
  Index high = n - 1 - low;
  if (sorted[low] == sorted[high]) return {};
  Index distinct_count = 1;
  for (Index i = low; i < high; ++i) distinct_count += Index{sorted[i] != sorted[i + 1]};
  // The range of a few distinct values is a poor measure of their scale.
  const double gap_ratio = distinct_count >= min_distinct ? 3 : 100;
  const auto is_inlier_gap = [&](Index i) {
    return sorted[i + 1] - sorted[i] <= gap_ratio * (sorted[high] - sorted[low]);
  };
  for (Index previous = 0; high - low > previous;) {
    previous = high - low;
    while (low > 0 && is_inlier_gap(low - 1)) --low;
    while (high < n - 1 && is_inlier_gap(high)) ++high;
  }
  Interval interval;
  if (low > 0) interval.low = sorted[low - 1] / 2 + sorted[low] / 2;
  if (high < n - 1) interval.high = sorted[high] / 2 + sorted[high + 1] / 2;
  return interval;
}

}  // namespace meanmap

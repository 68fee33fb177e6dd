#include "data/robust_scale.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>

#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

constexpr Index max_distinct_values = 1024;

// LSD radix sort on integer keys that have the order of the doubles. From a few hundred values on,
// it is several times as fast as a comparison sort.
void radix_sort(std::vector<double>& values) {
  if (values.size() < 256) {
    std::ranges::sort(values);
    return;
  }
  const auto to_sort_key = [](double value) {
    const auto bits = std::bit_cast<std::int64_t>(value);
    return static_cast<std::uint64_t>(bits ^ ((bits >> 63) | std::numeric_limits<Index>::min()));
  };
  std::array<std::array<Index, 256>, 8> counts{};
  for (const double value : values) {
    for (int byte = 0; byte < 8; ++byte) ++counts[byte][to_sort_key(value) >> 8 * byte & 255];
  }
  std::vector<double> buffer(values.size());
  for (int byte = 0; byte < 8; ++byte) {
    check_interrupt();
    auto& starts = counts[byte];
    if (starts[to_sort_key(values[0]) >> 8 * byte & 255] == std::ssize(values)) continue;
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Index{0});
    for (const double value : values)
      buffer[starts[to_sort_key(value) >> 8 * byte & 255]++] = value;
    values.swap(buffer);
  }
}

// Distinct values in ascending order. Value k represents the ranks [starts[k], starts[k + 1]).
struct ValueCounts {
  std::vector<double> values;
  std::vector<double> starts;

  // The number of pairs that differ by at most a bound, and the nearest differences on either side
  // of that bound.
  struct PairCounts {
    double count = 0;
    double max_below = 0;
    double min_above = std::numeric_limits<double>::infinity();
  };

  PairCounts count_pairs_within(double bound) const {
    PairCounts pair_counts;
    for (std::size_t high = 1, low = 0; high < values.size(); ++high) {
      while (values[high] - values[low] > bound) ++low;
      pair_counts.count += (starts[high + 1] - starts[high]) * (starts[high] - starts[low]);
      pair_counts.max_below = std::max(pair_counts.max_below, values[high] - values[low]);
      if (low > 0)
        pair_counts.min_above = std::min(pair_counts.min_above, values[high] - values[low - 1]);
    }
    return pair_counts;
  }
};

ValueCounts count_values(std::span<const double> sorted) {
  const Index n = std::ssize(sorted);
  Index distinct_count = 1;
  for (Index i = 1; i < n; ++i) distinct_count += Index{sorted[i] != sorted[i - 1]};
  const Index group_size = ceil_div(distinct_count, max_distinct_values);
  ValueCounts value_counts{{}, {0}};
  for (Index i = 1, begin = 0, distinct_seen = 0; i <= n; ++i) {
    if (i < n && (sorted[i] == sorted[i - 1] || ++distinct_seen % group_size != 0)) continue;
    value_counts.values.push_back(sorted[(begin + i) / 2]);
    value_counts.starts.push_back(to_double(begin = i));
  }
  return value_counts;
}

}  // namespace

std::vector<double> get_sorted_column(const Sample& sample, Index k) {
  std::vector<double> column(sample.rows());
  sample.read_column(k, column.data());
  std::erase_if(column, [](double value) { return std::isnan(value); });
  radix_sort(column);
  return column;
}

// Geometric bisection on the difference. Each step moves a bound to a difference that occurs in the
// data.
double compute_robust_scale(std::span<const double> sorted) {
  if (sorted.empty() || sorted.front() == sorted.back()) return 1;
  const ValueCounts value_counts = count_values(sorted);
  double low = value_counts.count_pairs_within(0).min_above;
  double high = value_counts.values.back() - value_counts.values.front();
  if (!(low <= high)) return 1;
  const double median_rank = value_counts.count_pairs_within(high).count / 2;
  while (low < high) {
    const double midpoint = std::sqrt(low) * std::sqrt(high);
    const auto pair_counts =
        value_counts.count_pairs_within(midpoint >= low && midpoint < high ? midpoint : low);
    if (pair_counts.count >= median_rank) {
      high = pair_counts.max_below;
    } else {
      low = pair_counts.min_above;
    }
  }
  const auto pair_counts = value_counts.count_pairs_within(low);
  return pair_counts.count == median_rank ? (low + pair_counts.min_above) / 2 : low;
}

}  // namespace meanmap

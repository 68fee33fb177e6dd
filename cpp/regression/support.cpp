#include "regression/support.hpp"

#include <algorithm>
#include <cmath>

namespace meanmap {
namespace {

// A column is discrete if it has at most this many distinct values, each occurring at least four
// times on average.
constexpr Index max_discrete_values = 16;
// The minimum or maximum is a bound if at least this fraction of the rows equal it.
constexpr double min_bound_fraction = 0.03;
// A bound is an atom if it is this many times as frequent as the adjacent value. The frequencies of
// count data decay more slowly.
constexpr double atom_ratio = 2.5;
// With fewer distinct values, the mean nearly determines the distribution, so atoms are not
// modeled.
constexpr Index min_distinct_for_atom = 5;

}  // namespace

Support Support::infer_from(std::span<const double> sorted) {
  Support support;
  const double minimum = sorted.front();
  const double maximum = sorted.back();
  std::ranges::unique_copy(sorted, std::back_inserter(support.discrete_values));
  const auto count_equal = [&](double value) {
    return to_double(std::ranges::equal_range(sorted, value).size());
  };
  const auto is_bound = [&](double extreme) {
    return count_equal(extreme) >= std::max(3.0, min_bound_fraction * to_double(sorted.size()));
  };
  if (std::ssize(support.discrete_values) >= min_distinct_for_atom) {
    support.inner_low = support.discrete_values[1];
    support.inner_high = support.discrete_values.end()[-2];
    support.has_lower_atom =
        is_bound(minimum) &&
        count_equal(minimum) > atom_ratio * count_equal(support.discrete_values[1]);
    support.has_upper_atom =
        is_bound(maximum) &&
        count_equal(maximum) > atom_ratio * count_equal(support.discrete_values.end()[-2]);
  }
  if (std::ssize(support.discrete_values) <=
      std::clamp<Index>(std::ssize(sorted) / 4, 1, max_discrete_values)) {
    support.low = minimum;
    support.high = maximum;
    if (support.discrete_values.size() == 2) support.has_lower_atom = support.has_upper_atom = true;
    return support;
  }
  support.discrete_values = {};
  support.is_integer = std::ranges::all_of(sorted, [](double x) { return x == std::floor(x); });
  if (minimum >= 0) support.low = 0;
  if (maximum <= 0) support.high = 0;
  if (minimum >= 0 && maximum > 0.9 && maximum <= 1) support.high = 1;
  if (is_bound(minimum)) support.low = minimum;
  if (is_bound(maximum)) support.high = maximum;
  return support;
}

double Support::project(double value) const {
  value = std::clamp(value, has_lower_atom ? inner_low : low, has_upper_atom ? inner_high : high);
  if (discrete_values.empty()) return is_integer ? std::nearbyint(value) + 0.0 : value;
  const auto above = std::ranges::lower_bound(discrete_values, value);
  if (above == discrete_values.begin()) return *above;
  return value - above[-1] < *above - value ? above[-1] : *above;
}

}  // namespace meanmap

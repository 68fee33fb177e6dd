#pragma once

#include <algorithm>
#include <span>
#include <utility>

namespace meanmap {

// A value and its weight.
using WeightedValue = std::pair<double, double>;

// The smallest value with a cumulative weight of at least `level`, in linear time. The weights sum
// to 1, and the pairs are reordered.
inline double select_weighted_quantile(std::span<WeightedValue> pairs, double level) {
  level -= 1e-12;
  while (pairs.size() > 1) {
    const auto middle = pairs.begin() + std::ssize(pairs) / 2;
    std::ranges::nth_element(pairs, middle, {}, &WeightedValue::first);
    double lower_weight = 0;
    for (auto pair = pairs.begin(); pair != middle; ++pair) lower_weight += pair->second;
    pairs =
        lower_weight >= level ? std::span(pairs.begin(), middle) : std::span(middle, pairs.end());
    if (lower_weight < level) level -= lower_weight;
  }
  return pairs[0].first;
}

}  // namespace meanmap

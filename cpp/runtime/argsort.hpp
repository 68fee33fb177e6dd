#pragma once

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "runtime/common.hpp"

namespace meanmap {

// The indices 0, ..., count − 1, stably sorted by ascending key(k).
template <class Key>
std::vector<Index> argsort_by(Index count, const Key& key) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) { return std::pair(key(k), k); });
  return order;
}

}  // namespace meanmap

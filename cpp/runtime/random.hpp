#pragma once

#include <cstdint>

#include "runtime/common.hpp"

namespace meanmap {

// SplitMix64. Every resample has its own generator, so seeding must be cheap, and a seed must give
// the same draws on every platform. <random> guarantees neither.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  // The seed of the independent stream with the given index.
  static std::uint64_t derive_seed(std::uint64_t seed, Index stream_index) {
    return Random(Random(seed).draw_bits() + static_cast<std::uint64_t>(stream_index)).draw_bits();
  }

  std::uint64_t draw_bits() {
    std::uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
    value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
    return value ^ (value >> 31);
  }

  // Uniform on 0, ..., bound - 1, with a bias of at most bound / 2^64.
  Index draw_index(Index bound) {
    return static_cast<Index>((static_cast<__uint128_t>(draw_bits()) * std::uint64_t(bound)) >> 64);
  }

  // Uniform on [0, 1).
  double draw_uniform() { return static_cast<double>(draw_bits() >> 11) * 0x1p-53; }

  // Partial Fisher–Yates shuffle: the first `count` of `size` items become a uniform sample without
  // replacement, in random order.
  template <class T>
  void shuffle(T* items, Index size, Index count) {
    for (Index i = 0; i < count; ++i) std::swap(items[i], items[i + draw_index(size - i)]);
  }

 private:
  std::uint64_t state_;
};

}  // namespace meanmap

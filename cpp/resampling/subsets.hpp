// Subsets of the rows of a sample as bit masks, one bit per row and subset.
#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

#include "linalg/matrix.hpp"
#include "runtime/random.hpp"

namespace meanmap {

// Word (b, r) holds subset r's bits for rows [b · rows_per_word, (b + 1) · rows_per_word).
using SubsetMasks = MatrixOf<std::uint64_t>;
using SubsetMasksView = Eigen::Ref<const SubsetMasks>;
inline constexpr Index rows_per_word = 40;

// Draws subsets of one sample without replacement.
class SubsetSampler {
 public:
  SubsetSampler(Index rows, Index size, std::uint64_t seed)
      : rows_(rows), size_(size), random_(seed) {
    std::iota(rows_.begin(), rows_.end(), 0);
  }

  std::span<const Index> draw_indices() {
    random_.shuffle(rows_.data(), std::ssize(rows_), size_);
    return std::span(rows_).first(size_);
  }

  SubsetMasks draw_masks(Index subsets) {
    SubsetMasks words = SubsetMasks::Zero(ceil_div(std::ssize(rows_), rows_per_word), subsets);
    for (Index r = 0; r < subsets; ++r) {
      for (const Index i : draw_indices())
        words(i / rows_per_word, r) |= std::uint64_t{1} << (i % rows_per_word);
    }
    return words;
  }

 private:
  std::vector<Index> rows_;
  Index size_;
  Random random_;
};

}  // namespace meanmap

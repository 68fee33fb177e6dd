#pragma once

#include <cstdint>
#include <span>

#include "runtime/common.hpp"

namespace meanmap {

// out[k] is the index of row first + k in a random permutation of `rows` rows. The permutation is
// not stored, so any chunk of a sample can be computed independently.
void compute_shuffled_indices(Index rows, std::uint64_t seed, Index first, std::span<Index> out);

}  // namespace meanmap

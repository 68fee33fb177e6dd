// The resamples of a test. A unit is a set of rows that are permuted together: a row, a bin, a
// block or a group.
#pragma once

#include <cstdint>

#include "linalg/matrix.hpp"

namespace meanmap {

// One resample per row. Row 0 is the observed arrangement.
using UnitIndices = MatrixOf<std::uint16_t>;
using UnitIndicesView = Eigen::Ref<const UnitIndices>;

// The units of two samples are numbered in this order:
//   X's fixed unit, X's halves of the pairs, X's free units, Y's free units, Y's halves, Y's fixed.
// A fixed unit holds the rows that never change sample, and may be empty. A pair swaps its halves.
struct UnitCounts {
  Index x_free;
  Index y_free;
  Index pairs;
  // Whether the free units form a cycle, in which the smaller sample is a contiguous window.
  bool use_circular_shifts;

  Index count_units() const { return x_free + y_free + 2 * (pairs + 1); }
};

// For each resample, the marked units in ascending order: those of the sample with fewer units.
UnitIndices draw_two_sample_permutations(const UnitCounts& counts, Index resample_count,
                                         std::uint64_t seed);

// Random permutations of 0, ..., unit_count − 1.
UnitIndices draw_unit_permutations(Index unit_count, Index resample_count, std::uint64_t seed);

}  // namespace meanmap

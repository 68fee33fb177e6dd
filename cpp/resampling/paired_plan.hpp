// The resampling units of an independence test. They have equal sizes, and a resample pairs each
// unit of X with a unit of Y, row by row.
#pragma once

#include <array>

#include "data/sample.hpp"
#include "resampling/plan.hpp"

namespace meanmap {

enum class DependenceMode : std::uint8_t { automatic, none, serial };

struct PairedPlan {
  ResamplingMethod method{};
  MatrixOf<Index> unit_rows;      // (units, rows per unit)
  std::vector<Index> fixed_rows;  // these keep their partners
};

struct PairedVariable {
  Sample features;
  bool is_categorical;
};

// Blocks if both variables are series, and otherwise random bins of rows.
PairedPlan plan_paired_rows(const std::array<PairedVariable, 2>& variables, DependenceMode mode,
                            RandomSource& random);

// For non-negative group codes. Groups of similar sizes exchange their Y, and each is truncated to
// the shortest among those. Throws std::invalid_argument if there are too few groups.
PairedPlan plan_paired_groups(std::span<const Index> groups, RandomSource& random);

}  // namespace meanmap

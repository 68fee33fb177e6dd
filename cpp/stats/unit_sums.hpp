// Sums over the rows of each resampling unit. One pass over the data computes them, they add across
// chunks of rows, and every resample of a test is computed from them alone.
#pragma once

#include <span>

#include "data/bins.hpp"
#include "kernels/evaluator.hpp"

namespace meanmap {

// Rows, and the unit of each.
struct UnitRows {
  Sample rows;
  std::span<const Index> units;
  Index unit_count;
};

// The kernels and the points of a Nyström approximation.
struct Landmarks {
  std::unique_ptr<GramEvaluator> evaluator;
  Sample points;
};

// Each member has one row per unit.
struct UnitSums {
  Vector row_counts;
  Vector paired_row_counts;  // the rows that enter the pair sums
  BinCounts bin_counts;
  // For each kernel group, entry (u, k · landmarks + j) is Σ kernel k(x, landmark j) over unit u.
  std::vector<Matrix> landmark_sums;
};

// `groups` has the same rows once per kernel group, and `bins` may be empty. With landmarks, only
// the rows in `subset` enter the pair sums.
UnitSums accumulate_unit_sums(std::span<const UnitRows> groups, BinIndicesView bins,
                              std::span<const Landmarks> landmarks, std::span<const Index> subset);

// The kernels of a group are adjacent and padded to full vectors, so one addition serves them all.
inline Index pad_kernel_count(Index count) { return count == 1 ? 1 : round_up(count, 8); }

enum class PairRelation : std::uint8_t {
  same_chunk,   // b is a; the sums are over the ordered pairs of different rows
  same_sample,  // two chunks of one sample; both orders of each pair are counted
  two_samples,
};

// Entry (u, v · padded kernel count + k) is Σ kernel k over a's rows in unit u and b's in unit v.
Matrix compute_pair_sums(const GramEvaluator& evaluator, const UnitRows& a, const UnitRows& b,
                         PairRelation relation);

}  // namespace meanmap

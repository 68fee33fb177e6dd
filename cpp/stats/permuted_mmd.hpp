// The unbiased MMD² of every resample, from the sums of kernel values between units.
#pragma once

#include "resampling/permutations.hpp"
#include "stats/combination.hpp"

namespace meanmap {

// The contribution of one block of the pair sums to the resamples, with one column per kernel.
// The block within a reference serves all batches. `Storage` owns the matrices or views them.
template <class Storage>
struct BlockTotalsOf {
  Storage marked;  // for each resample, the sum over the pairs of marked units
  Storage row_totals;
  Storage column_totals;
  // The entries (u, u) and (u, u + 1). Between the samples, only the entry where they are adjacent.
  Storage diagonal;
  Storage superdiagonal;
  Vector magnitudes;  // the sum of absolute values, for each kernel
};
using BlockTotals = BlockTotalsOf<Matrix>;

// `sums` comes from compute_pair_sums, for the units from `first_row` on and those from
// `first_column` on. If these are equal, it is the block within one sample.
BlockTotals compute_block_totals(ConstView sums, Index kernel_count, Index first_row,
                                 Index first_column, UnitIndicesView marked_units);

struct PermutedMmds {
  PermutationStatistics statistics;
  Vector estimates;  // the observed MMD² over all pairs, including those in adjacent blocks
};

// `between` has Y's units in its rows.
PermutedMmds compute_permuted_mmds(const BlockTotalsOf<ConstView>& x, const BlockTotals& between,
                                   const BlockTotals& y, const Permutations& permutations);

}  // namespace meanmap

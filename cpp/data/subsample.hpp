// Selection of a bounded, representative subset of rows. Indices refer to the concatenated samples,
// and are ascending.
#pragma once

#include <span>
#include <vector>

#include "data/sample.hpp"

namespace meanmap {

// Returns 0, ..., size − 1 if size ≤ count. Otherwise returns `count` indices: the first, the last,
// and one drawn from each of count − 2 equal strata. Even spacing could select a single unit from
// panel data.
std::vector<Index> sample_stratified_indices(Index size, Index count);

// The rows at stratified ranks of the lexicographic order. The selection is invariant to the order
// of samples, rows and columns, and to the units of the columns. It includes two distinct rows if
// any exist.
std::vector<Index> select_canonical_rows(std::span<const Sample> samples, Index max_rows);

// Copies the rows at `indices`. Within one sample, the indices may be in any order.
Matrix gather_rows(std::span<const Sample> samples, std::span<const Index> indices);

}  // namespace meanmap

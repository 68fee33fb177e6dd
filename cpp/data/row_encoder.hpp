// Exact matching of rows, shared by the Delta kernel and the transition counts.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/common.hpp"

namespace meanmap {

// Contiguous rows of `width` bytes. Two rows are equal when their bytes are.
struct ByteRows {
  const std::byte* data;
  Index row_count;
  Index width;

  const std::byte* operator[](Index i) const { return data + i * width; }
  ByteRows slice(Index begin, Index count) const { return {(*this)[begin], count, width}; }
};

// Maps each row to the index of its first occurrence among the known rows.
class RowEncoder {
 public:
  static constexpr Index unknown = -1;

  // `known` must outlive the encoder.
  explicit RowEncoder(const ByteRows& known);

  // Thread-safe.
  void encode(const ByteRows& rows, Index* codes) const;

 private:
  std::size_t find_slot(const std::byte* row) const;

  ByteRows known_;
  // If the rows are integers in a short range, `table_` is indexed by value − `min_value_`.
  // Otherwise it is a hash table with linear probing.
  bool is_direct_indexed_ = false;
  std::int64_t min_value_ = 0;
  std::vector<Index> table_;
};

}  // namespace meanmap

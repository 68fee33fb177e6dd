#include "data/row_encoder.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>

#include "runtime/call_context.hpp"
#include "runtime/random.hpp"

namespace meanmap {
namespace {

template <class Integer>
Integer load_unaligned(const std::byte* bytes) {
  Integer value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

// Calls action(i, row i as an integer) for all rows. Returns false if no integer type has the row
// width.
template <class Action>
bool visit_as_integers(const ByteRows rows, const Action& action) {
  const auto try_integer_type = [&]<class Integer>(Integer) {
    if (rows.width != sizeof(Integer)) return false;
#pragma GCC unroll 8
    for (Index i = 0; i < rows.row_count; ++i) {
      action(i, std::int64_t{load_unaligned<Integer>(rows.data + i * Index{sizeof(Integer)})});
    }
    return true;
  };
  return try_integer_type(std::int64_t{}) || try_integer_type(std::int32_t{}) ||
         try_integer_type(std::int16_t{}) || try_integer_type(std::uint8_t{});
}

std::uint64_t subtract_unsigned(std::int64_t from, std::int64_t to) {
  return static_cast<std::uint64_t>(to) - static_cast<std::uint64_t>(from);
}

std::uint64_t hash_row(const std::byte* row, Index width) {
  std::uint64_t value = 0;
  Index offset = 0;
  for (; offset + 8 <= width; offset += 8)
    value = Random(value ^ load_unaligned<std::uint64_t>(row + offset)).draw_bits();
  if (offset == width) return value;
  for (; offset < width; ++offset)
    value = std::rotl(value, 8) ^ load_unaligned<std::uint8_t>(row + offset);
  return Random(value).draw_bits();
}

}  // namespace

RowEncoder::RowEncoder(const ByteRows& known) : known_(known) {
  min_value_ = std::numeric_limits<std::int64_t>::max();
  auto max_value = std::numeric_limits<std::int64_t>::min();
  const bool fits_integer = visit_as_integers(known, [&](Index, std::int64_t value) {
    min_value_ = std::min(min_value_, value);
    max_value = std::max(max_value, value);
  });
  // At a load factor of 1/4, most lookups end at their first slot.
  const std::size_t slot_count = std::bit_ceil<std::size_t>(4 * known.row_count + 1024);
  is_direct_indexed_ = fits_integer && subtract_unsigned(min_value_, max_value) < slot_count;
  table_.assign(is_direct_indexed_ ? subtract_unsigned(min_value_, max_value) + 1 : slot_count,
                unknown);

  const auto insert_row = [&](std::size_t slot, Index i) {
    if (i % 65536 == 0) check_interrupt();
    if (table_[slot] == unknown) table_[slot] = i;
  };
  if (is_direct_indexed_) {
    visit_as_integers(known, [&](Index i, std::int64_t value) {
      insert_row(subtract_unsigned(min_value_, value), i);
    });
  } else {
    for (Index i = 0; i < known.row_count; ++i) insert_row(find_slot(known[i]), i);
  }
}

std::size_t RowEncoder::find_slot(const std::byte* row) const {
  const std::size_t mask = table_.size() - 1;
  std::size_t slot = hash_row(row, known_.width) & mask;
  while (table_[slot] != unknown && std::memcmp(known_[table_[slot]], row, known_.width) != 0) {
    slot = (slot + 1) & mask;
  }
  return slot;
}

void RowEncoder::encode(const ByteRows& rows, Index* codes) const {
  if (!is_direct_indexed_) {
    for (Index i = 0; i < rows.row_count; ++i) codes[i] = table_[find_slot(rows[i])];
    return;
  }
  visit_as_integers(rows, [codes, table = table_.data(), size = table_.size(),
                           min_value = min_value_](Index i, std::int64_t value) {
    const std::uint64_t slot = subtract_unsigned(min_value, value);
    codes[i] = slot < size ? table[slot] : unknown;
  });
}

}  // namespace meanmap

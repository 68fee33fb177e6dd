// The packed memory layout of rows for the engine's register block.
#pragma once

#include <array>

#include "kernels/engine.hpp"
#include "linalg/register_block.hpp"

namespace meanmap {

// The register block is `strip_rows` rows of a against one panel of b, three packets wide.
inline constexpr Index strip_rows = block_height;
inline constexpr int panel_packets = block_packets;
template <class T>
inline constexpr Index panel_width = panel_packets * packet_size<T>;

// The number of columns processed in one pass. 240 packed rows of this depth fit in 256 kB of
// cache.
template <class T>
inline constexpr Index max_depth = 1024 / sizeof(T);

// Columns [begin, begin + depth) of the data, transformed to (x − center) · scale.
template <class T>
struct ColumnBlock {
  using Value = Lanes<T, 1>;

  Index begin;
  Index depth;
  alignas(64) std::array<T, max_depth<T>> center;
  alignas(64) std::array<T, max_depth<T>> scale;

  ColumnBlock(Index first_column, Index columns) : begin(first_column), depth(columns) {
    std::fill_n(center.data(), padded_depth(), T{0});
    std::fill_n(scale.data(), padded_depth(), T{0});
    std::fill_n(scale.data(), depth, T{1});
  }

  Index padded_depth() const { return round_up(depth, Value::size); }

  void copy_parameters(const Vector& values, std::array<T, max_depth<T>>& to) const {
    for (Index k = 0; k < depth; ++k) to[k] = static_cast<T>(values[begin + k]);
  }

  // Centers on the median of medians of nine rows, which unlike the mean is robust to outliers.
  void center_on(const Sample& sample) {
    alignas(64) T rows[9][max_depth<T>];
    for (Index i = 0; i < 9; ++i) {
      Value(T{0}).store(rows[i] + padded_depth() - Value::size);
      sample.read_row((2 * i + 1) * sample.rows() / 18, begin, depth, rows[i]);
    }
    const auto median_of_three = [](Value x, Value y, Value z) {
      return max(min(x, y), min(max(x, y), z));
    };
    for (Index k = 0; k < depth; k += Value::size) {
      const auto column_median = [&](Index i) {
        return median_of_three(Value::load(rows[i] + k), Value::load(rows[i + 3] + k),
                               Value::load(rows[i + 6] + k));
      };
      median_of_three(column_median(0), column_median(1), column_median(2)).store(&center[k]);
    }
  }

  // Writes `count` transformed rows, starting at row `first` and multiplied by `factor`, to `out`
  // with a stride of max_depth. Writes their squared norms, without the factor, to `norms`. Rows
  // past the end of the sample repeat its last row.
  void load(const Sample& sample, Index first, Index count, T factor, T* out, T* norms) const {
    if (sample.is_indexed()) prefetch(sample, first + 2 * count, count);
    const auto row_at = [&](Index i) { return std::min(first + i, sample.rows() - 1); };
    const bool in_place = sample.is_float32() == (sizeof(T) == 4) && sample.column_stride() == 1;
    const Index direct = in_place ? depth / Value::size * Value::size : 0;
    if (direct < depth) {
      for (Index i = 0; i < count; ++i) {
        T* row = out + i * max_depth<T>;
        Value(T{0}).store(row + padded_depth() - Value::size);
        sample.read_row(row_at(i), begin + direct, depth - direct, row + direct);
      }
    }
    for (Index i = 0; i < count; ++i) {
      T* row = out + i * max_depth<T>;
      const T* stored = static_cast<const T*>(get_address(sample, row_at(i)));
      Value norm = T{0};
      const auto transform = [&](const T* from, Index k) {
        const Value value =
            (Value::load(from + k) - Value::load(&center[k])) * Value::load(&scale[k]);
        norm = norm + value * value;
        (value * factor).store(row + k);
      };
      for (Index k = 0; k < direct; k += Value::size) transform(stored, k);
      for (Index k = direct; k < depth; k += Value::size) transform(row, k);
      norms[i] = norm.sum();
    }
  }

  // Prefetches the rows to be loaded next. Their segments are too short for the hardware
  // prefetcher.
  void prefetch(const Sample& sample, Index first, Index count) const {
    if (sample.column_stride() != 1) return;
    const Index bytes = depth * (sample.is_float32() ? 4 : 8);
    for (Index i = first; i < std::min(first + count, sample.rows()); ++i) {
      const auto* row = static_cast<const char*>(get_address(sample, i));
      for (Index offset = 0; offset < bytes; offset += 64) __builtin_prefetch(row + offset, 0, 2);
      __builtin_prefetch(row + bytes - 1, 0, 2);
    }
  }

  // Packs all rows as panels[panel][column][row in the panel].
  void pack(const Sample& sample, T* panels, T* norms) const {
    constexpr Index step = Value::size;
    alignas(64) T rows[step * max_depth<T>];
    for (Index j = 0; j < sample.rows(); j += step) {
      if (depth < sample.feature_count()) prefetch(sample, j + step, step);
      load(sample, j, step, T{1}, rows, norms + j);
      T* to = panels + j / panel_width<T> * panel_size() + j % panel_width<T>;
      for (Index k = 0; k < depth; k += step) {
        transpose_square(rows + k, max_depth<T>, to + k * panel_width<T>, panel_width<T>);
      }
    }
  }

  Index panel_size() const { return padded_depth() * panel_width<T>; }

 private:
  const void* get_address(const Sample& sample, Index i) const {
    return sample.visit(
        [&](auto row) -> const void* { return row(i) + begin * sample.column_stride(); });
  }
};

}  // namespace meanmap

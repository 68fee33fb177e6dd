#include "data/scan.hpp"

#include <atomic>
#include <cmath>
#include <limits>

#include "linalg/lanes.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// Whether |x| ≤ limit for all values, where NaN gives `accepts_nan`.
template <class T>
bool is_range_within(const T* values, Index count, Index stride, double wide_limit,
                     bool accepts_nan) {
  const auto limit = static_cast<T>(std::min(wide_limit, double{std::numeric_limits<T>::max()}));
  // Without an early exit, the loop vectorizes.
  const auto find_violation = [&](auto step) {
    std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t> flags = 0;
    for (Index k = 0; k < count; ++k) {
      const T magnitude = std::abs(values[k * step]);
      flags |= accepts_nan ? magnitude > limit : !(magnitude <= limit);
    }
    return flags;
  };
  return (stride == 1 ? find_violation(std::integral_constant<Index, 1>{})
                      : find_violation(stride)) == 0;
}

bool is_sample_within(const Sample& sample, double limit, bool accepts_nan) {
  if (sample.rows() == 0 || sample.feature_count() == 0) return true;
  const Sample rows = sample.in_memory_order();
  const Index chunk_size = ceil_div(1 << 16, rows.feature_count());
  std::atomic<bool> is_within = true;
  parallel_for_chunks(rows.rows(), chunk_size, estimate_work(rows.rows(), rows.feature_count()) / 2,
                      [&](Index begin, Index count) {
                        const Index rows_per_range = rows.is_contiguous() ? count : 1;
                        rows.visit([&](auto row) {
                          for (Index i = begin; i < begin + count; i += rows_per_range) {
                            if (!is_range_within(row(i), rows_per_range * rows.feature_count(),
                                                 rows.column_stride(), limit, accepts_nan)) {
                              is_within = false;
                            }
                          }
                        });
                      });
  return is_within;
}

// A block of the matrix, zero-padded to at least one packet in each dimension.
ConstView read_padded(const Sample& matrix, Index row, Index rows, Index column, Index columns,
                      View workspace) {
  constexpr Index width = packet_size<double>;
  const bool is_full_size = rows >= width && columns >= width;
  // A large matrix is copied, because its row stride makes column accesses miss the cache.
  if (is_full_size && !matrix.is_float32() && matrix.is_contiguous() && matrix.rows() <= 500) {
    return matrix.as_matrix().block(row, column, rows, columns);
  }
  View block = workspace.topLeftCorner(std::max(rows, width), std::max(columns, width));
  block.bottomRows(block.rows() - rows).setZero();
  for (Index i = 0; i < rows; ++i) {
    Lanes<double, 1>(0.0).store(&block(i, block.cols() - width));
    matrix.read_row(row + i, column, columns, &block(i, 0));
  }
  return block;
}

// Compares a block with the transpose of another, in tiles of packet_size × packet_size. The last
// tile in each dimension overlaps the previous one.
class SymmetryAccumulator {
 public:
  void add_block(const ConstView& upper, const ConstView& lower, Part part) {
    Value max_magnitude = max_magnitude_;
    Value max_asymmetry = max_asymmetry_;
    Value difference_sum = difference_sum_;
    for (Index top = 0; top < upper.rows(); top += Value::size) {
      for (Index left = part == Part::upper ? top : 0; left < upper.cols(); left += Value::size) {
        const Index i = std::min(top, upper.rows() - Value::size);
        const Index j = std::min(left, upper.cols() - Value::size);
        double transposed[Value::size * Value::size];
        transpose_square(&lower.coeffRef(j, i), lower.outerStride(), transposed, Value::size);
        Value tile_magnitude = 0.0;
        Value tile_asymmetry = 0.0;
        Value tile_sum = 0.0;
        for (Index k = 0; k < Value::size; ++k) {
          const Value entry = Value::load(&upper.coeffRef(i + k, j));
          const Value difference = abs(entry - Value::load(transposed + k * Value::size));
          tile_magnitude = max(tile_magnitude, abs(entry));
          tile_asymmetry = max(tile_asymmetry, difference);
          tile_sum = tile_sum + difference;
        }
        max_magnitude = max(max_magnitude, tile_magnitude);
        max_asymmetry = max(max_asymmetry, tile_asymmetry);
        difference_sum = difference_sum + tile_sum;
      }
    }
    max_magnitude_ = max_magnitude;
    max_asymmetry_ = max_asymmetry;
    difference_sum_ = difference_sum;
  }

  SymmetryStatistics get_result() const {
    return {max_magnitude_.reduce_max(), max_asymmetry_.reduce_max(),
            std::isfinite(difference_sum_.sum())};
  }

 private:
  using Value = Lanes<double, 1>;
  Value max_magnitude_ = 0.0;
  Value max_asymmetry_ = 0.0;
  Value difference_sum_ = 0.0;  // not finite if any difference is NaN or infinite
};

}  // namespace

bool all_finite(const Sample& sample, double limit) {
  return is_sample_within(sample, limit, false);
}

bool any_above(const Sample& sample, double limit) {
  return !is_sample_within(sample, limit, true);
}

SymmetryStatistics measure_symmetry(const Sample& matrix) {
  constexpr Index block_size = 64;
  const Index n = matrix.rows();
  SymmetryStatistics result;
  parallel_fold(
      ceil_div(n, block_size), estimate_work(n, n),
      [&](Index task) {
        const Index row = task * block_size;
        const Index rows = std::min(block_size, n - row);
        SymmetryAccumulator accumulator;
        WorkMatrix upper(block_size, block_size);
        WorkMatrix lower(block_size, block_size);
        for (Index column = row; column < n; column += block_size) {
          const Index columns = std::min(block_size, n - column);
          accumulator.add_block(read_padded(matrix, row, rows, column, columns, upper),
                                read_padded(matrix, column, columns, row, rows, lower),
                                column == row ? Part::upper : Part::full);
        }
        return accumulator.get_result();
      },
      [&](Index, const SymmetryStatistics& partial) {
        result = {std::max(result.max_magnitude, partial.max_magnitude),
                  std::max(result.max_asymmetry, partial.max_asymmetry),
                  result.is_finite && partial.is_finite};
      });
  return result;
}

}  // namespace meanmap

#include "stats/permuted_mmd.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "linalg/lanes.hpp"
#include "runtime/thread_pool.hpp"
#include "stats/unit_sums.hpp"

namespace meanmap {
namespace {

using EightLanes = Lanes<double, packets_per_8_doubles>;

using UnitSpan = std::span<const std::uint16_t>;

// Counts the entries below `bound` in an ascending span, by branchless binary search.
[[gnu::always_inline]] inline std::size_t count_below(UnitSpan units, Index bound) {
  std::size_t low = 0;
  for (std::size_t size = units.size(); size > 1; size -= size / 2) {
    low += units[low + size / 2 - 1] < bound ? size / 2 : 0;
  }
  return low + (units[low] < bound ? 1 : 0);
}

// A block of the matrix of unit sums, for one kernel or for eight.
template <class Value>
struct UnitSumBlock {
  const double* data;
  Index origin;  // the offset of entry (0, 0) of the full matrix
  Index row_stride;
  Index column_stride;

  [[gnu::always_inline]] Value at(Index u, Index v) const {
    const double* entry = data + (origin + u * row_stride + v * column_stride);
    if constexpr (std::is_same_v<Value, double>) {
      return *entry;
    } else {
      return Value::load(entry);
    }
  }

  // Σ at(u, v) over some rows and columns. If `within`, the rows are the last of the columns, and
  // the sum is over v < u and half the diagonal. Unrolling the rows amortizes each index load.
  template <Index Rows = 4>
  [[gnu::always_inline]] Value sum_entries(UnitSpan rows, UnitSpan columns, bool within) const {
    Value result = 0.0;
    for (; std::ssize(rows) >= Rows; rows = rows.subspan(Rows)) {
      // Each row starts from zero, which keeps the accumulation chains short.
      Value sums[Rows];
#pragma GCC unroll 4
      for (Value& sum : sums) sum = 0.0;
      for (const Index v : columns.first(columns.size() - (within ? rows.size() : 0))) {
#pragma GCC unroll 4
        for (Index k = 0; k < Rows; ++k) sums[k] = sums[k] + at(rows[k], v);
      }
#pragma GCC unroll 4
      for (Index k = 0; within && k < Rows; ++k) {
        for (Index j = 0; j < k; ++j) sums[k] = sums[k] + at(rows[k], rows[j]);
        sums[k] = sums[k] + at(rows[k], rows[k]) * 0.5;
      }
#pragma GCC unroll 4
      for (Index k = 1; k < Rows; ++k) sums[0] = sums[0] + sums[k];
      result = result + sums[0];
    }
    if constexpr (Rows > 1) result = result + sum_entries<Rows / 2>(rows, columns, within);
    return result;
  }
};

// Adds sum_entries to `out` for each kernel. `sums` starts at unit (first_row, first_column).
[[gnu::always_inline]] inline void add_totals(const ConstView& sums, Index padded_count,
                                              Index first_row, Index first_column, UnitSpan rows,
                                              UnitSpan columns, bool within, double* out) {
  const Index stride = sums.outerStride();
  const Index origin = -first_row * stride - first_column * padded_count;
  if (padded_count == 1)
    *out += UnitSumBlock<double>{sums.data(), origin, stride, 1}.sum_entries(rows, columns, within);
  for (Index k = 0; k + 8 <= padded_count; k += 8) {
    UnitSumBlock<EightLanes>{sums.data(), origin + k, stride, padded_count}
        .sum_entries(rows, columns, within)
        .add_to(out + k, 8);
  }
}

UnitSpan get_marked_units(const UnitIndicesView& marked_units, Index resample) {
  return {marked_units.row(resample).data(), static_cast<std::size_t>(marked_units.cols())};
}

}  // namespace

BlockTotals compute_block_totals(ConstView sums, Index kernel_count, Index first_row,
                                 Index first_column, UnitIndicesView marked_units) {
  const Index padded_count = pad_kernel_count(kernel_count);
  const Index rows = sums.rows();
  const Index columns = sums.cols() / padded_count;
  const bool within = first_row == first_column;
  const auto entry = [&](Index u, Index v) {
    return sums.row(u).segment(v * padded_count, padded_count);
  };
  const auto get_row_by_unit = [&](Index u) {
    return Eigen::Map<const Matrix>(sums.row(u).data(), columns, padded_count);
  };

  BlockTotals totals{Matrix::Zero(marked_units.rows(), padded_count),
                     Matrix::Zero(rows, padded_count),
                     Matrix::Zero(columns, padded_count),
                     Matrix(within ? rows : 0, padded_count),
                     Matrix(within ? rows - 1 : 1, padded_count),
                     {}};
  Matrix magnitudes = Matrix::Zero(columns, padded_count);
  for (Index u = 0; u < rows; ++u) {
    if (padded_count == 1) totals.row_totals(u, 0) = sum_values(sums.row(u).data(), columns);
    for (Index v = 0; padded_count > 1 && v < columns; ++v) totals.row_totals.row(u) += entry(u, v);
    totals.column_totals += get_row_by_unit(u);
    magnitudes += get_row_by_unit(u).cwiseAbs();
    if (within) totals.diagonal.row(u) = entry(u, u);
    if (within && u > 0) totals.superdiagonal.row(u - 1) = entry(u, u - 1);
  }
  if (!within) totals.superdiagonal.row(0) = entry(0, columns - 1);
  totals.magnitudes = magnitudes.colwise().sum();

  // A band of rows stays in the L2 cache for one chunk of resamples.
  const Index band_rows = std::max<Index>(8, (1 << 16) / sums.cols());
  const Index marked_count = marked_units.cols();
  const double marked_fraction = to_double(marked_count) / to_double(first_row + rows);
  constexpr Index chunk_size = 128;
  parallel_for_chunks(
      marked_units.rows(), chunk_size,
      estimate_work(marked_units.rows(), marked_count, 2 + marked_fraction * to_double(rows) / 2),
      [&](Index begin, Index count) {
        // X's units come before Y's, so one index splits each resample's units.
        std::array<std::array<UnitSpan, 2>, chunk_size> units_by_sample;
        for (Index r = 0; r < count; ++r) {
          const UnitSpan units = get_marked_units(marked_units, begin + r);
          const std::size_t split = count_below(units, first_row > 0 ? first_row : rows);
          units_by_sample[r] = {units.first(split), units.subspan(split)};
        }
        for (Index band_begin = 0; band_begin < rows; band_begin += band_rows) {
          for (Index r = 0; r < count; ++r) {
            UnitSpan row_units = units_by_sample[r][first_row > 0 ? 1 : 0];
            if (band_begin + band_rows < rows && !row_units.empty())
              row_units =
                  row_units.first(count_below(row_units, first_row + band_begin + band_rows));
            if (row_units.empty()) continue;
            add_totals(
                sums, padded_count, first_row, first_column,
                row_units.subspan(band_begin > 0 ? count_below(row_units, first_row + band_begin)
                                                 : 0),
                within ? row_units : units_by_sample[r][0], within, &totals.marked(begin + r, 0));
          }
        }
      });
  totals.magnitudes.conservativeResize(kernel_count);
  return totals;
}

PermutedMmds compute_permuted_mmds(const BlockTotalsOf<ConstView>& x, const BlockTotals& between,
                                   const BlockTotals& y, const Permutations& permutations) {
  const Index kernel_count = x.magnitudes.size();
  const Index padded_count = x.marked.cols();
  const Index resample_count = permutations.marked_units.rows();
  const double rows = permutations.count_rows();
  Matrix unit_totals(permutations.unit_sizes.size(), padded_count);
  unit_totals << x.row_totals + between.column_totals, y.row_totals + between.row_totals;
  const Vector total = unit_totals.colwise().sum();

  static constexpr std::array<std::uint16_t, 1> only_column{0};
  PermutedMmds result{{Matrix(kernel_count, resample_count), {}}, Vector(kernel_count)};
  Matrix& values = result.statistics.values;
  parallel_for_chunks(
      resample_count, 512,
      estimate_work(resample_count, permutations.marked_units.cols() + 8 * kernel_count),
      [&](Index begin, Index count) {
        Vector marked_totals(padded_count);
        for (Index r = begin; r < begin + count; ++r) {
          marked_totals.setZero();
          add_totals(unit_totals, padded_count, 0, 0,
                     get_marked_units(permutations.marked_units, r), only_column, false,
                     marked_totals.data());
          // The subset of a linear-time test may have no row of some small groups.
          const double m = std::max(permutations.marked_row_counts[r], 1.0);
          const double n = std::max(rows - m, 1.0);
          // The weights of the ordered pairs within the marked rows, within the others, and across.
          const auto compute_weights = [&](double excluded_rows) {
            return std::array{1 / (m * std::max(m - excluded_rows, 1.0)),
                              1 / (n * std::max(n - excluded_rows, 1.0)), -2 / (m * n)};
          };
          const auto compute_mmd = [&](Index k, const std::array<double, 3>& w) {
            const double within = 2 * (x.marked(r, k) + between.marked(r, k) + y.marked(r, k));
            const double cross = marked_totals[k] - within;
            return w[0] * within + w[1] * (total[k] - within - 2 * cross) + w[2] * cross;
          };
          const auto w = compute_weights(permutations.excludes_adjacent_units ? 0 : 1);
          for (Index k = 0; k < kernel_count; ++k) values(k, r) = compute_mmd(k, w);
          for (Index k = 0; r == 0 && k < kernel_count; ++k)
            result.estimates[k] = compute_mmd(k, compute_weights(1));
        }
      });

  if (permutations.excludes_adjacent_units) {
    const Vector& sizes = permutations.unit_sizes;
    const Index steps = sizes.size() - 1;
    Matrix diagonal(sizes.size(), padded_count);
    Matrix superdiagonal(steps, padded_count);
    diagonal << x.diagonal, y.diagonal;
    superdiagonal << x.superdiagonal, between.superdiagonal, y.superdiagonal;
    // Centering subtracts n(u) t(v) + n(v) t(u) from the entry (u, v).
    const Matrix t = unit_totals / rows - sizes * total.transpose() / (2 * rows * rows);
    diagonal -= 2 * sizes.asDiagonal() * t;
    superdiagonal -= sizes.head(steps).asDiagonal() * t.bottomRows(steps) +
                     sizes.tail(steps).asDiagonal() * t.topRows(steps);
    values -=
        permutations.compute_adjacent_contribution(diagonal, superdiagonal).topRows(kernel_count);
  }
  // The terms of MMD² are four means of kernel values, and the marked rows' may be the largest.
  const Vector mean_magnitudes =
      (x.magnitudes + 2 * between.magnitudes + y.magnitudes) / (rows * rows);
  result.statistics.tolerances =
      tie_tolerance * (4 * mean_magnitudes + values.cwiseAbs().rowwise().maxCoeff());
  return result;
}

}  // namespace meanmap

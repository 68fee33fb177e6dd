#include "stats/kid.hpp"

#include "kernels/tiling.hpp"
#include "linalg/lanes.hpp"
#include "resampling/subsets.hpp"
#include "stats/mmd.hpp"

namespace meanmap {
namespace {

// Cycles for one pair of rows and one subset.
constexpr double table_cost = 1.0 / 14;

// The sum over a subset of five rows is one of 32 values. Lookup tables of those, for eight columns
// at a time, replace 40 multiply-adds with a load and an add (the method of Four Russians).
class SubsetTables {
 public:
  static constexpr Index columns = 8;

  // Tabulates tile[row : row + rows_per_word, column : column + 8], with zeros past the tile's
  // edges.
  void build(const View& tile, Index row, Index column) {
    const Index width = std::min(columns, tile.cols() - column);
    for (Index group = 0; group < groups; ++group) {
      Lanes8(0.0).store(sums_[group][0]);
      for (Index bit = 0; bit < group_rows && row < tile.rows(); ++bit, ++row) {
        double padded[columns] = {};
        const double* values = &tile.coeffRef(row, column);
        if (width < columns) values = std::copy_n(values, width, padded) - width;
        const Lanes8 row_values = Lanes8::load(values);
        for (Index subset = 0; subset < (1 << bit); ++subset) {
          (Lanes8::load(sums_[group][subset]) + row_values)
              .store(sums_[group][subset + (1 << bit)]);
        }
      }
    }
  }

  // Adds to totals[r] the entries whose row is in rows[r] and whose column is in
  // column_words[r] >> shift. The totals are packets, to be summed at the end.
  void accumulate(const std::uint64_t* rows, const std::uint64_t* column_words, Index shift,
                  Index count, double* totals) const {
    for (Index r = 0; r < count; ++r, totals += Total::size) {
      const std::uint64_t word = rows[r] * sizeof sums_[0][0];
      const auto look_up = [&](Index group) {
        const auto offset = word >> (group * group_rows) & (sizeof sums_[0] - sizeof sums_[0][0]);
        return Lanes8::load(reinterpret_cast<const double*>(
            reinterpret_cast<const std::byte*>(sums_[group]) + offset));
      };
      Lanes8 even = look_up(0);
      Lanes8 odd = look_up(1);
#pragma GCC unroll 8
      for (Index group = 2; group < groups; group += 2) {
        even = even + look_up(group);
        odd = odd + look_up(group + 1);
      }
      add_selected(Total::load(totals), even + odd, column_words[r] >> shift).store(totals);
    }
  }

  using Total = Lanes<double, 1>;

 private:
  using Lanes8 = Lanes<double, packets_per_8_doubles>;
  // The tables take 16 kB, half of the L1 cache.
  static constexpr Index group_rows = 5;
  static constexpr Index groups = rows_per_word / group_rows;

  alignas(64) double sums_[groups][1 << group_rows][columns];
};

void accumulate_tile(const View& tile, Part part, const SubsetMasksView& rows,
                     const SubsetMasksView& columns, double* out) {
  using Total = SubsetTables::Total;
  constexpr Index batch_size = 2048;
  SubsetTables tables;
  const Scratch<double> totals(std::min(batch_size, rows.cols()) * Total::size);
  for (Index begin = 0; begin < rows.cols(); begin += batch_size) {
    if (begin > 0) check_interrupt();
    const Index count = std::min(batch_size, rows.cols() - begin);
    std::fill_n(totals.data(), count * Total::size, 0.0);
    for (Index i = 0; i < tile.rows(); i += rows_per_word) {
      for (Index j = part == Part::upper ? i : 0; j < tile.cols(); j += SubsetTables::columns) {
        tables.build(tile, i, j);
        tables.accumulate(&rows.coeffRef(i / rows_per_word, begin),
                          &columns.coeffRef(j / rows_per_word, begin), j % rows_per_word, count,
                          totals.data());
      }
    }
    for (Index r = 0; r < count; ++r) out[begin + r] += Total::load(&totals[r * Total::size]).sum();
  }
}

// For each subset, Σ k over its pairs of a and b or, with Part::upper, its pairs i < j of a.
Vector compute_subset_sums(const GramEvaluator& evaluator, const Sample& a,
                           const SubsetMasks& a_masks, const Sample& b, const SubsetMasks& b_masks,
                           Part part) {
  Vector total = Vector::Zero(a_masks.cols());
  const auto sum_strip = [&](const Strip& strip) {
    Vector sums = Vector::Zero(total.size());
    for_each_tile(evaluator, strip.a, strip.b, strip.part,
                  [&](Index row, Index column, const View& tile) {
                    accumulate_tile(tile, strip.part,
                                    a_masks.middleRows((strip.row + row) / rows_per_word,
                                                       ceil_div(tile.rows(), rows_per_word)),
                                    b_masks.middleRows((strip.column + column) / rows_per_word,
                                                       ceil_div(tile.cols(), rows_per_word)),
                                    sums.data());
                  });
    return sums;
  };
  Tiling(evaluator, a, b, part)
      .fold(table_cost * to_double(total.size()), sum_strip,
            [&](const Strip&, const Vector& sums) { total += sums; });
  return total;
}

}  // namespace

Vector compute_subset_mmds(const GramEvaluator& evaluator, const Sample& x, const Sample& y,
                           Index subset_count, Index subset_size, std::uint64_t seed) {
  SubsetSampler x_sampler(x.rows(), subset_size, Random::derive_seed(seed, 0));
  SubsetSampler y_sampler(y.rows(), subset_size, Random::derive_seed(seed, 1));
  Vector values(subset_count);

  // Subsets of small samples overlap so much that evaluating every pair once is faster.
  const double cost = evaluator.estimate_cost(x.feature_count());
  const double density = to_double(2 * subset_size) / to_double(x.rows() + y.rows());
  if (cost + to_double(subset_count) * table_cost <
      estimate_work(subset_count, cost, density, density)) {
    const SubsetMasks x_masks = x_sampler.draw_masks(subset_count);
    const SubsetMasks y_masks = y_sampler.draw_masks(subset_count);
    Vector within_x;
    Vector within_y;
    Progress progress(4);
    progress.run_step(
        1, [&] { within_x = compute_subset_sums(evaluator, x, x_masks, x, x_masks, Part::upper); });
    progress.run_step(
        1, [&] { within_y = compute_subset_sums(evaluator, y, y_masks, y, y_masks, Part::upper); });
    progress.run_step(
        2, [&] { values = compute_subset_sums(evaluator, x, x_masks, y, y_masks, Part::full); });
    for (Index r = 0; r < subset_count; ++r) {
      values[r] = compute_mmd_squared({to_double(subset_size), within_x[r]},
                                      {to_double(subset_size), within_y[r]}, values[r], false);
    }
    return values;
  }

  Progress progress(to_double(subset_count));
  Matrix value(1, 1);
  for (Index r = 0; r < subset_count; ++r) {
    const Sample x_subset = x.select_rows(x_sampler.draw_indices());
    const Sample y_subset = y.select_rows(y_sampler.draw_indices());
    compute_mmd_matrix(evaluator, {&x_subset, 1}, {&y_subset, 1}, false, value);
    values[r] = value(0, 0);
    progress.advance();
  }
  return values;
}

}  // namespace meanmap

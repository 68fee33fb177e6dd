#include "stats/unit_sums.hpp"

#include <numeric>
#include <vector>

#include "kernels/tiling.hpp"

namespace meanmap {
namespace {

// A counting sort of the rows by unit, so that a tile spans few units.
struct SortedUnits {
  explicit SortedUnits(const UnitRows& rows) : order(rows.units.size()), units(rows.units.size()) {
    std::vector<Index> starts(rows.unit_count + 1);
    for (const Index unit : rows.units) ++starts.at(unit + 1);
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = 0; i < std::ssize(order); ++i) {
      const Index index = starts[rows.units[i]]++;
      order[index] = i;
      units[index] = rows.units[i];
    }
  }

  std::vector<Index> order;
  std::vector<Index> units;
};

Matrix compute_landmark_sums(const UnitRows& a, const Landmarks& landmarks) {
  constexpr Index chunk_size = 1 << 14;
  const auto& [evaluator, points] = landmarks;
  const Index row_count = a.rows.rows();
  Matrix total = Matrix::Zero(a.unit_count, evaluator->kernel_count() * points.rows());
  parallel_fold(
      ceil_div(row_count, chunk_size),
      estimate_work(row_count, points.rows(), evaluator->estimate_cost(points.feature_count())),
      [&](Index task) {
        Matrix sums = Matrix::Zero(total.rows(), total.cols());
        const Index begin = task * chunk_size;
        landmarks.evaluator->accumulate_by_unit(
            a.rows.slice(begin, std::min(chunk_size, row_count - begin)), &a.units[begin],
            landmarks.points, Part::full, sums);
        return sums;
      },
      [&](Index, const Matrix& sums) { total += sums; });
  return total;
}

}  // namespace

UnitSums accumulate_unit_sums(std::span<const UnitRows> groups, BinIndicesView bins,
                              std::span<const Landmarks> landmarks, std::span<const Index> subset) {
  const auto& [rows, units, unit_count] = groups[0];
  UnitSums sums{
      Vector::Zero(unit_count), Vector::Zero(unit_count), count_bins(bins, units, unit_count), {}};
  for (const Index unit : units) ++sums.row_counts[unit];
  for (const Index row : subset) ++sums.paired_row_counts[units[row]];
  if (landmarks.empty()) sums.paired_row_counts = sums.row_counts;
  for (std::size_t group = 0; group < landmarks.size(); ++group) {
    sums.landmark_sums.push_back(compute_landmark_sums(groups[group], landmarks[group]));
  }
  return sums;
}

Matrix compute_pair_sums(const GramEvaluator& evaluator, const UnitRows& a, const UnitRows& b,
                         PairRelation relation) {
  const Index kernel_count = evaluator.kernel_count();
  const Index padded = pad_kernel_count(kernel_count);
  const SortedUnits rows(a);
  const SortedUnits columns(b);
  const auto sum_strip = [&](const Strip& strip) {
    const Index width = strip.b.rows();
    const Index* column_units = &columns.units[strip.column];
    std::vector<Index> row_units(&rows.units[strip.row], &rows.units[strip.row] + strip.a.rows());
    for (Index& unit : row_units) unit -= rows.units[strip.row];
    WorkMatrix by_column(row_units.back() + 1, kernel_count * width);
    by_column.setZero();
    evaluator.accumulate_by_unit(strip.a, row_units.data(), strip.b, strip.part, by_column);

    Matrix sums =
        Matrix::Zero(by_column.rows(), (column_units[width - 1] - column_units[0] + 1) * padded);
    for (Index begin = 0, end = 0; begin < width; begin = end) {
      while (end < width && column_units[end] == column_units[begin]) ++end;
      const Index offset = (column_units[begin] - column_units[0]) * padded;
      for (Index u = 0; u < sums.rows(); ++u) {
        for (Index k = 0; k < kernel_count; ++k) {
          const double* run = &by_column(u, k * width + begin);
          sums(u, offset + k) = end - begin < 8 ? std::accumulate(run, run + end - begin, 0.0)
                                                : sum_values(run, end - begin);
        }
      }
    }
    return sums;
  };

  Matrix total = Matrix::Zero(a.unit_count, b.unit_count * padded);
  Tiling(evaluator, a.rows.select_rows(rows.order), b.rows.select_rows(columns.order),
         relation == PairRelation::same_chunk ? Part::upper : Part::full)
      .fold(0, sum_strip, [&](const Strip& strip, const Matrix& sums) {
        total.block(rows.units[strip.row], columns.units[strip.column] * padded, sums.rows(),
                    sums.cols()) += sums;
      });
  // Within one sample, each pair was visited in only one order.
  for (Index u = 0; relation != PairRelation::two_samples && u < a.unit_count; ++u) {
    for (Index v = u; v < a.unit_count; ++v) {
      for (Index k = 0; k < kernel_count; ++k) {
        total(v, u * padded + k) = total(u, v * padded + k) += total(v, u * padded + k);
      }
    }
  }
  return total;
}

}  // namespace meanmap

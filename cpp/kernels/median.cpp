// Selection among all two million distances would cost as much as a large MMD. Instead, a small
// sample of pairs brackets the median, and one sweep stores only the distances inside the bracket.
#include "kernels/median.hpp"

#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "data/subsample.hpp"
#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

constexpr Index max_rows = 2048;
constexpr double relative_accuracy = 1e-12;
constexpr double min_positive = std::numeric_limits<double>::min();
constexpr double infinity = std::numeric_limits<double>::infinity();

double select_order_statistic(std::vector<double>& values, Index rank) {
  std::nth_element(values.begin(), values.begin() + rank, values.end());
  return values[rank];
}

struct Bracket {
  double low = min_positive;
  double high = infinity;
};

Bracket estimate_bracket(const WeightedMetric& weighted_metric, const Sample& rows) {
  // This count balances the cost of the sampled pairs against that of selection within the bracket.
  const double pairs = estimate_work(rows.rows(), rows.rows()) / 2;
  const auto draw_count =
      static_cast<Index>(std::pow(pairs / (1 + to_double(rows.feature_count()) / 32), 2.0 / 3));
  Random random(0);
  std::vector<double> distances;
  for (Index draw = 0; draw < draw_count; ++draw) {
    const Index i = random.draw_index(rows.rows());
    const double distance =
        weighted_metric.evaluate_pair(rows, i, rows, random.draw_index(rows.rows()));
    if (distance > 0) distances.push_back(distance);
  }
  // Four standard deviations of the median's rank to either side.
  const Index middle = std::ssize(distances) / 2;
  const auto margin = static_cast<Index>(2 * std::sqrt(to_double(distances.size()))) + 1;
  if (middle <= margin) return {};
  return {select_order_statistic(distances, middle - margin) * (1 - 4 * relative_accuracy),
          select_order_statistic(distances, middle + margin) * (1 + 4 * relative_accuracy)};
}

struct BracketCounts {
  Index zero_count = 0;
  Index below_count = 0;  // includes the zeros
  std::vector<double> inside;
};

BracketCounts count_in_bracket(const WeightedMetric& weighted_metric, const Sample& a,
                               const Sample& b, Part part, const Bracket bracket) {
  BracketCounts counts;
  const auto cutoff = [](double error) {
    return std::max(error / relative_accuracy, min_positive);
  };
  sweep_pairs<double>(
      weighted_metric, cutoff, a, b, part, [&](Index, Index, double* values, Index count) {
        Index zero_count = 0;
        Index below_count = 0;
        Index inside_count = 0;
        for (Index j = 0; j < count; ++j) {
          zero_count += values[j] < min_positive ? 1 : 0;
          below_count += values[j] < bracket.low ? 1 : 0;
        }
        for (Index j = 0; j < count; ++j) {
          const double value = values[j];
          values[inside_count] = value;
          inside_count += Index{value >= bracket.low} & Index{value <= bracket.high};
        }
        counts.zero_count += zero_count;
        counts.below_count += below_count;
        counts.inside.insert(counts.inside.end(), values, values + inside_count);
      });
  return counts;
}

// The two middle order statistics of the metric, or nullopt if they are outside the bracket.
std::optional<Bracket> select_middle(const WeightedMetric& weighted_metric, const Sample& rows,
                                     const Bracket& bracket) {
  const Index width = rows.rows() > 720 ? 240 : 96;
  const Index task_count = ceil_div(rows.rows(), width);
  const Index pairs = rows.rows() * (rows.rows() - 1) / 2;
  BracketCounts total;
  parallel_fold(
      2 * task_count, estimate_work(pairs, 4 + rows.feature_count() / 4),
      [&](Index task) {
        const Index begin = (task_count - 1 - task / 2) * width;
        const Sample columns = rows.slice(begin, std::min(width, rows.rows() - begin));
        return task % 2 == 0
                   ? count_in_bracket(weighted_metric, rows.slice(0, begin), columns, Part::full,
                                      bracket)
                   : count_in_bracket(weighted_metric, columns, columns, Part::upper, bracket);
      },
      [&](Index, const BracketCounts& counts) {
        total.zero_count += counts.zero_count;
        total.below_count += counts.below_count;
        total.inside.insert(total.inside.end(), counts.inside.begin(), counts.inside.end());
      });
  const Index positive_count = pairs - total.zero_count;
  const Index lower = total.zero_count + (positive_count - 1) / 2 - total.below_count;
  const Index upper = total.zero_count + positive_count / 2 - total.below_count;
  if (lower < 0 || upper >= std::ssize(total.inside)) return std::nullopt;
  const double low = select_order_statistic(total.inside, lower);
  return Bracket{low, *std::min_element(total.inside.begin() + upper, total.inside.end())};
}

}  // namespace

double compute_median_distance(std::span<const Sample> samples, Metric metric) {
  const Matrix subsample = gather_rows(samples, select_canonical_rows(samples, max_rows));
  if ((subsample.rowwise() - subsample.row(0)).isZero(0)) return 1;
  const Sample rows(subsample);
  const WeightedMetric weighted_metric{metric, Vector::Ones(subsample.cols()),
                                       Vector::Zero(subsample.cols())};
  auto middle = select_middle(weighted_metric, rows, estimate_bracket(weighted_metric, rows));
  if (!middle) middle = select_middle(weighted_metric, rows, {});
  if (!middle) throw NumericalError("the distances between rows underflow; scale the data up");
  const auto to_distance = [&](double t) { return metric == Metric::squared ? std::sqrt(t) : t; };
  return (to_distance(middle->low) + to_distance(middle->high)) / 2;
}

double compute_neighbor_distance(const Sample& sample) {
  const std::vector<Index> indices = sample_stratified_indices(sample.rows(), 1024);
  const Sample rows = sample.select_rows(indices);
  const WeightedMetric weighted_metric{Metric::squared, Vector::Ones(rows.feature_count()),
                                       Vector::Zero(rows.feature_count())};
  const Index query_count = std::min<Index>(rows.rows(), 128);
  const std::vector<Index> query_indices = sample_stratified_indices(rows.rows(), query_count);
  const Matrix queries = gather_rows({&rows, 1}, query_indices);
  std::vector<double> nearest(query_count, infinity);
  // Rows that differ by rounding alone count as equal.
  sweep_pairs<double>(
      weighted_metric, [](double error) { return 1e3 * error; }, Sample(queries), rows, Part::full,
      [&](Index row, Index, double* values, Index count) {
        double minimum = nearest[row];
        for (Index j = 0; j < count; ++j)
          minimum = std::min(minimum, values[j] > 1e-12 ? values[j] : infinity);
        nearest[row] = minimum;
      });
  return std::sqrt(select_order_statistic(nearest, query_count / 2));
}

}  // namespace meanmap

#include "stats/default_features.hpp"

#include <cmath>
#include <limits>

#include "data/subsample.hpp"
#include "kernels/median.hpp"

namespace meanmap {
namespace {

constexpr double min_grid_size = 3;
constexpr double max_grid_size = 10;
constexpr Index median_rows = 768;
// A column whose scale is below this fraction of its unit is near-constant. It has three bins, the
// middle one a tenth of the unit to each side of its center.
constexpr double near_constant_ratio = 0.01;

template <class T>
Sample view_columns(const MatrixOf<T>& matrix, Index first, Index count) {
  return {matrix.data() + first, std::is_same_v<T, float>, matrix.rows(), count, matrix.cols(), 1};
}

void add_bandwidth_grid(DefaultFeatureMap& map, const Sample& features) {
  const std::vector<Index> indices = sample_stratified_indices(features.rows(), median_rows);
  const Matrix rows = gather_rows({&features, 1}, indices);
  const Sample subsample(rows);
  const double median = compute_median_distance({&subsample, 1}, Metric::squared);
  const double halvings = std::log2(std::max(median / compute_neighbor_distance(features), 1.0));
  map.median_distances.push_back(median);
  map.grid_sizes.push_back(
      static_cast<Index>(std::clamp(2 + std::nearbyint(halvings), min_grid_size, max_grid_size)));
}

}  // namespace

DefaultFeatureMap DefaultFeatureMap::fit(const FeatureEncoder& encoder, const Sample& pilot,
                                         const ColumnStatistics& statistics, const Vector& scales) {
  DefaultFeatureMap map;
  map.edges = statistics.edges;
  for (Index k = 0; k < map.edges.rows(); ++k) {
    auto edges = map.edges.row(k);
    const double scale = statistics.robust_scales[k];
    if (encoder.category_counts[k] > 0) {
      for (Index code = 0; code < edges.size(); ++code) edges[code] = to_double(code) + 0.5;
    } else if (scale > 0 && scale < near_constant_ratio * scales[k]) {
      const double margin = 10 * near_constant_ratio * scales[k];
      edges.setConstant(std::numeric_limits<double>::infinity());
      edges.head(2) << statistics.centers[k] - margin, statistics.centers[k] + margin;
    }
  }
  const Matrix encoded = encoder.operator()<double>(pilot);
  add_bandwidth_grid(map, Sample(encoded));

  const BinIndices bins = assign_bins(pilot, map.edges);
  map.ranks = RankWhitener::fit(bins, encoder.category_counts);
  const auto& columns = map.ranks.columns;
  if (std::ranges::adjacent_find(columns, std::not_equal_to{}) == columns.end()) return map;
  const Matrix ranks = map.ranks.operator()<double>(bins);
  map.norm_edges = compute_column_statistics(view_columns(ranks, ranks.cols() - 1, 1)).edges;
  add_bandwidth_grid(map, view_columns(ranks, 0, ranks.cols() - 1));
  return map;
}

template <class T>
DefaultFeatures<T> DefaultFeatureMap::extract(const FeatureEncoder& encoder,
                                              const Sample& rows) const {
  DefaultFeatures<T> features{encoder.operator()<T>(rows), {}, assign_bins(rows, edges)};
  if (has_ranks()) {
    features.ranks = ranks.operator()<T>(features.bins);
    const Sample norms = view_columns(features.ranks, features.ranks.cols() - 1, 1);
    features.bins.conservativeResize(edges.rows() + 1, Eigen::NoChange);
    features.bins.bottomRows(1) = assign_bins(norms, norm_edges);
  }
  return features;
}

template DefaultFeatures<float> DefaultFeatureMap::extract(const FeatureEncoder&,
                                                           const Sample&) const;
template DefaultFeatures<double> DefaultFeatureMap::extract(const FeatureEncoder&,
                                                            const Sample&) const;

}  // namespace meanmap

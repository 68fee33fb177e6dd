// The features of the default two-sample test, computed from ordinal-encoded rows:
//   group 0   the scaled and one-hot encoded row, for an RBF kernel over a grid of bandwidths
//   group 1   its whitened ranks, likewise, if at least two columns have ranks
//   bins      each column's quantile bin, and last that of the whitened ranks' squared norm
#pragma once

#include "data/encoding.hpp"

namespace meanmap {

template <class T>
struct DefaultFeatures {
  MatrixOf<T> encoded;
  MatrixOf<T> ranks;  // with the squared norm in a last column
  BinIndices bins;
};

struct DefaultFeatureMap {
  Matrix edges;
  RankWhitener ranks;
  Matrix norm_edges;
  // For each group. Its bandwidths halve from twice the median distance down to about the distance
  // between nearest neighbors.
  std::vector<double> median_distances;
  std::vector<Index> grid_sizes;

  // `statistics` describe the pilot sample, and `scales` are the columns' units of measurement.
  static DefaultFeatureMap fit(const FeatureEncoder& encoder, const Sample& pilot,
                               const ColumnStatistics& statistics, const Vector& scales);

  bool has_ranks() const { return grid_sizes.size() > 1; }

  template <class T>
  DefaultFeatures<T> extract(const FeatureEncoder& encoder, const Sample& rows) const;
};

}  // namespace meanmap

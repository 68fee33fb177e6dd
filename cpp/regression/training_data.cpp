#include "regression/training_data.hpp"

#include "data/subsample.hpp"

namespace meanmap {

TrainingData TrainingData::select(std::span<const Index> indices) const {
  using Eigen::placeholders::all;
  TrainingData subset{rows(indices, all), targets(indices, all), weights(indices), {},
                      bandwidth_indices,  are_indicators};
  subset.groups.reserve(indices.size());
  for (const Index i : indices) subset.groups.push_back(groups[i]);
  return subset;
}

Index TrainingData::find_group_end(Index begin) const {
  Index end = begin + 1;
  while (end < row_count() && groups[end] == groups[begin]) ++end;
  return end;
}

std::vector<Index> TrainingData::find_group_bounds() const {
  std::vector<Index> bounds{0};
  while (bounds.back() < row_count()) bounds.push_back(find_group_end(bounds.back()));
  return bounds;
}

// More bandwidths than this add little optimism, since most of them become irrelevant.
Index TrainingData::count_effective_bandwidths() const {
  constexpr Index max_effective_count = 30;
  return std::min(bandwidth_count(), max_effective_count);
}

// Each row counts once, so this is the size of the group of a random row.
double TrainingData::compute_mean_group_size() const {
  double total = 0;
  for (Index begin = 0, end = 0; begin < row_count(); begin = end) {
    end = find_group_end(begin);
    total += estimate_work(end - begin, end - begin);
  }
  return total / to_double(row_count());
}

std::vector<Index> TrainingData::select_complete_groups(Index count) const {
  constexpr Index min_groups = 32;
  const std::vector<Index> bounds = find_group_bounds();
  const Index group_count = std::ssize(bounds) - 1;
  std::vector<Index> indices;
  for (const Index group : sample_stratified_indices(
           group_count, std::max(min_groups, group_count * count / row_count()))) {
    for (Index i = bounds[group]; i < bounds[group + 1]; ++i) indices.push_back(i);
  }
  return indices;
}

}  // namespace meanmap

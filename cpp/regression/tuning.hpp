// Selection of a given kernel's bandwidth and ridge from a grid, by cross-validation.
#pragma once

#include "regression/regression.hpp"

namespace meanmap {

struct SearchGrid {
  std::span<const GramEvaluator* const> kernels;  // in order of increasing bandwidth
  Vector ridges;                                  // ascending, in units of the mean k(x, x)
  // The full grid is evaluated on a few hundred rows, and its optimum is refined on this many.
  Index max_rows;
};

struct GridPoint {
  Index kernel;
  double ridge;
};

// If `options` has a ridge, only the kernel is selected.
GridPoint search_grid(const SearchGrid& grid, const TrainingData& data,
                      const RegressionOptions& options);

}  // namespace meanmap

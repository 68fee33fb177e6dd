// The tile engine: computes distances or dot products between two samples, and passes them to a
// callback one row at a time, while they are in the L1 cache. It packs blocks on demand, so it
// needs no copy of the data.
#pragma once

#include "data/sample.hpp"

namespace meanmap {

enum class Metric : std::uint8_t {
  squared,   // Σₖ (wₖ (xₖ − yₖ))²
  absolute,  // Σₖ wₖ |xₖ − yₖ|
  dot,       // Σₖ (xₖ − oₖ)(yₖ − oₖ)
};

struct WeightedMetric {
  Metric metric;
  Vector weights;  // w, one per column; ones for Metric::dot
  Vector origin;   // o, one per column; zeros for the distances

  // The metric for one pair, evaluated directly in float64.
  double evaluate_pair(const Sample& a, Index i, const Sample& b, Index j) const;
};

// Squared distances are computed as ‖x‖² + ‖y‖² − 2x·y, which is fast but has an absolute error of
// up to `error`. This function returns the squared distance below which that error is significant.
// Such pairs are recomputed from their differences.
using CutoffFunction = FunctionRef<double(double error)>;

// Receives the values of row `row` of a against rows [column, column + count) of b. It may
// overwrite them, and read and write up to `row_padding` entries past their end.
template <class T>
using RowCallback = FunctionRef<void(Index row, Index column, T* values, Index count)>;
inline constexpr Index row_padding = 64;

// Visits every pair once. With Part::upper, a and b are the same rows and only the pairs i < j are
// visited. T is the type of the arithmetic: float needs float32 samples.
template <class T>
void sweep_pairs(const WeightedMetric& weighted_metric, CutoffFunction cutoff, const Sample& a,
                 const Sample& b, Part part, RowCallback<T> callback);

}  // namespace meanmap

// Single passes over the values of a sample.
#pragma once

#include "data/sample.hpp"

namespace meanmap {

// Whether all values are finite, and at most `limit` in magnitude.
bool all_finite(const Sample& sample, double limit);

// Whether any value exceeds `limit` in magnitude. NaN does not.
bool any_above(const Sample& sample, double limit);

struct SymmetryStatistics {
  double max_magnitude = 0;  // max |Kᵢⱼ|
  double max_asymmetry = 0;  // max |Kᵢⱼ − Kⱼᵢ|
  bool is_finite = true;     // whether every Kᵢⱼ − Kⱼᵢ is finite
};

SymmetryStatistics measure_symmetry(const Sample& square);

}  // namespace meanmap

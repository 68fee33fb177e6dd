#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

// to = fromᵀ. The two must not overlap.
void copy_transposed(ConstView from, View to);

// Overwrites the lower triangle of a square matrix with its upper one.
void mirror_upper_triangle(View square);

}  // namespace meanmap

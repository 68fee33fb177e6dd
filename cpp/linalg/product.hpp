// Matrix products. Eigen's kernels are slow to compile, so they are instantiated only here.
#pragma once

#include "linalg/matrix.hpp"

namespace meanmap {

// Which factor of a product is transposed.
enum class Transposed : std::uint8_t { neither, left, right };

// c += factor · op(a) op(b), multithreaded and interruptible. With Part::upper, the entries below
// the diagonal of c are unspecified afterward.
void add_product(View c, double factor, ConstView a, ConstView b,
                 Transposed transposed = Transposed::neither, Part part = Part::full);

// c −= aᵀ b, likewise.
void subtract_product(FloatView c, ConstFloatView a, ConstFloatView b, Part part);

// c = a b
void set_product(View c, ConstView a, ConstView b);

// op(a) op(b)
Matrix matmul(ConstView a, ConstView b, Transposed transposed = Transposed::neither);

}  // namespace meanmap

// Matrices are row-major throughout, as NumPy's are.
#pragma once

#include <Eigen/Core>

#include "runtime/common.hpp"
#include "runtime/scratch.hpp"

static_assert(EIGEN_MAJOR_VERSION == 5, "meanmap is written on Eigen 5's packet functions");

namespace meanmap {

template <class T>
using MatrixOf = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using Matrix = MatrixOf<double>;
using Vector = Eigen::VectorXd;
using View = Eigen::Ref<Matrix>;
using ConstView = Eigen::Ref<const Matrix>;
using FloatView = Eigen::Ref<MatrixOf<float>>;
using ConstFloatView = Eigen::Ref<const MatrixOf<float>>;
using ConstVectorMap = Eigen::Map<const Vector>;

// The entries of a block to compute: all of them, or the upper triangle. The triangle includes the
// diagonal for products, and excludes it for kernel values.
enum class Part : std::uint8_t { full, upper };

// An uninitialized matrix in scratch memory. Its row stride is an odd number of cache lines, so
// that a column does not map to a single cache set.
template <class T>
class WorkMatrixOf : private Scratch<T>, public Eigen::Map<MatrixOf<T>, 0, Eigen::OuterStride<>> {
  using Map = Eigen::Map<MatrixOf<T>, 0, Eigen::OuterStride<>>;

 public:
  WorkMatrixOf(Index rows, Index columns)
      : Scratch<T>(rows * pad_stride(columns)),
        Map(Scratch<T>::data(), rows, columns, Eigen::OuterStride<>(pad_stride(columns))) {}
  using Map::data;
  using Map::operator=;

 private:
  static constexpr Index cache_line_size = 64 / sizeof(T);
  static Index pad_stride(Index columns) {
    return columns < 32 ? columns : round_up(columns, cache_line_size) | cache_line_size;
  }
};
using WorkMatrix = WorkMatrixOf<double>;

// A reproducible sum. Eigen's sum of a row depends on its memory alignment, which varies between
// runs.
inline double sum_values(const double* values, Index count) {
  return (1.0 * ConstVectorMap(values, count)).sum();
}

// The squared norm of each column, read row by row.
inline Vector sum_column_squares(const ConstView& matrix) {
  Vector squares = Vector::Zero(matrix.cols());
  for (const auto& row : matrix.rowwise()) squares += row.transpose().cwiseAbs2();
  return squares;
}

inline Vector compute_column_rms(const ConstView& matrix) {
  return (sum_column_squares(matrix) / to_double(matrix.rows())).cwiseSqrt();
}

}  // namespace meanmap

#pragma once

#include <algorithm>
#include <span>

#include "linalg/matrix.hpp"

namespace meanmap {

// A read-only view of observations in rows: float32 or float64, with arbitrary strides, and
// optionally restricted to the rows in an index array.
class Sample {
 public:
  // Strides are in elements, not bytes.
  Sample(const void* data, bool float32, Index row_count, Index feature_count, Index row_stride,
         Index column_stride)
      : data_(data),
        float32_(float32),
        row_count_(row_count),
        feature_count_(feature_count),
        row_stride_(row_stride),
        column_stride_(feature_count == 1 ? 1 : column_stride) {}

  explicit Sample(const Matrix& matrix)
      : Sample(matrix.data(), false, matrix.rows(), matrix.cols(), matrix.cols(), 1) {}

  Index rows() const { return row_count_; }
  Index feature_count() const { return feature_count_; }
  bool is_float32() const { return float32_; }
  Index column_stride() const { return column_stride_; }

  // The index of row i in the underlying array.
  Index get_base_index(Index i) const {
    return first_row_ + (indices_ != nullptr ? indices_[i] : i);
  }
  bool is_indexed() const { return indices_ != nullptr; }

  Sample slice(Index begin, Index count) const {
    Sample view = *this;
    view.row_count_ = count;
    if (is_indexed()) {
      view.indices_ += begin;
    } else {
      view.first_row_ += begin;
    }
    return view;
  }

  // A view of the given rows. This sample must not be indexed already, and `indices` must outlive
  // the result.
  Sample select_rows(std::span<const Index> indices) const {
    if (is_indexed()) throw std::logic_error("select_rows was called on an indexed sample");
    Sample view = *this;
    view.row_count_ = std::ssize(indices);
    view.indices_ = indices.data();
    return view;
  }

  // Calls action(row), where row(i) points to the first value of row i in its stored type.
  template <class Action>
  decltype(auto) visit(const Action& action) const {
    const auto make_row_accessor = [this](auto* data) {
      return [this, data](Index i) { return data + get_base_index(i) * row_stride_; };
    };
    return float32_ ? action(make_row_accessor(static_cast<const float*>(data_)))
                    : action(make_row_accessor(static_cast<const double*>(data_)));
  }

  double operator()(Index i, Index k) const {
    return visit([&](auto row) -> double { return row(i)[k * column_stride_]; });
  }

  // Copies columns [begin, begin + count) of row i.
  template <class T>
  void read_row(Index i, Index begin, Index count, T* out) const {
    visit([&](auto row) {
      const auto* from = row(i) + begin * column_stride_;
      if (column_stride_ == 1 && count >= 16) {
        std::copy_n(from, count, out);
      } else if (column_stride_ == 1) {
        for (Index k = 0; k < count; ++k) out[k] = static_cast<T>(from[k]);
      } else {
        for (Index k = 0; k < count; ++k) out[k] = static_cast<T>(from[k * column_stride_]);
      }
    });
  }

  // Copies column k.
  void read_column(Index k, double* out) const {
    visit([&](auto row) {
      if (is_indexed()) {
        for (Index i = 0; i < row_count_; ++i) out[i] = row(i)[k * column_stride_];
      } else if (row_count_ > 0) {
        const auto* from = row(0) + k * column_stride_;
        for (Index i = 0; i < row_count_; ++i) out[i] = from[i * row_stride_];
      }
    });
  }

  // Columns [begin, begin + count) of row i as float64. Points into the data if they are stored as
  // contiguous float64, and otherwise copies them to `buffer`.
  const double* get_doubles(Index i, Index begin, Index count, double* buffer) const {
    if (!float32_ && column_stride_ == 1) {
      return static_cast<const double*>(data_) + get_base_index(i) * row_stride_ + begin;
    }
    read_row(i, begin, count, buffer);
    return buffer;
  }

  void copy_to(View out) const {
    for (Index i = 0; i < row_count_; ++i) read_row(i, 0, feature_count_, &out(i, 0));
  }

  // The transposed view if that has the smaller column stride, and otherwise this view.
  Sample in_memory_order() const {
    if (is_indexed() || first_row_ != 0 || std::abs(column_stride_) <= std::abs(row_stride_))
      return *this;
    return {data_, float32_, feature_count_, row_count_, column_stride_, row_stride_};
  }

  // Whether the view is C-contiguous.
  bool is_contiguous() const {
    return !is_indexed() && column_stride_ == 1 && row_stride_ == feature_count_;
  }

  // The values of a contiguous sample of float64.
  Eigen::Map<const Matrix> as_matrix() const {
    return {get_doubles(0, 0, 0, nullptr), row_count_, feature_count_};
  }

 private:
  const void* data_;
  bool float32_;
  Index row_count_;
  Index feature_count_;
  Index row_stride_;
  Index column_stride_;
  Index first_row_ = 0;
  const Index* indices_ = nullptr;
};

inline Index count_pooled_rows(std::span<const Sample> samples) {
  Index row_count = 0;
  for (const Sample& sample : samples) row_count += sample.rows();
  return row_count;
}

}  // namespace meanmap

// NumPy arrays in and out, without copies. The Python layer has already checked their contents.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <span>
#include <vector>

#include "data/row_encoder.hpp"
#include "data/sample.hpp"

namespace meanmap {

namespace py = pybind11;
using namespace py::literals;

template <class T>
using Contiguous = py::array_t<T, py::array::c_style | py::array::forcecast>;
using Doubles = Contiguous<double>;
using Indices = Contiguous<Index>;

Sample as_sample(const py::array& array);
std::vector<Sample> as_samples(const std::vector<py::array>& arrays);
ByteRows as_byte_rows(const py::array& array);

template <class T>
auto as_matrix(const Contiguous<T>& array) {
  return Eigen::Map<const MatrixOf<T>>(array.data(), array.shape(0), array.shape(1));
}

inline Vector as_vector(const Doubles& array) { return ConstVectorMap(array.data(), array.size()); }

inline std::span<const Index> as_span(const Indices& array) {
  return {array.data(), static_cast<std::size_t>(array.size())};
}

// An opaque capsule that owns `object`.
template <class T>
py::capsule to_handle(T object) {
  auto stored = std::make_unique<T>(std::move(object));
  py::capsule handle(stored.get(), [](void* pointer) { delete static_cast<T*>(pointer); });
  static_cast<void>(stored.release());
  return handle;
}

// One of the named tuples in python/meanmap/_native/records.py, from keyword arguments.
template <class... Fields>
py::object make_record(const char* type, Fields&&... fields) {
  return py::module_::import("meanmap._native.records").attr(type)(std::forward<Fields>(fields)...);
}

template <class T>
T get_field(const py::handle& record, const char* name) {
  return record.attr(name).cast<T>();
}

// Views the arrays in a record's fields, and keeps them alive.
class RecordArrays {
 public:
  ConstView get_matrix(const py::handle& record, const char* name) {
    return as_matrix(retain<Doubles>(record, name));
  }
  std::span<const Index> get_indices(const py::handle& record, const char* name) {
    return as_span(retain<Indices>(record, name));
  }

 private:
  template <class Array>
  Array retain(const py::handle& record, const char* name) {
    auto array = get_field<Array>(record, name);
    owners_.push_back(array);
    return array;
  }

  std::vector<py::object> owners_;
};

// A new array for the core to fill.
struct OutputArray {
  OutputArray(Index rows, Index columns)
      : array({rows, columns}), view(array.mutable_data(), rows, columns) {}

  Doubles array;
  Eigen::Map<Matrix> view;
};

// An array that takes ownership of a matrix or a vector.
template <class Owner>
py::array to_array(Owner owner) {
  const py::capsule owner_handle = to_handle(std::move(owner));
  const Owner& stored = *owner_handle.get_pointer<Owner>();
  std::vector<Index> shape{static_cast<Index>(stored.size())};
  if constexpr (requires { Owner::IsVectorAtCompileTime; }) {
    if (!Owner::IsVectorAtCompileTime) shape = {stored.rows(), stored.cols()};
  }
  return py::array(std::move(shape), stored.data(), owner_handle);
}

}  // namespace meanmap

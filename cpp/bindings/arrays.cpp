#include "bindings/arrays.hpp"

namespace meanmap {

Sample as_sample(const py::array& array) {
  const bool is_float32 = py::isinstance<py::array_t<float>>(array);
  const Index item_size = array.itemsize();
  if (array.ndim() != 2 || !(is_float32 || py::isinstance<py::array_t<double>>(array))) {
    throw py::type_error("a sample must be a 2-D array of float32 or float64");
  }
  return {array.data(),
          is_float32,
          array.shape(0),
          array.shape(1),
          array.strides(0) / item_size,
          array.strides(1) / item_size};
}

std::vector<Sample> as_samples(const std::vector<py::array>& arrays) {
  std::vector<Sample> samples;
  samples.reserve(arrays.size());
  for (const py::array& array : arrays) samples.push_back(as_sample(array));
  return samples;
}

ByteRows as_byte_rows(const py::array& array) {
  if (array.ndim() != 2 || (array.flags() & py::array::c_style) == 0) {
    throw py::type_error("labels must be a C-contiguous 2-D array");
  }
  return {static_cast<const std::byte*>(array.data()), array.shape(0),
          array.shape(1) * array.itemsize()};
}

}  // namespace meanmap

// Conversions of the records that several binding files share.
#pragma once

#include <numeric>

#include "bindings/call.hpp"
#include "data/encoding.hpp"
#include "resampling/random_source.hpp"

namespace meanmap {

// Reads an IntEnum whose values are those of `Enum` up to `last`.
template <class Enum>
Enum as_enum(const py::handle& value, Enum last) {
  const auto number = value.cast<int>();
  if (number < 0 || number > static_cast<int>(last)) throw py::value_error("invalid enum value");
  return static_cast<Enum>(number);
}

inline Vector get_vector(const py::handle& record, const char* name) {
  return as_vector(get_field<Doubles>(record, name));
}

inline std::vector<Index> to_vector(const Indices& array) {
  return {array.data(), array.data() + array.size()};
}

inline FeatureEncoder as_feature_encoder(RecordArrays& arrays, const py::handle& record) {
  return {get_vector(record, "centers"), get_vector(record, "scales"),
          get_vector(record, "category_counts"),
          arrays.get_indices(record, "missing_indicator_columns")};
}

// A numpy.random.Generator, for use inside `run`.
class NumpyRandomSource final : public RandomSource {
 public:
  explicit NumpyRandomSource(py::handle generator) : generator_(generator) {}

  std::vector<Index> draw_permutations(Index count, Index size) override {
    std::vector<Index> values(count * size);
    for (Index k = 0; k < std::ssize(values); k += size) {
      std::iota(&values[k], &values[k] + size, 0);
    }
    with_gil([&] {
      const Indices view({count, size}, values.data(), py::none());
      generator_.attr("permuted")(view, "axis"_a = 1, "out"_a = view);
    });
    return values;
  }

  std::vector<Index> draw_integers(Index count, Index bound) override {
    std::vector<Index> values;
    with_gil([&] { values = to_vector(generator_.attr("integers")(bound, "size"_a = count)); });
    return values;
  }

  Vector draw_uniform(Index count) override {
    Vector values;
    with_gil([&] { values = as_vector(generator_.attr("random")(count)); });
    return values;
  }

 private:
  py::handle generator_;
};

}  // namespace meanmap

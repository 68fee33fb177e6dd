#include "bindings/records.hpp"
#include "bindings/topics.hpp"

namespace meanmap {
namespace {

// Binds a function from one sample to one matrix or vector.
template <class Function>
void bind_sample_function(py::module_& module, const char* name, const char* label,
                          Function function) {
  module.def(
      name,
      [=](const py::array& array) {
        const Sample sample = as_sample(array);
        return to_array(run(label, [&] { return function(sample); }));
      },
      "rows"_a);
}

}  // namespace

void register_tables(py::module_& module) {
  bind_sample_function(module, "count_missing", "validation", count_missing);
  bind_sample_function(module, "detect_precisions", "validation", detect_precisions);
  bind_sample_function(module, "sort_columns", "sorting", sort_columns);
  module.def("get_bin_count_with_missing", [] { return bin_count_with_missing; });

  module.def(
      "compute_column_statistics",
      [](const py::array& array) {
        const Sample sample = as_sample(array);
        auto [centers, robust_scales, edges] =
            run("scaling", [&] { return compute_column_statistics(sample); });
        return make_record("ColumnStatistics", "centers"_a = to_array(std::move(centers)),
                           "robust_scales"_a = to_array(std::move(robust_scales)),
                           "edges"_a = to_array(std::move(edges)));
      },
      "rows"_a);

  module.def(
      "encode_features",
      [](const py::object& record, const py::array& array) {
        RecordArrays arrays;
        const FeatureEncoder encoder = as_feature_encoder(arrays, record);
        const Sample sample = as_sample(array);
        return to_array(run("encoding", [&] { return encoder.operator()<double>(sample); }));
      },
      "encoder"_a, "rows"_a);

  module.def(
      "compute_kolmogorov_distances",
      [](const Doubles& a, const Doubles& b) {
        return to_array(run("column distances", [&] {
          return compute_kolmogorov_distances(as_matrix(a), as_matrix(b));
        }));
      },
      "a"_a, "b"_a);
}

}  // namespace meanmap

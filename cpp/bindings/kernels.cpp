#include "bindings/call.hpp"
#include "bindings/evaluators.hpp"
#include "bindings/topics.hpp"
#include "data/scan.hpp"
#include "data/subsample.hpp"
#include "kernels/gram.hpp"
#include "kernels/median.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

void register_kernels(py::module_& module) {
  const auto bind_scan = [&](const char* name, bool (*scan)(const Sample&, double)) {
    module.def(
        name,
        [scan](const py::array& array, double limit) {
          const Sample sample = as_sample(array);
          // A small scan is too short to benefit from releasing the GIL.
          if (array.size() < 1 << 14) return scan(sample, limit);
          return run("checking", [&] { return scan(sample, limit); });
        },
        "rows"_a, "limit"_a = std::numeric_limits<double>::max());
  };
  bind_scan("all_finite", all_finite);
  bind_scan("any_above", any_above);

  module.def(
      "sample_stratified_indices",
      [](Index size, Index count) { return to_array(sample_stratified_indices(size, count)); },
      "size"_a, "count"_a);

  module.def(
      "compute_median_distance",
      [](const std::vector<py::array>& arrays, bool use_l1) {
        const auto samples = as_samples(arrays);
        const Metric metric = use_l1 ? Metric::absolute : Metric::squared;
        return run("median", [&] { return compute_median_distance(samples, metric); });
      },
      "samples"_a, "use_l1"_a);

  module.def(
      "encode_rows",
      [](const py::array& known, const py::array& array) {
        const ByteRows table = as_byte_rows(known);
        const ByteRows rows = as_byte_rows(array);
        return to_array(run("encoding", [&] {
          std::vector<Index> codes(rows.row_count);
          const RowEncoder encoder(table);
          parallel_for_chunks(rows.row_count, 1 << 15, estimate_work(rows.row_count, rows.width),
                              [&](Index begin, Index count) {
                                encoder.encode(rows.slice(begin, count), &codes[begin]);
                              });
          return codes;
        }));
      },
      "known"_a, "rows"_a);

  module.def(
      "compute_gram",
      [](const py::list& kernel, const py::array& x, const std::optional<py::array>& y) {
        const auto evaluator = make_evaluator(kernel);
        const Sample a = as_sample(x);
        const Sample b = y ? as_sample(*y) : a;
        OutputArray out(a.rows(), b.rows());
        run("Gram matrix", [&] {
          y ? store_gram(*evaluator, a, b, out.view) : store_gram(*evaluator, a, out.view);
        });
        return out.array;
      },
      "kernel"_a, "x"_a, "y"_a);

  module.def(
      "compute_weighted_sums",
      [](const py::list& kernel, const py::array& x, const py::array& y, const Doubles& weights,
         bool allow_float32) {
        const auto evaluator = make_evaluator(kernel, allow_float32);
        const Sample a = as_sample(x);
        const Sample b = as_sample(y);
        const auto matrix = as_matrix(weights);
        return to_array(
            run("kernel sums", [&] { return compute_weighted_sums(*evaluator, a, b, matrix); }));
      },
      "kernel"_a, "x"_a, "y"_a, "weights"_a, "allow_float32"_a);
}

}  // namespace meanmap

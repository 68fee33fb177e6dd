#include "bindings/call.hpp"
#include "bindings/evaluators.hpp"
#include "bindings/topics.hpp"
#include "kernels/expansion.hpp"
#include "stats/hsic.hpp"
#include "stats/kid.hpp"
#include "stats/mmd.hpp"

namespace meanmap {
namespace {

// Each row of `within_sums` is the row count, pair sum and trace of one sample.
WithinSampleSums get_within_sums(const ConstView& within_sums, Index i) {
  return {within_sums(i, 0), within_sums(i, 1), within_sums(i, 2)};
}

}  // namespace

void register_distances(py::module_& module) {
  module.def(
      "compute_mmd_matrix",
      [](const py::list& kernel, const std::vector<py::array>& arrays,
         const std::vector<py::array>& other_arrays, bool biased, bool allow_float32) {
        const auto evaluator = make_evaluator(kernel, allow_float32);
        const auto samples = as_samples(arrays);
        const auto others = as_samples(other_arrays);
        OutputArray out(std::ssize(samples), std::ssize(others.empty() ? samples : others));
        run("MMD", [&] { compute_mmd_matrix(*evaluator, samples, others, biased, out.view); });
        return out.array;
      },
      "kernel"_a, "samples"_a, "others"_a, "biased"_a, "allow_float32"_a);

  module.def("count_pairs", &count_pairs, "sizes"_a, "count"_a, "include_within"_a);

  // The fraction of `pairs` kernel values that the Gaussian expansion would not cover.
  module.def(
      "estimate_tiled_fraction",
      [](const py::list& kernel, const std::vector<py::array>& arrays, double pairs) {
        const auto evaluator = make_evaluator(kernel);
        const auto samples = as_samples(arrays);
        const auto expansion = run("planning", [&] {
          return GaussianExpansion::make_plan(*evaluator, samples, pairs, 0);
        });
        return expansion ? expansion->tiled_fraction() : 1;
      },
      "kernel"_a, "samples"_a, "pairs"_a);

  // The within-sample and cross sums of `samples` or, given `others`, only the cross sums to those.
  module.def(
      "compute_kernel_sums",
      [](const py::list& kernel, const std::vector<py::array>& arrays,
         const std::vector<py::array>& other_arrays, bool biased, bool allow_float32) {
        const auto evaluator = make_evaluator(kernel, allow_float32);
        const auto samples = as_samples(arrays);
        const auto others = as_samples(other_arrays);
        std::vector<WithinSampleSums> within_sums(others.empty() ? samples.size() : 0);
        Matrix cross =
            Matrix::Zero(std::ssize(samples), std::ssize(others.empty() ? samples : others));
        run("MMD",
            [&] { compute_kernel_sums(*evaluator, samples, others, biased, within_sums, cross); });
        Matrix table(std::ssize(within_sums), 3);
        for (Index i = 0; i < table.rows(); ++i)
          table.row(i) << within_sums[i].row_count, within_sums[i].pair_sum, within_sums[i].trace;
        return py::make_tuple(to_array(std::move(table)), to_array(std::move(cross)));
      },
      "kernel"_a, "samples"_a, "others"_a, "biased"_a, "allow_float32"_a);

  module.def(
      "compute_mmd_from_sums",
      [](const Doubles& x, const Doubles& y, const Doubles& cross, bool biased) {
        Matrix values = as_matrix(cross);
        for (Index i = 0; i < values.rows(); ++i) {
          for (Index j = 0; j < values.cols(); ++j) {
            values(i, j) =
                compute_mmd_squared(get_within_sums(as_matrix(x), i),
                                    get_within_sums(as_matrix(y), j), values(i, j), biased);
          }
        }
        return to_array(std::move(values));
      },
      "x_within"_a, "y_within"_a, "cross"_a, "biased"_a);

  module.def(
      "compute_subset_mmds",
      [](const py::list& kernel, const py::array& x, const py::array& y, Index subsets, Index size,
         std::uint64_t seed, bool allow_float32) {
        const auto evaluator = make_evaluator(kernel, allow_float32);
        const Sample a = as_sample(x);
        const Sample b = as_sample(y);
        return to_array(
            run("KID", [&] { return compute_subset_mmds(*evaluator, a, b, subsets, size, seed); }));
      },
      "kernel"_a, "x"_a, "y"_a, "subsets"_a, "size"_a, "seed"_a, "allow_float32"_a);

  module.def(
      "compute_hsic",
      [](const py::list& kernel_x, const py::array& x, const py::list& kernel_y, const py::array& y,
         bool biased, bool allow_float32) {
        const auto evaluator_x = make_evaluator(kernel_x, allow_float32);
        const auto evaluator_y = make_evaluator(kernel_y, allow_float32);
        const KernelVariable first{*evaluator_x, as_sample(x)};
        const KernelVariable second{*evaluator_y, as_sample(y)};
        return run("HSIC", [&] { return compute_hsic(first, second, biased); });
      },
      "kernel_x"_a, "x"_a, "kernel_y"_a, "y"_a, "biased"_a, "allow_float32"_a);
}

}  // namespace meanmap

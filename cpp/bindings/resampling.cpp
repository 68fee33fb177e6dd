#include "bindings/records.hpp"
#include "bindings/topics.hpp"
#include "resampling/dependence.hpp"
#include "resampling/paired_plan.hpp"

namespace meanmap {
namespace {

py::object to_record(ResamplingMethod method) {
  return make_record("ResamplingMethod", static_cast<int>(method));
}

py::object to_record(UnitAssignment assignment) {
  return make_record(
      "UnitAssignment", "method"_a = to_record(assignment.method),
      "is_first_sample"_a = assignment.is_first_sample, "row_count"_a = assignment.row_count,
      "movable_units"_a = assignment.movable_units, "bin_size"_a = assignment.bin_size,
      "subset_rows_per_bin"_a = assignment.subset_rows_per_bin, "seed"_a = assignment.seed,
      "skipped_rows"_a = assignment.skipped_rows, "subset_fraction"_a = assignment.subset_fraction,
      "group_units"_a = to_array(std::move(assignment.group_units)));
}

UnitAssignment as_unit_assignment(const py::handle& record) {
  return {as_enum(record.attr("method"), ResamplingMethod::groups),
          get_field<bool>(record, "is_first_sample"),
          get_field<Index>(record, "row_count"),
          get_field<Index>(record, "movable_units"),
          get_field<Index>(record, "bin_size"),
          get_field<Index>(record, "subset_rows_per_bin"),
          get_field<std::uint64_t>(record, "seed"),
          get_field<Index>(record, "skipped_rows"),
          get_field<double>(record, "subset_fraction"),
          to_vector(get_field<Indices>(record, "group_units"))};
}

py::object to_record(ResamplingPlan plan) {
  const auto [x_free, y_free, pairs, use_circular_shifts] = plan.counts;
  const bool excludes_adjacent_units = plan.excludes_adjacent_units();
  const double overlap_fraction = plan.compute_overlap_fraction();
  return make_record(
      "ResamplingPlan", "x"_a = to_record(std::move(plan.x)), "y"_a = to_record(std::move(plan.y)),
      "counts"_a = make_record("UnitCounts", x_free, y_free, pairs, use_circular_shifts),
      "excludes_adjacent_units"_a = excludes_adjacent_units,
      "overlap_fraction"_a = overlap_fraction);
}

void register_plans(py::module_& module) {
  module.def(
      "plan_rows",
      [](Index m, Index n, Index subset_rows, std::uint64_t seed, Index held_out_rows) {
        return to_record(plan_rows(m, n, subset_rows, seed, held_out_rows));
      },
      "m"_a, "n"_a, "subset_rows"_a, "seed"_a, "held_out_rows"_a);

  module.def(
      "select_held_out_rows",
      [](Index m, Index count, std::uint64_t seed) {
        return to_array(run("resampling", [&] { return select_held_out_rows(m, count, seed); }));
      },
      "m"_a, "count"_a, "seed"_a);

  module.def(
      "plan_series",
      [](Index m, Index n, Index subset_rows, double block_length) {
        auto plan = plan_series(m, n, subset_rows, block_length);
        return plan ? to_record(*std::move(plan)) : py::none();
      },
      "m"_a, "n"_a, "subset_rows"_a, "block_length"_a);

  module.def(
      "plan_groups",
      [](const Indices& x, const Indices& y, Index subset_rows, const py::object& rng) {
        NumpyRandomSource random(rng);
        return to_record(run("resampling", [&] {
          return plan_groups(as_span(x), as_span(y), subset_rows, random);
        }));
      },
      "x_groups"_a, "y_groups"_a, "subset_rows"_a, "rng"_a);

  module.def(
      "plan_pairs",
      [](const std::vector<py::array>& features, const std::array<bool, 2>& is_categorical,
         const std::optional<Indices>& groups, const py::object& dependence,
         const py::object& rng) {
        const std::array variables{PairedVariable{as_sample(features.at(0)), is_categorical[0]},
                                   PairedVariable{as_sample(features.at(1)), is_categorical[1]}};
        const DependenceMode mode = as_enum(dependence, DependenceMode::serial);
        NumpyRandomSource random(rng);
        PairedPlan plan = run("resampling", [&] {
          return groups ? plan_paired_groups(as_span(*groups), random)
                        : plan_paired_rows(variables, mode, random);
        });
        return make_record("PairedPlan", "method"_a = to_record(plan.method),
                           "unit_rows"_a = to_array(std::move(plan.unit_rows)),
                           "fixed_rows"_a = to_array(std::move(plan.fixed_rows)));
      },
      "features"_a, "is_categorical"_a, "groups"_a, "dependence"_a, "rng"_a);
}

}  // namespace

void register_resampling(py::module_& module) {
  register_plans(module);

  module.def(
      "assign_units",
      [](const py::object& record, Index first_row, Index count) {
        const UnitAssignment assignment = as_unit_assignment(record);
        auto [units, subset] =
            run("resampling", [&] { return assignment.assign(first_row, count); });
        return py::make_tuple(to_array(std::move(units)), to_array(std::move(subset)));
      },
      "assignment"_a, "first_row"_a, "count"_a);

  module.def(
      "draw_two_sample_permutations",
      [](const py::object& record, Index resample_count, std::uint64_t seed) {
        const UnitCounts counts{
            get_field<Index>(record, "x_free"), get_field<Index>(record, "y_free"),
            get_field<Index>(record, "pairs"), get_field<bool>(record, "use_circular_shifts")};
        return to_array(run("resampling", [&] {
          return draw_two_sample_permutations(counts, resample_count, seed);
        }));
      },
      "counts"_a, "resample_count"_a, "seed"_a);

  module.def(
      "compute_serial_moments",
      [](const py::array& array, Index first_row, Index row_count, const Doubles& centers,
         const Doubles& robust_scales, const Doubles& category_counts) {
        const Sample chunk = as_sample(array);
        const ColumnScales scales{as_vector(centers), as_vector(robust_scales),
                                  as_vector(category_counts)};
        return to_array(run("serial dependence", [&] {
          return compute_serial_moments(chunk, first_row, row_count, scales);
        }));
      },
      "chunk"_a, "first_row"_a, "row_count"_a, "centers"_a, "robust_scales"_a, "category_counts"_a);

  module.def(
      "detect_serial_dependence",
      [](const std::vector<Doubles>& moments, const std::vector<Index>& row_counts,
         const Doubles& category_counts) {
        std::vector<SerialMoments> samples;
        samples.reserve(moments.size());
        for (std::size_t k = 0; k < moments.size(); ++k) {
          samples.push_back({as_matrix(moments[k]), row_counts.at(k)});
        }
        const auto [is_serial, block_length] = run("serial dependence", [&] {
          return detect_serial_dependence(samples, as_vector(category_counts));
        });
        return make_record("SerialDependence", is_serial, block_length);
      },
      "moments"_a, "row_counts"_a, "category_counts"_a);
}

}  // namespace meanmap

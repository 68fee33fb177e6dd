#include "bindings/evaluators.hpp"
#include "bindings/records.hpp"
#include "bindings/topics.hpp"
#include "stats/assembly.hpp"
#include "stats/default_features.hpp"

namespace meanmap {
namespace {

using UnitIndexArray = Contiguous<std::uint16_t>;

py::object to_record(PermutationStatistics statistics) {
  statistics.column_indices.resize(statistics.values.rows(), no_column);
  return make_record("PermutationStatistics", "values"_a = to_array(std::move(statistics.values)),
                     "tolerances"_a = to_array(std::move(statistics.tolerances)),
                     "column_indices"_a = to_array(std::move(statistics.column_indices)));
}

DefaultFeatureMap as_feature_map(const py::handle& record) {
  RecordArrays arrays;
  return {arrays.get_matrix(record, "edges"),
          {to_vector(get_field<Indices>(record, "rank_columns")),
           arrays.get_matrix(record, "rank_scores"), arrays.get_matrix(record, "rank_whitener")},
          arrays.get_matrix(record, "norm_edges"),
          get_field<std::vector<double>>(record, "median_distances"),
          get_field<std::vector<Index>>(record, "grid_sizes")};
}

// One entry per kernel group.
std::vector<UnitRows> as_unit_rows(RecordArrays& arrays, const py::handle& record) {
  const std::span<const Index> units = arrays.get_indices(record, "units");
  std::vector<UnitRows> groups;
  for (const auto& features : get_field<std::vector<py::array>>(record, "features")) {
    groups.push_back({as_sample(features), units, get_field<Index>(record, "unit_count")});
  }
  return groups;
}

std::vector<Landmarks> as_landmarks(const py::sequence& records, bool allow_float32) {
  std::vector<Landmarks> landmarks;
  for (const py::handle record : records) {
    landmarks.push_back(
        {make_evaluator(record.attr("specs"), allow_float32), as_sample(record.attr("points"))});
  }
  return landmarks;
}

template <class Result, class Top, class Bottom>
Result stack_rows(const Top& top, const Bottom& bottom) {
  Result result(top.rows() + bottom.rows(), top.cols());
  result << top, bottom;
  return result;
}

// The sums of X's units followed by those of Y's.
UnitSums stack_unit_sums(const py::handle& x, const py::handle& y) {
  const auto stack_vectors = [&](const char* name) {
    return stack_rows<Vector>(get_vector(x, name), get_vector(y, name));
  };
  using CountArray = Contiguous<std::int32_t>;
  UnitSums sums{stack_vectors("row_counts"),
                stack_vectors("paired_row_counts"),
                stack_rows<BinCounts>(as_matrix(get_field<CountArray>(x, "bin_counts")),
                                      as_matrix(get_field<CountArray>(y, "bin_counts"))),
                {}};
  const auto top = get_field<std::vector<Doubles>>(x, "landmark_sums");
  const auto bottom = get_field<std::vector<Doubles>>(y, "landmark_sums");
  for (std::size_t group = 0; group < top.size(); ++group) {
    sums.landmark_sums.push_back(
        stack_rows<Matrix>(as_matrix(top[group]), as_matrix(bottom.at(group))));
  }
  return sums;
}

BlockTotalsOf<ConstView> as_block_totals(RecordArrays& arrays, const py::handle& record) {
  const auto get = [&](const char* name) { return arrays.get_matrix(record, name); };
  return {get("marked"),   get("row_totals"),    get("column_totals"),
          get("diagonal"), get("superdiagonal"), get_vector(record, "magnitudes")};
}

py::tuple to_arrays(std::vector<Matrix> matrices) {
  py::list arrays;
  for (Matrix& matrix : matrices) arrays.append(to_array(std::move(matrix)));
  return arrays;
}

template <class T>
py::tuple extract_default_features(const FeatureEncoder& encoder, const DefaultFeatureMap& map,
                                   const Sample& rows) {
  auto [encoded, ranks, bins] = run("encoding", [&] { return map.extract<T>(encoder, rows); });
  py::list features;
  features.append(to_array(std::move(encoded)));
  if (map.has_ranks()) {
    const py::slice without_norm(0, -1, 1);
    features.append(to_array(std::move(ranks))[py::make_tuple(py::ellipsis(), without_norm)]);
  }
  return py::make_tuple(features, to_array(std::move(bins)));
}

void register_default_features(py::module_& module) {
  module.def(
      "fit_default_features",
      [](const py::object& encoder_record, const py::array& array, const py::object& record,
         const Doubles& scales) {
        RecordArrays arrays;
        const FeatureEncoder encoder = as_feature_encoder(arrays, encoder_record);
        const Sample pilot = as_sample(array);
        const ColumnStatistics statistics{get_vector(record, "centers"),
                                          get_vector(record, "robust_scales"),
                                          arrays.get_matrix(record, "edges")};
        DefaultFeatureMap map = run("bandwidths", [&] {
          return DefaultFeatureMap::fit(encoder, pilot, statistics, as_vector(scales));
        });
        return make_record("DefaultFeatureMap", "edges"_a = to_array(std::move(map.edges)),
                           "rank_columns"_a = to_array(std::move(map.ranks.columns)),
                           "rank_scores"_a = to_array(std::move(map.ranks.scores)),
                           "rank_whitener"_a = to_array(std::move(map.ranks.whitener)),
                           "norm_edges"_a = to_array(std::move(map.norm_edges)),
                           "median_distances"_a = map.median_distances,
                           "grid_sizes"_a = map.grid_sizes);
      },
      "encoder"_a, "pilot"_a, "statistics"_a, "scales"_a);

  module.def(
      "extract_default_features",
      [](const py::object& encoder_record, const py::object& map_record, const py::array& array,
         bool use_float32) {
        RecordArrays arrays;
        const auto extract =
            use_float32 ? extract_default_features<float> : extract_default_features<double>;
        return extract(as_feature_encoder(arrays, encoder_record), as_feature_map(map_record),
                       as_sample(array));
      },
      "encoder"_a, "feature_map"_a, "rows"_a, "use_float32"_a);
}

void register_unit_sums(py::module_& module) {
  module.def(
      "accumulate_unit_sums",
      [](const py::object& record, const std::optional<Contiguous<std::uint8_t>>& bin_array,
         const py::sequence& landmark_records, const Indices& subset) {
        RecordArrays arrays;
        const auto groups = as_unit_rows(arrays, record);
        const auto landmarks = as_landmarks(landmark_records, true);
        const auto bins =
            bin_array ? as_matrix(*bin_array) : Eigen::Map<const BinIndices>(nullptr, 0, 0);
        UnitSums sums = run("MMD test", [&] {
          return accumulate_unit_sums(groups, bins, landmarks, as_span(subset));
        });
        return make_record("UnitSums", "row_counts"_a = to_array(std::move(sums.row_counts)),
                           "paired_row_counts"_a = to_array(std::move(sums.paired_row_counts)),
                           "bin_counts"_a = to_array(std::move(sums.bin_counts)),
                           "landmark_sums"_a = to_arrays(std::move(sums.landmark_sums)));
      },
      "rows"_a, "bins"_a, "landmarks"_a, "subset"_a);

  module.def(
      "compute_pair_sums",
      [](const py::sequence& groups, const py::object& a, const py::object& b, bool is_within,
         bool allow_float32) {
        RecordArrays arrays;
        const auto rows = as_unit_rows(arrays, a);
        const auto columns = b.is_none() ? rows : as_unit_rows(arrays, b);
        const PairRelation relation = b.is_none() ? PairRelation::same_chunk
                                      : is_within ? PairRelation::same_sample
                                                  : PairRelation::two_samples;
        std::vector<Matrix> sums;
        for (std::size_t k = 0; k < rows.size(); ++k) {
          const auto evaluator = make_evaluator(groups[k].attr("specs"), allow_float32);
          sums.push_back(run("MMD test", [&] {
            return compute_pair_sums(*evaluator, rows[k], columns.at(k), relation);
          }));
        }
        return to_arrays(std::move(sums));
      },
      "groups"_a, "a"_a, "b"_a, "is_within"_a, "allow_float32"_a);

  module.def(
      "compute_reference_totals",
      [](const py::sequence& groups, const std::vector<Doubles>& pair_sums,
         const UnitIndexArray& permutations) {
        py::list records;
        for (std::size_t k = 0; k < pair_sums.size(); ++k) {
          const auto kernel_count = get_field<Index>(groups[k], "kernel_count");
          BlockTotals totals = run("resampling", [&] {
            return compute_block_totals(as_matrix(pair_sums[k]), kernel_count, 0, 0,
                                        as_matrix(permutations));
          });
          records.append(make_record("BlockTotals", "marked"_a = to_array(std::move(totals.marked)),
                                     "row_totals"_a = to_array(std::move(totals.row_totals)),
                                     "column_totals"_a = to_array(std::move(totals.column_totals)),
                                     "diagonal"_a = to_array(std::move(totals.diagonal)),
                                     "superdiagonal"_a = to_array(std::move(totals.superdiagonal)),
                                     "magnitudes"_a = to_array(std::move(totals.magnitudes))));
        }
        return records;
      },
      "groups"_a, "pair_sums"_a, "permutations"_a);
}

}  // namespace

void register_tests(py::module_& module) {
  register_default_features(module);
  register_unit_sums(module);

  module.def(
      "compute_two_sample_statistics",
      [](const UnitIndexArray& permutations, bool excludes_adjacent_units,
         const py::sequence& unit_sums, const py::sequence& x_totals,
         const std::vector<Doubles>& between_sums, const std::vector<Doubles>& y_sums,
         const py::sequence& landmark_records, const Doubles& category_counts) {
        RecordArrays arrays;
        const auto landmarks = as_landmarks(landmark_records, false);
        TwoSampleInputs inputs{as_matrix(permutations),
                               excludes_adjacent_units,
                               stack_unit_sums(unit_sums[0], unit_sums[1]),
                               {},
                               landmarks,
                               as_vector(category_counts)};
        for (std::size_t k = 0; k < between_sums.size(); ++k) {
          inputs.pair_sums.push_back({as_block_totals(arrays, x_totals[k]),
                                      as_matrix(between_sums[k]), as_matrix(y_sums.at(k))});
        }
        auto [statistics, estimates] =
            run("resampling", [&] { return compute_two_sample_statistics(inputs); });
        return py::make_tuple(to_record(std::move(statistics)), to_array(std::move(estimates)));
      },
      "permutations"_a, "excludes_adjacent_units"_a, "unit_sums"_a, "x_totals"_a, "between_sums"_a,
      "y_sums"_a, "landmarks"_a, "category_counts"_a);

  module.def(
      "compute_independence_statistics",
      [](const std::array<py::list, 2>& kernels, const std::vector<py::array>& features,
         const py::object& record, Index resample_count, std::uint64_t seed,
         std::optional<Index> subset_rows, const py::object& rng) {
        const std::array evaluators{make_evaluator(kernels[0]), make_evaluator(kernels[1])};
        const KernelVariable x{*evaluators[0], as_sample(features.at(0))};
        const KernelVariable y{*evaluators[1], as_sample(features.at(1))};
        const PairedPlan plan{as_enum(record.attr("method"), ResamplingMethod::groups),
                              as_matrix(get_field<Indices>(record, "unit_rows")),
                              to_vector(get_field<Indices>(record, "fixed_rows"))};
        NumpyRandomSource random(rng);
        return to_record(run("HSIC test", [&] {
          const auto orders = draw_unit_permutations(plan.unit_rows.rows(), resample_count, seed);
          return compute_independence_statistics(x, y, plan, orders, subset_rows, random);
        }));
      },
      "kernels"_a, "features"_a, "plan"_a, "resample_count"_a, "seed"_a, "subset_rows"_a, "rng"_a);

  module.def(
      "combine_statistics",
      [](const py::object& record, const py::object& settings) {
        PermutationStatistics statistics{as_matrix(get_field<Doubles>(record, "values")),
                                         get_vector(record, "tolerances"),
                                         to_vector(get_field<Indices>(record, "column_indices"))};
        const CombinationOptions options{
            as_enum(settings.attr("pooling"), Pooling::skew_corrected_max_z),
            get_field<std::vector<Index>>(settings, "grid_sizes"),
            get_field<Index>(settings, "column_count"),
            get_field<Index>(settings, "candidate_count"),
            get_field<double>(settings, "outlier_fraction")};
        CombinedTestResult result =
            run("p-values", [&] { return combine_statistics(std::move(statistics), options); });
        return make_record("CombinedTestResult", "statistic"_a = result.statistic,
                           "pvalue"_a = result.pvalue,
                           "null_distribution"_a = to_array(std::move(result.null_distribution)),
                           "column_pvalues"_a = to_array(std::move(result.column_pvalues)),
                           "selected_kernel"_a = result.selected_kernel);
      },
      "statistics"_a, "options"_a);
}

}  // namespace meanmap

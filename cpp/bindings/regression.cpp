#include "bindings/evaluators.hpp"
#include "bindings/state.hpp"
#include "bindings/topics.hpp"
#include "regression/distribution.hpp"
#include "regression/quantiles.hpp"

namespace meanmap {
namespace {

Matrix copy_rows(const py::array& array) {
  const Sample sample = as_sample(array);
  Matrix rows(sample.rows(), sample.feature_count());
  sample.copy_to(rows);
  return rows;
}

TrainingData as_training_data(const py::handle& record) {
  return {copy_rows(record.attr("rows")), as_matrix(get_field<Doubles>(record, "targets")),
          get_vector(record, "weights"), to_vector(get_field<Indices>(record, "groups")),
          to_vector(get_field<Indices>(record, "bandwidth_indices"))};
}

// A FittedModel record: the handles of the two models, and the specs of a given kernel.
struct FittedModel {
  explicit FittedModel(const py::handle& record)
      : model(*get_field<py::capsule>(record, "model").get_pointer<ConditionalModel>()) {
    if (const py::object specs = record.attr("kernel"); !specs.is_none())
      kernel = make_evaluator(specs);
    if (const py::object handle = record.attr("residuals"); !handle.is_none()) {
      residuals = py::capsule(handle).get_pointer<ResidualModel>();
    }
  }

  ConditionalDistribution get_distribution() const {
    if (residuals == nullptr) throw std::logic_error("the residual model is not fitted");
    return {model, *residuals, kernel.get()};
  }

  const ConditionalModel& model;
  std::unique_ptr<GramEvaluator> kernel;
  const ResidualModel* residuals = nullptr;
};

py::object to_python(Matrix matrix) { return to_array(std::move(matrix)); }

py::object to_python(WeightedDraws draws) {
  return make_record("WeightedDraws", "values"_a = to_array(std::move(draws.values)),
                     "weights"_a = to_array(std::move(draws.weights)),
                     "donors"_a = to_array(std::move(draws.donors)),
                     "point_indices"_a = to_array(std::move(draws.point_indices)));
}

// Returns query(the fitted model, the points), computed without the GIL.
template <class Query>
py::object run_query(const char* label, const py::handle& record, const py::array& array,
                     const Query& query) {
  const FittedModel fitted(record);
  const Matrix points = copy_rows(array);
  return to_python(run(label, [&] { return query(fitted, points); }));
}

template <class T>
void bind_state(py::module_& module, const char* export_name, const char* import_name) {
  module.def(
      export_name, [](const py::capsule& handle) { return export_state(*handle.get_pointer<T>()); },
      "handle"_a);
  module.def(
      import_name,
      [](const py::dict& state) {
        T value;
        import_state(state, value);
        return to_handle(std::move(value));
      },
      "state"_a);
}

void register_fitting(py::module_& module) {
  bind_state<ConditionalModel>(module, "export_conditional_model", "import_conditional_model");
  bind_state<ResidualModel>(module, "export_residual_model", "import_residual_model");

  module.def(
      "fit_conditional_model",
      [](const py::object& data_record, const py::object& record) {
        std::vector<std::unique_ptr<GramEvaluator>> evaluators;
        std::vector<const GramEvaluator*> kernels;
        for (const py::list& specs : get_field<std::vector<py::list>>(record, "kernels")) {
          kernels.push_back(evaluators.emplace_back(make_evaluator(specs)).get());
        }
        ConditionalOptions options{
            {kernels, get_vector(record, "ridges"), get_field<Index>(record, "max_search_rows")},
            {},
            get_field<Index>(record, "max_rank"),
            get_field<std::optional<double>>(record, "regularization"),
            get_field<std::optional<bool>>(record, "has_linear_trend"),
            get_field<bool>(record, "numbers_are_labels"),
            get_field<bool>(record, "is_exact"),
            {}};
        import_state(record.attr("learned_kernel"), options.learned_kernel);
        if (const py::object stored = record.attr("stored_factor"); !stored.is_none()) {
          options.stored_factor = {as_matrix(stored["factor"].cast<Doubles>()),
                                   to_vector(stored["pivots"].cast<Indices>()),
                                   stored["residual"].cast<double>(),
                                   stored["is_complete"].cast<bool>()};
        }
        const TrainingData data = as_training_data(data_record);
        const auto labels = get_field<Indices>(data_record, "labels");
        return to_handle(run("fit", [&] {
          return ConditionalModel::fit(data, as_span(labels), std::move(options));
        }));
      },
      "data"_a, "options"_a);

  module.def(
      "describe_conditional_model",
      [](const py::capsule& handle) {
        const auto& model = *handle.get_pointer<ConditionalModel>();
        auto kernel = model.get_primary().kernel;
        const Regression& regression = model.get_primary().regression;
        return make_record(
            "ModelSummary", "learned_kernel"_a = export_state(kernel),
            "selected_kernel"_a = model.selected_kernel, "ridge"_a = regression.ridge,
            "has_linear_trend"_a = regression.trend.size() > 1,
            "is_nonlinear"_a = regression.is_nonlinear, "rank"_a = regression.triangle.rows(),
            "residual_trace"_a = regression.residual_trace,
            "class_count"_a = model.classes.class_count());
      },
      "handle"_a);

  module.def(
      "fit_residual_model",
      [](const py::capsule& handle, const py::object& data_record, bool learns_scale) {
        const auto& model = *handle.get_pointer<ConditionalModel>();
        const TrainingData data = as_training_data(data_record);
        return to_handle(
            run("residuals", [&] { return ResidualModel::fit(model, data, learns_scale); }));
      },
      "handle"_a, "data"_a, "learns_scale"_a);
}

void register_weights(py::module_& module) {
  module.def(
      "compute_ridge_weights",
      [](const py::object& record, const py::array& points) {
        return run_query(
            "weights", record, points, [](const FittedModel& fitted, const Matrix& rows) {
              Matrix weights(rows.rows(), std::ssize(fitted.model.classes.row_classes));
              fitted.model.compute_ridge_weights(*fitted.kernel, rows, weights);
              return weights;
            });
      },
      "fitted"_a, "points"_a);

  module.def(
      "compute_outcome_weights",
      [](const py::object& record, const py::array& points, const Doubles& means,
         const Doubles& targets, const Indices& labels) {
        const FittedModel fitted(record);
        const Matrix rows = copy_rows(points);
        OutputArray out(rows.rows(), labels.size());
        run("weights", [&] {
          fitted.get_distribution().compute_weights(rows, as_matrix(means), as_matrix(targets),
                                                    as_span(labels), out.view);
        });
        return out.array;
      },
      "fitted"_a, "points"_a, "means"_a, "targets"_a, "labels"_a);

  module.def(
      "compute_weighted_quantiles",
      [](const py::array& array, const Doubles& weights, const Doubles& levels) {
        const Sample values = as_sample(array);
        return to_array(run("quantiles", [&] {
          Matrix quantiles(levels.size(), values.feature_count());
          std::vector<WeightedValue> pairs(values.rows());
          for (Index c = 0; c < quantiles.cols(); ++c) {
            for (Index i = 0; i < values.rows(); ++i) pairs[i] = {values(i, c), weights.data()[i]};
            for (Index l = 0; l < quantiles.rows(); ++l)
              quantiles(l, c) = select_weighted_quantile(pairs, levels.data()[l]);
          }
          return quantiles;
        }));
      },
      "values"_a, "weights"_a, "levels"_a);
}

}  // namespace

void register_regression(py::module_& module) {
  register_fitting(module);
  register_weights(module);

  module.def(
      "predict_regression",
      [](const py::object& record, const py::array& points) {
        return run_query("predict", record, points,
                         [](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.model.predict_means(fitted.kernel.get(), rows);
                         });
      },
      "fitted"_a, "points"_a);

  module.def(
      "predict_probabilities",
      [](const py::object& record, const py::array& points) {
        return run_query("predict", record, points,
                         [](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.model.predict_probabilities(fitted.kernel.get(), rows);
                         });
      },
      "fitted"_a, "points"_a);

  module.def(
      "compute_conditional_means",
      [](const py::object& record, const py::array& points) {
        return run_query("predict", record, points,
                         [](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.get_distribution().compute_means(rows);
                         });
      },
      "fitted"_a, "points"_a);

  module.def(
      "compute_conditional_quantiles",
      [](const py::object& record, const py::array& points, const Doubles& levels) {
        return run_query(
            "quantiles", record, points, [&](const FittedModel& fitted, const Matrix& rows) {
              Matrix quantiles(rows.rows(), levels.size() * fitted.model.classes.is_fixed.cols());
              fitted.get_distribution().compute_quantiles(rows, as_vector(levels), quantiles);
              return quantiles;
            });
      },
      "fitted"_a, "points"_a, "levels"_a);

  module.def(
      "enumerate_outcomes",
      [](const py::object& record, const py::array& points, Index max_per_cell) {
        return run_query("outcomes", record, points,
                         [&](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.get_distribution().enumerate(rows, max_per_cell);
                         });
      },
      "fitted"_a, "points"_a, "max_per_cell"_a);

  module.def(
      "sample_outcomes",
      [](const py::object& record, const py::array& points, Index count, std::uint64_t seed) {
        return run_query("sampling", record, points,
                         [&](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.get_distribution().sample(rows, count, seed);
                         });
      },
      "fitted"_a, "points"_a, "count"_a, "seed"_a);

  module.def(
      "sample_mixture",
      [](const py::object& record, const py::array& points, const Doubles& weights, Index count) {
        return run_query(
            "sum rule", record, points, [&](const FittedModel& fitted, const Matrix& rows) {
              return fitted.get_distribution().sample_mixture(rows, as_vector(weights), count);
            });
      },
      "fitted"_a, "points"_a, "weights"_a, "count"_a);

  module.def(
      "compute_likelihoods",
      [](const py::object& record, const py::array& points, const Doubles& observation,
         const Doubles& label_matches) {
        return run_query("Bayes' rule", record, points,
                         [&](const FittedModel& fitted, const Matrix& rows) {
                           return fitted.get_distribution().compute_likelihoods(
                               rows, as_vector(observation), as_vector(label_matches));
                         });
      },
      "fitted"_a, "points"_a, "observation"_a, "label_matches"_a);
}

}  // namespace meanmap

#include "embedding/rules.hpp"

#include "bindings/call.hpp"
#include "bindings/evaluators.hpp"
#include "bindings/topics.hpp"
#include "data/scan.hpp"
#include "embedding/herding.hpp"

namespace meanmap {

void register_rules(py::module_& module) {
  module.def(
      "measure_asymmetry",
      [](const py::array& square) {
        const Sample matrix = as_sample(square);
        const SymmetryStatistics statistics =
            run("checking", [&] { return measure_symmetry(matrix); });
        return statistics.is_finite
                   ? statistics.max_asymmetry / std::max(statistics.max_magnitude, 1e-300)
                   : std::nan("");
      },
      "square"_a);

  module.def(
      "apply_sum_rule",
      [](const py::array& gram, const Doubles& alpha, double ridge) {
        const Sample k = as_sample(gram);
        return to_array(
            run("sum rule", [&] { return apply_sum_rule(k, as_vector(alpha), ridge); }));
      },
      "gram"_a, "alpha"_a, "ridge"_a);

  module.def(
      "apply_chain_rule",
      [](const py::array& gram, const Doubles& alpha, double ridge) {
        const Sample k = as_sample(gram);
        OutputArray out(k.rows(), k.rows());
        run("chain rule", [&] { apply_chain_rule(k, as_vector(alpha), ridge, out.view); });
        return out.array;
      },
      "gram"_a, "alpha"_a, "ridge"_a);

  module.def(
      "apply_bayes_update",
      [](const py::array& gram, const Doubles& weights, const Doubles& evidence, double ridge) {
        const Sample k = as_sample(gram);
        const auto columns = as_matrix(evidence);
        return to_array(run("Bayes rule", [&] {
          return apply_bayes_update(k, as_vector(weights), columns, ridge);
        }));
      },
      "gram"_a, "weights"_a, "evidence"_a, "ridge"_a);

  module.def(
      "herd",
      [](const py::list& kernel, const py::array& candidates, const Doubles& target, Index count) {
        const auto evaluator = make_evaluator(kernel);
        const Sample rows = as_sample(candidates);
        return to_array(run("herding", [&] {
          return select_by_herding(*evaluator, rows, as_vector(target), count);
        }));
      },
      "kernel"_a, "candidates"_a, "target"_a, "count"_a);
}

}  // namespace meanmap

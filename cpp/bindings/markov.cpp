#include "bindings/call.hpp"
#include "bindings/topics.hpp"
#include "markov/score.hpp"
#include "markov/transition_counts.hpp"
#include "markov/words.hpp"

namespace meanmap {
namespace {

MarkovModel as_model(const Doubles& array) {
  return {array.data(), array.shape(0), array.shape(1)};
}

std::vector<MarkovModel> as_models(const std::vector<Doubles>& arrays) {
  std::vector<MarkovModel> models;
  models.reserve(arrays.size());
  for (const Doubles& array : arrays) models.push_back(as_model(array));
  return models;
}

}  // namespace

void register_markov(py::module_& module) {
  module.def(
      "count_transitions",
      [](const py::array& states, const py::array& x, const py::array& y) -> py::object {
        const ByteRows known = as_byte_rows(states);
        const ByteRows from = as_byte_rows(x);
        const ByteRows to = as_byte_rows(y);
        OutputArray counts(known.row_count, known.row_count);
        const bool is_complete = run("counting", [&] {
          counts.view.setZero();
          return count_transitions(known, from, to, counts.view);
        });
        return is_complete ? py::object(counts.array) : py::none();
      },
      "states"_a, "x"_a, "y"_a);

  module.def(
      "compute_score_matrix",
      [](const std::vector<Doubles>& arrays, const std::vector<Doubles>& other_arrays) {
        const auto models = as_models(arrays);
        const auto others = as_models(other_arrays);
        OutputArray out(std::ssize(models), std::ssize(others.empty() ? models : others));
        const auto null_index =
            run("model scores", [&] { return compute_score_matrix(models, others, out.view); });
        return py::make_tuple(out.array, null_index);
      },
      "models"_a, "others"_a);

  module.def(
      "compute_word_score",
      [](const Doubles& p, const Doubles& p_start, const Doubles& q, const Doubles& q_start,
         Index length) {
        const MarkovModel first = as_model(p);
        const MarkovModel second = as_model(q);
        return run("word score", [&] {
          return compute_word_score(first, as_vector(p_start), second, as_vector(q_start), length);
        });
      },
      "p"_a, "p_start"_a, "q"_a, "q_start"_a, "length"_a);

  module.def(
      "compute_stationary_distribution",
      [](const Doubles& transition) -> py::object {
        const auto chain = as_matrix(transition);
        auto distribution =
            run("stationary distribution", [&] { return compute_stationary_distribution(chain); });
        return distribution ? py::object(to_array(std::move(*distribution))) : py::none();
      },
      "transition"_a);
}

}  // namespace meanmap

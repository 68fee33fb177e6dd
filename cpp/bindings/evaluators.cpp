#include "bindings/evaluators.hpp"

#include <string>

#include "bindings/records.hpp"
#include "kernels/native_evaluator.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {
namespace {

// A Python function of two arrays. It runs on the calling thread only.
class CallableEvaluator final : public GramEvaluator {
 public:
  explicit CallableEvaluator(py::object function) : function_(std::move(function)) {}

  Index tile_size() const override { return 480; }
  double estimate_cost(Index /*feature_count*/) const override { return 30; }

  void fill(const Sample& a, const Sample& b, Part /*part*/, View out) const override {
    with_gil([&] {
      const Doubles values = function_(copy_to_array(a), copy_to_array(b));
      if (values.ndim() != 2 || values.shape(0) != out.rows() || values.shape(1) != out.cols()) {
        throw py::value_error("the kernel returned a block of the wrong shape");
      }
      out = as_matrix(values);
    });
  }

 private:
  // The function receives copies, which it may retain or modify.
  static Doubles copy_to_array(const Sample& sample) {
    OutputArray rows(sample.rows(), sample.feature_count());
    sample.copy_to(rows.view);
    return rows.array;
  }

  py::object function_;
  SerialScope serial_scope_;
};

enum class SpecKind : std::uint8_t { distance, polynomial, function };

std::unique_ptr<GramEvaluator> make_single_evaluator(const py::handle& kernel, bool allow_float32) {
  const SpecKind kind = as_enum(kernel.attr("kind"), SpecKind::function);
  if (kind == SpecKind::distance) {
    return make_distance_evaluator(
        get_field<std::string>(kernel, "profile"), as_vector(get_field<Doubles>(kernel, "weights")),
        get_field<std::vector<double>>(kernel, "multiples"), allow_float32);
  }
  if (kind == SpecKind::polynomial) {
    return make_polynomial_evaluator(
        get_field<Index>(kernel, "degree"), get_field<double>(kernel, "gamma"),
        get_field<double>(kernel, "offset"), as_vector(get_field<Doubles>(kernel, "origin")),
        allow_float32);
  }
  return std::make_unique<CallableEvaluator>(kernel.attr("evaluate"));
}

}  // namespace

std::unique_ptr<GramEvaluator> make_evaluator(const py::list& specs, bool allow_float32) {
  std::vector<std::unique_ptr<GramEvaluator>> evaluators;
  for (const py::handle kernel : specs) {
    evaluators.push_back(make_single_evaluator(kernel, allow_float32));
  }
  if (evaluators.size() == 1) return std::move(evaluators[0]);
  return std::make_unique<StackedEvaluator>(std::move(evaluators));
}

}  // namespace meanmap

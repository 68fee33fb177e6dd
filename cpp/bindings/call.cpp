#include "bindings/call.hpp"

#include "runtime/call_context.hpp"
#include "runtime/subnormals.hpp"

namespace meanmap {
namespace {

// This thread's Python state, saved when a call last released the GIL.
thread_local PyThreadState* saved_thread_state = nullptr;

// Checks for signals and reports progress. The Python reporter is created at the first poll, so
// short calls never pay for it.
class PythonPoller {
 public:
  explicit PythonPoller(const char* label) : label_(label) {}

  void poll(double fraction) {
    if (!is_active_) return;
    with_gil([&] {
      if (PyErr_CheckSignals() != 0) throw py::error_already_set();
      if (!reporter_) {
        reporter_ =
            py::module_::import("meanmap._native.progress").attr("ProgressReporter")(label_);
      }
      is_active_ = reporter_.attr("update")(fraction).cast<bool>();
    });
  }

  void close(bool is_finished) const {
    if (reporter_) reporter_.attr("close")(is_finished);
  }

 private:
  const char* label_;
  bool is_active_ = true;
  py::object reporter_;
};

}  // namespace

void with_gil(FunctionRef<void()> action) {
  const FlushSubnormals keep_subnormals(false);
  // pybind11's own guard would request a thread state from an interpreter that may be finalized.
  PyEval_RestoreThread(saved_thread_state);
  const std::unique_ptr<PyThreadState, void (*)(PyThreadState*)> guard(saved_thread_state,
                                                                       PyEval_ReleaseThread);
  action();
}

void run_without_gil(const char* label, FunctionRef<void()> work) {
  PythonPoller poller(label);
  const auto poll = [&](double fraction) { poller.poll(fraction); };
  CallContext context(poll);
  std::exception_ptr error;
  PyThreadState* state = saved_thread_state = PyEval_SaveThread();
  try {
    const CallContext::Scope scope(&context);
    const FlushSubnormals flush(true);
    work();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  PyEval_RestoreThread(state);
  poller.close(!error);
  if (error) std::rethrow_exception(error);
}

}  // namespace meanmap

#include <unistd.h>

#include <csignal>

#include "bindings/arrays.hpp"
#include "bindings/topics.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

void register_runtime(py::module_& module) {
  // Eigen blocks its products by cache size, so detected sizes would make rounding CPU-dependent.
  Eigen::setCpuCacheSizes(32 << 10, 512 << 10, 8 << 20);

  module.def("set_thread_count", set_thread_count, "count"_a);
  // Reading a mapped file that another process has truncated raises SIGBUS, which Python cannot
  // catch.
  module.def(
      "exit_on_bus_error",
      [](const std::string& message, int status) {
        static std::string exit_message;
        static int exit_status;
        exit_message = message;
        exit_status = status;
        std::signal(SIGBUS, [](int) {
          std::ignore = write(STDERR_FILENO, exit_message.data(), exit_message.size());
          _exit(exit_status);
        });
      },
      "message"_a, "status"_a);
  module.def("get_thread_count", get_thread_count);
  module.def("get_eigen_version", [] { return EIGEN_VERSION_STRING; });

  py::register_local_exception_translator([](std::exception_ptr error) {
    try {
      if (error) std::rethrow_exception(std::move(error));
    } catch (const NumericalError& numerical_error) {
      py::set_error(py::module_::import("numpy.linalg").attr("LinAlgError"),
                    numerical_error.what());
    } catch (const std::bad_alloc&) {
      py::set_error(PyExc_MemoryError, "meanmap ran out of memory for its work space");
    }
  });
}

}  // namespace meanmap

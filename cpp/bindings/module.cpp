// The extension module. It is compiled once per instruction set, under the name MEANMAP_MODULE, and
// binds only functions, so that the variants share no registered types.
#include "bindings/topics.hpp"

PYBIND11_MODULE(MEANMAP_MODULE, module) {
  meanmap::register_runtime(module);
  meanmap::register_kernels(module);
  meanmap::register_distances(module);
  meanmap::register_tables(module);
  meanmap::register_resampling(module);
  meanmap::register_tests(module);
  meanmap::register_rules(module);
  meanmap::register_regression(module);
  meanmap::register_markov(module);
}

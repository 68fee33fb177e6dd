#pragma once

#include <pybind11/pybind11.h>

namespace meanmap {

void register_runtime(pybind11::module_& module);
void register_kernels(pybind11::module_& module);
void register_distances(pybind11::module_& module);
void register_tables(pybind11::module_& module);
void register_resampling(pybind11::module_& module);
void register_tests(pybind11::module_& module);
void register_rules(pybind11::module_& module);
void register_regression(pybind11::module_& module);
void register_markov(pybind11::module_& module);

}  // namespace meanmap

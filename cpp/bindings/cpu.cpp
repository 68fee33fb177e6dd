// The CPU detector: a module compiled for the baseline, so that it is safe to import anywhere.
#include <pybind11/pybind11.h>

namespace {

// The compiler's checks also ask whether the operating system saves the wide registers.
pybind11::list list_supported_variants() {
  pybind11::list names;
  names.append("baseline");
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
      !__builtin_cpu_supports("bmi") || !__builtin_cpu_supports("bmi2")) {
    return names;
  }
  names.append("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    names.append("avx512");
  }
#endif
  return names;
}

}  // namespace

PYBIND11_MODULE(_cpu, module) { module.def("supported", list_supported_variants); }

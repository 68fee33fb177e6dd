// Running the core without the GIL, while Python can still interrupt it and show its progress.
#pragma once

#include "bindings/arrays.hpp"

namespace meanmap {

// Runs Python code from inside the core, on the thread that made the call.
void with_gil(FunctionRef<void()> action);

// `label` names the work on a progress bar.
void run_without_gil(const char* label, FunctionRef<void()> work);

template <class Work>
auto run(const char* label, const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    run_without_gil(label, work);
  } else {
    decltype(work()) result{};
    run_without_gil(label, [&] { result = work(); });
    return result;
  }
}

}  // namespace meanmap

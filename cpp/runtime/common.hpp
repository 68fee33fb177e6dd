// Types and utilities shared by all modules.
#pragma once

#include <cstddef>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>

namespace meanmap {

using Index = std::ptrdiff_t;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index step) { return ceil_div(value, step) * step; }

// Converts a count for floating-point arithmetic.
template <class Count>
constexpr double to_double(Count count) {
  return static_cast<double>(count);
}

// The product of the sizes as a work estimate, in floating point because it may overflow any
// integer type.
template <class... Sizes>
constexpr double estimate_work(Sizes... sizes) {
  return (to_double(sizes) * ...);
}

// A computation cannot produce a reliable result. Translated to LinAlgError in Python.
class NumericalError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A non-owning reference to a callable, for callbacks that do not outlive the call.
template <class Signature>
class FunctionRef;

template <class Result, class... Arguments>
class FunctionRef<Result(Arguments...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef>)
  FunctionRef(const Callable& callable)
      : object_(std::addressof(callable)), call_([](const void* object, Arguments... arguments) {
          return (*static_cast<const Callable*>(object))(std::forward<Arguments>(arguments)...);
        }) {}

  Result operator()(Arguments... arguments) const {
    return call_(object_, std::forward<Arguments>(arguments)...);
  }

 private:
  const void* object_;
  Result (*call_)(const void*, Arguments...);
};

}  // namespace meanmap

// A kernel is a metric followed by a radial profile, which maps the metric's value t to k.
//
// A profile of the squared distance also defines compute_cutoff(ratio): the smallest t from which
// |dk/dt| · ratio ≤ 1, or zero if that holds everywhere. `ratio` is the error of t divided by the
// error tolerance of k.
#pragma once

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "kernels/engine.hpp"
#include "linalg/lanes.hpp"

namespace meanmap {

// (2^f − 1) / f on [−½, ½], highest power first: Chebyshev fits that give 2^f to 6e-16 and 2e-7.
template <class T>
inline constexpr std::array exp2_coefficients{
    7.070977866508138e-09,  1.0205905413765595e-07, 1.3215451633221434e-06, 1.5252672924850737e-05,
    0.00015403530424776529, 0.0013333558200794592,  0.009618129107618665,   0.05550410866465167,
    0.24022650695910075,    0.6931471805599462};
template <>
inline constexpr std::array exp2_coefficients<float>{0.0013381303F, 0.0096663685F, 0.05550381F,
                                                     0.24022349F, 0.69314718F};

// exp(−rate · t) for t ≥ 0. It is exactly 1 at t = 0, and exactly 0 where it would underflow.
template <class Value>
[[gnu::always_inline]] inline Value exp_decay(Value t, double rate) {
  using T = typename Value::Scalar;
  constexpr T bias = std::numeric_limits<T>::max_exponent - 1;
  // Adding this rounds to an integer n, and leaves n + bias in the low bits of the mantissa.
  constexpr T shifter = T{1.5} / std::numeric_limits<T>::epsilon() + bias;
  const auto slope = static_cast<T>(-rate * std::numbers::log2e);
  t = min(t, -bias / slope);
  const Value shifted = madd(t, slope, shifter);
  const Value fraction = madd(t, slope, shifter - shifted);
  Value series = exp2_coefficients<T>[0];
#pragma GCC unroll 16
  for (std::size_t k = 1; k < exp2_coefficients<T>.size(); ++k) {
    series = madd(series, fraction, exp2_coefficients<T>[k]);
  }
  return madd(series, fraction, 1) * shifted.mantissa_as_exponent();
}

// Every distance profile takes `factor`, which multiplies t to change the bandwidth.

// exp(−t/2)
struct RbfProfile {
  static constexpr Metric metric = Metric::squared;
  double factor;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    return exp_decay(max(t, 0), factor / 2);
  }
  static double compute_cutoff(double ratio) { return ratio > 2 ? 2 * std::log(ratio / 2) : 0; }
};

// exp(−t)
struct LaplacianProfile {
  static constexpr Metric metric = Metric::absolute;
  double factor;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    return exp_decay(t, factor);
  }
};

// With s = √(2νt): exp(−s), (1 + s) exp(−s) and (1 + s + s²/3) exp(−s).
template <int TwiceNu>
struct MaternProfile {
  static constexpr Metric metric = Metric::squared;
  double factor;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    using T = typename Value::Scalar;
    // Clipping keeps infinity out of the polynomial. The kernel underflows to zero far below the
    // bound.
    const Value s = sqrt(min(max(t, 0) * static_cast<T>(TwiceNu * factor), T{1e7}));
    if constexpr (TwiceNu == 1) return exp_decay(s, 1);
    if constexpr (TwiceNu == 3) return (s + 1) * exp_decay(s, 1);
    return madd(madd(s, T{1} / 3, 1), s, 1) * exp_decay(s, 1);
  }

  // The magnitudes of dk/dt are exp(−s)/2s, 1.5 exp(−s), and less than 1.02 exp(−s/2).
  static double compute_cutoff(double ratio) {
    double s = 0;
    if constexpr (TwiceNu == 1) {
      s = ratio <= 2 * std::numbers::e ? std::min(ratio / 2, 1.0) : std::log(ratio / 2);
    } else if (ratio > 2.0 / 3) {
      s = (TwiceNu == 3 ? 1 : 2) * std::log(1.5 * ratio);
    }
    return s * s / TwiceNu;
  }
};

// 1 / √(1 + t)
struct InverseMultiquadricProfile {
  static constexpr Metric metric = Metric::squared;
  double factor;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    using T = typename Value::Scalar;
    return 1 / sqrt(min(madd(max(t, 0), static_cast<T>(factor), 1), std::numeric_limits<T>::max()));
  }
  static double compute_cutoff(double ratio) {
    return ratio > 2 ? std::pow(ratio / 2, 2.0 / 3) - 1 : 0;
  }
};

// 1 at distance zero, else 0.
struct DeltaProfile {
  static constexpr Metric metric = Metric::absolute;
  double factor;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    constexpr auto huge = std::numeric_limits<typename Value::Scalar>::max();
    return max(1 - t * huge, 0);
  }
};

// (γt + c)^degree
struct PolynomialProfile {
  static constexpr Metric metric = Metric::dot;
  Index degree;
  double gamma;
  double offset;

  template <class Value>
  [[gnu::always_inline]] Value operator()(Value t) const {
    using T = typename Value::Scalar;
    Value square = madd(t, static_cast<T>(gamma), static_cast<T>(offset));
    Value power = degree % 2 == 1 ? square : Value(1);
    for (Index rest = degree / 2; rest > 0; rest /= 2) {
      square = square * square;
      if (rest % 2 == 1) power = power * square;
    }
    return power;
  }
};

}  // namespace meanmap

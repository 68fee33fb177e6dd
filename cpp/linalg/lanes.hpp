// Several Eigen packets as one value. Each operation issues that many independent instructions,
// which hides the latency of long dependency chains such as a polynomial. This is the only file
// that uses Eigen's internal packet functions.
#pragma once

#include <Eigen/Core>
#include <array>
#include <cstdint>
#include <limits>

#include "runtime/common.hpp"

namespace meanmap {

template <class T>
using Packet = typename Eigen::internal::packet_traits<T>::type;

template <class T>
inline constexpr Index packet_size = Eigen::internal::packet_traits<T>::size;

#if defined(EIGEN_VECTORIZE_AVX512) || defined(EIGEN_ARCH_ARM64) && EIGEN_ARCH_ARM64
inline constexpr int vector_registers = 32;
#else
inline constexpr int vector_registers = 16;
#endif

template <class T, int Packets>
struct Lanes {
  using Scalar = T;
  static constexpr Index size = Packets * packet_size<T>;

  Packet<T> packets[Packets];

  Lanes() = default;
  [[gnu::always_inline]] Lanes(T value) {
    for_each_packet([&](int p) { packets[p] = Eigen::internal::pset1<Packet<T>>(value); });
  }

  [[gnu::always_inline]] static Lanes load(const T* from) {
    return from_packets(
        [&](int p) { return Eigen::internal::ploadu<Packet<T>>(from + p * width); });
  }
  [[gnu::always_inline]] void store(T* to) const {
    for_each_packet([&](int p) { Eigen::internal::pstoreu(to + p * width, packets[p]); });
  }

  // Adds the first `count` lanes to as many doubles.
  [[gnu::always_inline]] void add_to(double* to, Index count) const {
    if constexpr (std::is_same_v<T, double>) {
      if (count == size) return (*this + load(to)).store(to);
    } else if (count == size) {
      using Doubles [[gnu::vector_size(2 * sizeof(Packet<float>))]] = double;
      for_each_packet([&](int p) {
        const Doubles wide = __builtin_convertvector(packets[p], Doubles);
        const auto* halves = reinterpret_cast<const double*>(&wide);
        (Lanes<double, 2>::load(halves) + Lanes<double, 2>::load(to + p * width))
            .store(to + p * width);
      });
      return;
    }
    T staged[size];
    store(staged);
    for (Index k = 0; k < count; ++k) to[k] += staged[k];
  }

  // The elementwise sum of the packets, and the sum of all lanes.
  [[gnu::always_inline]] Lanes<T, 1> sum_packets() const {
    Lanes<T, 1> total;
    for_each_packet([&](int p) {
      total.packets[0] = p == 0 ? packets[0] : Eigen::internal::padd(total.packets[0], packets[p]);
    });
    return total;
  }
  [[gnu::always_inline]] T sum() const { return Eigen::internal::predux(sum_packets().packets[0]); }
  T reduce_max() const
    requires(Packets == 1)
  {
    return Eigen::internal::predux_max(packets[0]);
  }

  [[gnu::always_inline]] bool any_below(T bound) const {
    Packet<T> minimum = packets[0];
    for_each_packet([&](int p) { minimum = Eigen::internal::pmin(minimum, packets[p]); });
    return Eigen::internal::predux_any(Eigen::internal::pcmp_lt(minimum, Lanes(bound).packets[0]));
  }

  // These lanes with zeros from lane `count` on.
  [[gnu::always_inline]] Lanes keep_first(Index count) const {
    return from_packets([&](int p) {
      const auto lane = Eigen::internal::plset<Packet<T>>(static_cast<T>(p * width));
      const auto bound = Eigen::internal::pset1<Packet<T>>(static_cast<T>(count));
      return Eigen::internal::pand(packets[p], Eigen::internal::pcmp_lt(lane, bound));
    });
  }

  // The number whose exponent field holds the low bits of this one's mantissa.
  [[gnu::always_inline]] Lanes mantissa_as_exponent() const {
    using namespace Eigen::internal;
    using Integers = typename unpacket_traits<Packet<T>>::integer_packet;
    constexpr int mantissa_bits = std::numeric_limits<T>::digits - 1;
    return from_packets([&](int p) {
      return preinterpret<Packet<T>>(
          plogical_shift_left<mantissa_bits>(preinterpret<Integers>(packets[p])));
    });
  }

  [[gnu::always_inline]] friend Lanes operator+(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::padd(a.packets[p], b.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes operator-(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::psub(a.packets[p], b.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes operator*(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::pmul(a.packets[p], b.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes operator/(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::pdiv(a.packets[p], b.packets[p]); });
  }
  // a b + c
  [[gnu::always_inline]] friend Lanes madd(const Lanes& a, const Lanes& b, const Lanes& c) {
    return from_packets(
        [&](int p) { return Eigen::internal::pmadd(a.packets[p], b.packets[p], c.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes min(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::pmin(a.packets[p], b.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes max(const Lanes& a, const Lanes& b) {
    return from_packets([&](int p) { return Eigen::internal::pmax(a.packets[p], b.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes abs(const Lanes& a) {
    return from_packets([&](int p) { return Eigen::internal::pabs(a.packets[p]); });
  }
  [[gnu::always_inline]] friend Lanes sqrt(const Lanes& a) {
    return from_packets([&](int p) { return Eigen::internal::psqrt(a.packets[p]); });
  }
  // 1 in the lanes where the condition holds, and 0 in the others.
  [[gnu::always_inline]] friend Lanes ones_where_less(const Lanes& a, const Lanes& b) {
    using namespace Eigen::internal;
    return from_packets(
        [&](int p) { return pand(pset1<Packet<T>>(1), pcmp_lt(a.packets[p], b.packets[p])); });
  }
  [[gnu::always_inline]] friend Lanes ones_where_nan(const Lanes& a) {
    using namespace Eigen::internal;
    return from_packets(
        [&](int p) { return pandnot(pset1<Packet<T>>(1), pcmp_eq(a.packets[p], a.packets[p])); });
  }

 private:
  static constexpr Index width = packet_size<T>;

  template <class Action>
  [[gnu::always_inline]] static void for_each_packet(const Action& action) {
#pragma GCC unroll 16
    for (int p = 0; p < Packets; ++p) action(p);
  }

  template <class MakePacket>
  [[gnu::always_inline]] static Lanes from_packets(const MakePacket& make_packet) {
    Lanes result;
    for_each_packet([&](int p) { result.packets[p] = make_packet(p); });
    return result;
  }
};

// total + the lanes of `values` selected by the low eight bits of `mask`, reduced to one packet.
inline constexpr int packets_per_8_doubles = 8 / packet_size<double>;
[[gnu::always_inline]] inline Lanes<double, 1> add_selected(
    Lanes<double, 1> total, const Lanes<double, packets_per_8_doubles>& values,
    std::uint64_t mask) {
#if defined(EIGEN_VECTORIZE_AVX512)
  total.packets[0] = _mm512_mask_add_pd(total.packets[0], static_cast<__mmask8>(mask),
                                        total.packets[0], values.packets[0]);
#else
  constexpr Index width = packet_size<double>;
  alignas(64) static constexpr auto selectors = [] {
    std::array<double, width << width> table{};
    for (Index k = 0; k < std::ssize(table); ++k) table[k] = double((k / width >> k % width) & 1);
    return table;
  }();
#pragma GCC unroll 8
  for (int p = 0; p < packets_per_8_doubles; ++p, mask >>= width) {
    const auto selector = Lanes<double, 1>::load(&selectors[mask % (1 << width) * width]);
    total.packets[0] =
        Eigen::internal::pmadd(values.packets[p], selector.packets[0], total.packets[0]);
  }
#endif
  return total;
}

// Copies a square of packet_size × packet_size values, transposed.
template <class T>
[[gnu::always_inline]] inline void transpose_square(const T* from, Index from_stride, T* to,
                                                    Index to_stride) {
  Eigen::internal::PacketBlock<Packet<T>, packet_size<T>> square;
#pragma GCC unroll 16
  for (Index i = 0; i < packet_size<T>; ++i) {
    square.packet[i] = Eigen::internal::ploadu<Packet<T>>(from + i * from_stride);
  }
  Eigen::internal::ptranspose(square);
#pragma GCC unroll 16
  for (Index i = 0; i < packet_size<T>; ++i) {
    Eigen::internal::pstoreu(to + i * to_stride, square.packet[i]);
  }
}

}  // namespace meanmap

// A Feistel network permutes the numbers below a power of two. Applying it again to any result past
// the last row gives a permutation of the rows (Black and Rogaway 2002).
#include "resampling/shuffle.hpp"

#include <bit>

#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

void compute_shuffled_indices(Index rows, std::uint64_t seed, Index first, std::span<Index> out) {
  const auto bits = std::max<int>(2, std::bit_width(static_cast<std::uint64_t>(rows - 1)));
  const std::uint64_t low_mask = (std::uint64_t{1} << bits / 2) - 1;
  const std::uint64_t high_mask = (std::uint64_t{1} << (bits - bits / 2)) - 1;
  // Halves of a few bits need more rounds to mix.
  const int rounds = bits > 12 ? 2 : 6;
  parallel_for_chunks(
      std::ssize(out), 1 << 13, estimate_work(30, out.size()), [&](Index begin, Index count) {
        for (Index k = begin; k < begin + count; ++k) {
          auto index = static_cast<std::uint64_t>(first + k);
          do {
            std::uint64_t low = index & low_mask;
            std::uint64_t high = index >> bits / 2;
            for (std::uint64_t round = 0; round < static_cast<std::uint64_t>(rounds); ++round) {
              high ^= Random(seed + (low << 8 | 2 * round)).draw_bits() & high_mask;
              low ^= Random(seed + (high << 8 | (2 * round + 1))).draw_bits() & low_mask;
            }
            index = high << bits / 2 | low;
          } while (index >= static_cast<std::uint64_t>(rows));
          out[k] = static_cast<Index>(index);
        }
      });
}

}  // namespace meanmap

// Each resample has its own random stream, so none depends on the number of threads or
// resample_count.
#include "resampling/draws.hpp"

#include <numeric>
#include <vector>

#include "runtime/random.hpp"
#include "runtime/thread_pool.hpp"

namespace meanmap {

UnitIndices draw_two_sample_permutations(const UnitCounts& counts, Index resample_count,
                                         std::uint64_t seed) {
  const bool marks_y = counts.y_free <= counts.x_free;
  const Index free_count = counts.x_free + counts.y_free;
  const Index marked_count = std::min(counts.x_free, counts.y_free);
  const Index last_unit = counts.count_units() - 1;
  UnitIndices unit_indices(resample_count + 1, marked_count + counts.pairs + 1);
  parallel_for_chunks(
      unit_indices.rows(), 128, estimate_work(4, unit_indices.rows(), counts.count_units()),
      [&](Index begin, Index count) {
        std::vector<std::uint8_t> marked(counts.count_units());
        std::vector<std::uint16_t> marked_indices(unit_indices.cols() + 1);
        std::uint8_t* free_flags = marked.data() + 1 + counts.pairs;
        for (Index r = begin; r < begin + count; ++r) {
          Random random(Random::derive_seed(seed, r));
          std::ranges::fill(marked, 0);
          marked[marks_y ? last_unit : 0] = 1;
          for (Index pair = 1; pair <= counts.pairs; ++pair) {
            const bool swapped = r > 0 && random.draw_index(2) == 1;
            marked[marks_y == swapped ? pair : last_unit - pair] = 1;
          }
          if (r == 0 || counts.use_circular_shifts) {
            // The circular shifts are evenly spaced, starting at the observed split.
            const Index start =
                (marks_y ? counts.x_free : 0) + r * free_count / (resample_count + 1);
            for (Index k = 0; k < marked_count; ++k) free_flags[(start + k) % free_count] = 1;
          } else {
            // Floyd's algorithm, which takes one draw for each marked unit.
            for (Index upper = free_count - marked_count; upper < free_count; ++upper) {
              const Index drawn = random.draw_index(upper + 1);
              free_flags[free_flags[drawn] != 0 ? upper : drawn] = 1;
            }
          }
          for (Index unit = 0, size = 0; unit <= last_unit; size += marked[unit++]) {
            marked_indices[size] = static_cast<std::uint16_t>(unit);
          }
          std::copy_n(marked_indices.begin(), unit_indices.cols(), &unit_indices(r, 0));
        }
      });
  return unit_indices;
}

UnitIndices draw_unit_permutations(Index units, Index resample_count, std::uint64_t seed) {
  UnitIndices orders(resample_count + 1, units);
  parallel_for_chunks(
      orders.rows(), 1024, estimate_work(8, orders.size()), [&](Index begin, Index count) {
        for (Index r = begin; r < begin + count; ++r) {
          std::iota(&orders(r, 0), &orders(r, 0) + units, 0);
          if (r > 0) Random(Random::derive_seed(seed, r)).shuffle(&orders(r, 0), units, units - 1);
        }
      });
  return orders;
}

}  // namespace meanmap

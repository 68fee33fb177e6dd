#include "markov/transition_counts.hpp"

#include <atomic>
#include <mutex>

#include "runtime/thread_pool.hpp"

namespace meanmap {

bool count_transitions(const ByteRows& states, const ByteRows& from, const ByteRows& to,
                       View counts) {
  constexpr Index steps_per_task = 1 << 16;
  // The codes of this many transitions fit in the L1 cache.
  constexpr Index chunk_size = 512;
  const Index n = states.row_count;
  const RowEncoder encoder(states);
  std::atomic<bool> all_known = true;
  std::mutex mutex;

  const auto for_each_transition = [&](Index begin, Index count, const auto& action) {
    Index rows[chunk_size];
    Index columns[chunk_size];
    for (const Index end = begin + count; begin < end; begin += chunk_size) {
      const Index size = std::min(chunk_size, end - begin);
      encoder.encode(from.slice(begin, size), rows);
      encoder.encode(to.slice(begin, size), columns);
#pragma GCC unroll 4
      for (Index k = 0; k < size; ++k) {
        if ((rows[k] | columns[k]) < 0) {
          all_known = false;
          return;
        }
        action(rows[k], columns[k]);
      }
    }
  };

  // Counts are integers, so the order in which tasks add them does not affect the result.
  Progress progress(to_double(from.row_count));
  parallel_for_chunks(
      from.row_count, steps_per_task, estimate_work(6, from.row_count),
      [&](Index begin, Index count) {
        if (n * n <= count) {
          MatrixOf<std::uint32_t> local_counts(n, n);
          local_counts.setZero();
          for_each_transition(begin, count, [table = local_counts.data(), n](Index i, Index j) {
            ++table[i * n + j];
          });
          const std::lock_guard lock(mutex);
          counts += local_counts.cast<double>();
        } else {
          const Scratch<double*> cells(count);
          Index cell_count = 0;
          for_each_transition(begin, count,
                              [&](Index i, Index j) { cells[cell_count++] = &counts(i, j); });
          const std::lock_guard lock(mutex);
          for (Index k = 0; k < cell_count; ++k) ++*cells[k];
        }
        progress.advance(to_double(count));
      });
  return all_known;
}

}  // namespace meanmap

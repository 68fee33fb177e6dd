// The thread pool. It is fork-safe, serves concurrent callers, runs nested regions serially and
// rethrows exceptions in the caller. Callers partition work by problem size, never by thread count,
// so results are identical for any number of threads.
#pragma once

#include <algorithm>
#include <map>
#include <mutex>

#include "runtime/call_context.hpp"
#include "runtime/common.hpp"

namespace meanmap {

void set_thread_count(int count);
int get_thread_count();

// While an instance exists, parallel loops started by its thread run serially on that thread.
// Objects that are not thread-safe hold one, so the code that uses them needs no check.
class SerialScope {
 public:
  SerialScope();
  ~SerialScope();
  SerialScope(const SerialScope&) = delete;
  SerialScope& operator=(const SerialScope&) = delete;
};

// Below this many CPU cycles, waking a worker costs more than it saves.
inline constexpr double min_parallel_work = 2e5;

// Calls body(0), ..., body(task_count - 1), started in that order. `work` estimates their total
// cost in cycles; zero runs them on the calling thread.
void parallel_for(Index task_count, double work, FunctionRef<void(Index)> body);

// Calls body(begin, count) on consecutive chunks of [0, size).
template <class Body>
void parallel_for_chunks(Index size, Index chunk_size, double work, const Body& body) {
  parallel_for(ceil_div(size, chunk_size), work, [&](Index task) {
    body(task * chunk_size, std::min(chunk_size, size - task * chunk_size));
  });
}

// Calls fold(task, map(task)) with the folds in task order, so that rounding does not depend on the
// thread count. A result is stored only until all earlier ones have been folded.
template <class Map, class Fold>
void parallel_fold(Index task_count, double work, const Map& map, const Fold& fold) {
  std::mutex mutex;
  std::map<Index, decltype(map(Index{}))> pending;
  Index next = 0;
  parallel_for(task_count, work, [&](Index task) {
    auto result = map(task);
    const std::lock_guard lock(mutex);
    if (task != next) {
      pending.emplace(task, std::move(result));
      return;
    }
    fold(next++, result);
    while (auto node = pending.extract(next)) fold(next++, node.mapped());
  });
}

}  // namespace meanmap

#include "runtime/thread_pool.hpp"

#include <pthread.h>

#include <atomic>
#include <condition_variable>
#include <exception>
#include <system_error>
#include <thread>
#include <vector>

#include "runtime/subnormals.hpp"

namespace meanmap {
namespace {

std::atomic<int> thread_limit{1};
thread_local int serial_scope_depth = 0;

// Factorizations open regions in quick succession. Spinning for about the latency of a wake-up
// before blocking usually avoids one.
template <class Condition>
void spin_wait(const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::microseconds(200);
  while (!condition() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
}

struct ParallelRegion {
  Index task_count;
  FunctionRef<void(Index)> body;
  CallContext* context;
  int free_slots;                      // workers that may still join; guarded by the pool's mutex
  std::atomic<int> active_workers{0};  // modified under the pool's mutex
  std::atomic<Index> next_task{0};
  std::atomic<bool> failed{false};
  std::exception_ptr error = nullptr;

  // Stores only the first exception. Later ones result from canceling the other threads.
  template <class Action>
  void run_guarded(const Action& action) {
    try {
      action();
    } catch (...) {
      if (!failed.exchange(true)) error = std::current_exception();
      if (context != nullptr) context->cancel();
    }
  }

  void run_tasks() {
    const CallContext::Scope scope(context);
    const FlushSubnormals flush(true);
    const SerialScope serial_scope;
    run_guarded([&] {
      for (Index task = next_task++; task < task_count && !failed; task = next_task++) {
        check_interrupt();
        body(task);
      }
    });
  }
};

class ThreadPool {
 public:
  void run(ParallelRegion& region) {
    open_region(region);
    region.run_tasks();
    close_region(region);
    if (region.error) std::rethrow_exception(region.error);
  }

 private:
  void open_region(ParallelRegion& region) {
    const std::lock_guard lock(mutex_);
    try {
      for (; worker_count_ < region.free_slots; ++worker_count_)
        std::thread([this] { run_worker(); }).detach();
    } catch (const std::system_error&) {
      region.free_slots = worker_count_;  // thread limit reached; use the existing workers
    }
    if (region.free_slots == 0) return;
    open_regions_.push_back(&region);
    ++generation_;
    for (int worker = 0; worker < region.free_slots; ++worker) region_opened_.notify_one();
  }

  void close_region(ParallelRegion& region) {
    const auto has_no_workers = [&] { return region.active_workers == 0; };
    std::unique_lock lock(mutex_);
    std::erase(open_regions_, &region);
    lock.unlock();
    spin_wait(has_no_workers);
    lock.lock();
    while (!worker_finished_.wait_for(lock, CallContext::poll_interval, has_no_workers)) {
      lock.unlock();
      region.run_guarded(check_interrupt);
      lock.lock();
    }
  }

  [[noreturn]] void run_worker() {
    std::unique_lock lock(mutex_);
    for (;;) {
      if (open_regions_.empty()) {
        const unsigned last_generation = generation_;
        lock.unlock();
        spin_wait([&] { return generation_ != last_generation; });
        lock.lock();
      }
      region_opened_.wait(lock, [&] { return !open_regions_.empty(); });
      ParallelRegion& region = *open_regions_.front();
      if (--region.free_slots == 0) std::erase(open_regions_, &region);
      ++region.active_workers;
      lock.unlock();
      region.run_tasks();
      lock.lock();
      --region.active_workers;
      worker_finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable region_opened_;
  std::condition_variable worker_finished_;
  std::vector<ParallelRegion*> open_regions_;
  std::atomic<unsigned> generation_{0};
  int worker_count_ = 0;
};

// The pool is never destroyed. At exit its threads are blocked. In a forked child they do not exist
// and the mutex may be locked, so the child leaks it and creates a new one.
ThreadPool* pool = [] {
  pthread_atfork(nullptr, nullptr, [] { pool = new ThreadPool; });
  return new ThreadPool;
}();

}  // namespace

SerialScope::SerialScope() { ++serial_scope_depth; }
SerialScope::~SerialScope() { --serial_scope_depth; }

void set_thread_count(int count) { thread_limit = count; }
int get_thread_count() { return thread_limit; }

void parallel_for(Index task_count, double work, FunctionRef<void(Index)> body) {
  const Index threads = std::min<Index>(thread_limit, task_count);
  if (threads > 1 && work >= min_parallel_work && serial_scope_depth == 0) {
    ParallelRegion region{task_count, body, CallContext::get_current(),
                          static_cast<int>(threads - 1)};
    pool->run(region);
    return;
  }
  for (Index task = 0; task < task_count; ++task) {
    if (task > 0) check_interrupt();
    body(task);
  }
}

}  // namespace meanmap

// Interruption and progress reporting, both through one poll callback.
#pragma once

#include <atomic>
#include <chrono>
#include <thread>

#include "runtime/common.hpp"

namespace meanmap {

// The cancellation and progress state of one native call. Only the calling thread polls; worker
// threads only check for cancellation.
class CallContext {
 public:
  // Receives the completed fraction of the work, and throws to abort the call.
  using Poll = FunctionRef<void(double)>;
  static constexpr std::chrono::milliseconds poll_interval{50};

  // Thrown to unwind the other threads of a call after one thread has failed.
  struct Canceled : std::exception {};

  // Sets this thread's current context for the lifetime of the scope.
  class Scope {
   public:
    explicit Scope(CallContext* context);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    CallContext* previous_;
  };

  explicit CallContext(Poll poll);
  static CallContext* get_current();

  void check_cancellation();
  void cancel() { canceled_.store(true, std::memory_order_relaxed); }

 private:
  friend class Progress;

  Poll poll_;
  std::thread::id owner_;
  std::chrono::steady_clock::time_point next_poll_;
  std::atomic<bool> canceled_{false};
  std::atomic<double> unassigned_fraction_{1};  // claimed by the next Progress to be constructed
  std::atomic<double> fraction_{0};
};

// Throws if the call has been canceled or interrupted. Long loops call it at least every 0.1 s.
void check_interrupt();

// Reports the progress of a loop. Nested loops are not reported, except through `run_step`.
class Progress {
 public:
  explicit Progress(double total);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  // Thread-safe. Calls check_interrupt.
  void advance(double amount = 1);

  // Runs `action` as `amount` of the total, and lets its first loop report progress within that
  // range. Must not be called inside a parallel region.
  void run_step(double amount, FunctionRef<void()> action);

 private:
  CallContext* context_;
  double fraction_per_unit_ = 0;
};

}  // namespace meanmap

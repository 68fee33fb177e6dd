#include "runtime/call_context.hpp"

namespace meanmap {
namespace {

using Clock = std::chrono::steady_clock;

thread_local CallContext* current_context = nullptr;

}  // namespace

CallContext::Scope::Scope(CallContext* context)
    : previous_(std::exchange(current_context, context)) {}
CallContext::Scope::~Scope() { current_context = previous_; }

CallContext::CallContext(Poll poll)
    : poll_(poll), owner_(std::this_thread::get_id()), next_poll_(Clock::now() + poll_interval) {}

CallContext* CallContext::get_current() { return current_context; }

void CallContext::check_cancellation() {
  if (canceled_.load(std::memory_order_relaxed)) throw Canceled{};
  if (std::this_thread::get_id() != owner_ || Clock::now() < next_poll_) return;
  poll_(fraction_.load(std::memory_order_relaxed));
  next_poll_ = Clock::now() + poll_interval;
}

void check_interrupt() {
  if (current_context != nullptr) current_context->check_cancellation();
}

Progress::Progress(double total) : context_(current_context) {
  if (context_ != nullptr && total > 0 && context_->unassigned_fraction_.load() > 0) {
    fraction_per_unit_ = context_->unassigned_fraction_.exchange(0) / total;
  }
}

void Progress::advance(double amount) {
  if (fraction_per_unit_ > 0) {
    context_->fraction_.fetch_add(amount * fraction_per_unit_, std::memory_order_relaxed);
  }
  check_interrupt();
}

void Progress::run_step(double amount, FunctionRef<void()> action) {
  if (fraction_per_unit_ == 0) {
    action();
    check_interrupt();
    return;
  }
  const double start = context_->fraction_;
  context_->unassigned_fraction_ = amount * fraction_per_unit_;
  action();
  context_->unassigned_fraction_ = 0;
  context_->fraction_ = start;
  advance(amount);
}

}  // namespace meanmap

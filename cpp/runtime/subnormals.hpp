#pragma once

#if defined(__SSE2__)
#include <xmmintrin.h>
#endif

namespace meanmap {

// Sets this thread's flush-to-zero mode for a scope. Kernels with small bandwidths produce millions
// of subnormals, which are ten times slower on x86. Other processors have no such penalty.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;

#if defined(__SSE2__)
  explicit FlushSubnormals(bool flush) : previous_(_MM_GET_FLUSH_ZERO_MODE()) {
    _MM_SET_FLUSH_ZERO_MODE(flush ? _MM_FLUSH_ZERO_ON : _MM_FLUSH_ZERO_OFF);
  }
  ~FlushSubnormals() { _MM_SET_FLUSH_ZERO_MODE(previous_); }

 private:
  unsigned previous_;
#else
  explicit FlushSubnormals(bool /*flush*/) {}
#endif
};

}  // namespace meanmap

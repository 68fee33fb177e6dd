// Temporary buffers that avoid the page faults of new allocations.
#pragma once

#include <cstdlib>
#include <memory>

#include "runtime/common.hpp"

namespace meanmap {

// Uninitialized, cache-aligned memory. Small blocks return to a thread-local free list, because the
// page faults of a new block would dominate a small call. Large blocks request huge pages.
class ScratchBytes {
 public:
  struct Free {
    void operator()(void* memory) const { std::free(memory); }
  };
  struct Block {
    std::unique_ptr<void, Free> memory;
    Index size = 0;
  };

  explicit ScratchBytes(Index size);
  ~ScratchBytes();
  ScratchBytes(const ScratchBytes&) = delete;
  ScratchBytes& operator=(const ScratchBytes&) = delete;

  void* data() const { return block_.memory.get(); }

 private:
  Block block_;
};

template <class T>
class Scratch {
 public:
  explicit Scratch(Index count) : bytes_(count * Index{sizeof(T)}) {}
  T* data() const { return static_cast<T*>(bytes_.data()); }
  T& operator[](Index position) const { return data()[position]; }

 private:
  ScratchBytes bytes_;
};

}  // namespace meanmap

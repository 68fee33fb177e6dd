#include "runtime/scratch.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <new>

namespace meanmap {
namespace {

constexpr Index cache_line_size = 64;
constexpr Index huge_page_size = Index{2} << 20;
constexpr Index max_cached_size = 2 * huge_page_size;

thread_local std::array<ScratchBytes::Block, 6> free_list;

}  // namespace

ScratchBytes::ScratchBytes(Index size) {
  size = std::max(size, cache_line_size);
  Block* best_fit = nullptr;
  for (Block& block : free_list) {
    if (block.size >= size && (best_fit == nullptr || block.size < best_fit->size))
      best_fit = &block;
  }
  if (best_fit != nullptr) {
    block_ = std::exchange(*best_fit, {});
    return;
  }
  const Index alignment = size > max_cached_size ? huge_page_size : cache_line_size;
  block_.size = round_up(size, alignment);
  block_.memory.reset(std::aligned_alloc(alignment, block_.size));
  if (!block_.memory) throw std::bad_alloc();
#if defined(MADV_HUGEPAGE)
  if (alignment == huge_page_size) madvise(data(), block_.size, MADV_HUGEPAGE);
#endif
}

ScratchBytes::~ScratchBytes() {
  Block& smallest = *std::ranges::min_element(free_list, {}, &Block::size);
  if (block_.size <= max_cached_size && block_.size > smallest.size) smallest = std::move(block_);
}

}  // namespace meanmap

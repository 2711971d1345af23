#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>

namespace lanewise::detail {

// Allocates uninitialised memory, aligned to a cache line. Large blocks come from the pool, on huge
// pages where the system has them, so repeated calls reuse their results' and scratch memory.
// Throws std::bad_alloc.
std::shared_ptr<void> allocate(std::int64_t bytes);

// Places several arrays in one block, so that one routine both sizes and lays out scratch memory.
// Run the routine on ScratchLayout() to learn bytes(), then on ScratchLayout(block).
class ScratchLayout {
 public:
  ScratchLayout() = default;
  explicit ScratchLayout(void* block) : block_(static_cast<std::byte*>(block)) {}

  template <class T>
  T* take(std::int64_t count) {
    const std::int64_t offset = bytes_;
    bytes_ += (count * static_cast<std::int64_t>(sizeof(T)) + 63) / 64 * 64;
    return block_ == nullptr ? nullptr : reinterpret_cast<T*>(block_ + offset);
  }
  // Moves past the arrays of a copy of this layout, which share their memory with this one's.
  void cover(const ScratchLayout& copy) { bytes_ = std::max(bytes_, copy.bytes_); }
  std::int64_t bytes() const { return bytes_; }

 private:
  std::byte* block_ = nullptr;
  std::int64_t bytes_ = 0;
};

// Runs such a routine both times, and returns the block that it has then laid out.
template <class Routine>
std::shared_ptr<void> lay_out(const Routine& routine) {
  ScratchLayout layout;
  routine(layout);
  std::shared_ptr<void> block = allocate(layout.bytes());
  layout = ScratchLayout(block.get());
  routine(layout);
  return block;
}

}  // namespace lanewise::detail

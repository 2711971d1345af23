#pragma once

#include <cstddef>
#include <cstdint>

#include "core/function_ref.h"
#include "core/machine.h"
#include "elementwise/plan.h"

namespace lanewise::detail {

// A tile is the range of elements for one call of a kernel. Its operands are dense and aligned to
// their elements, as strided and broadcast ones are copied through L1. Without those it can be very
// long. A packed operand starts on a byte, and the kernel zeroes the unused bits of its last byte.
struct Tile {
  std::byte* const* data;  // There is one pointer for each operand.
  std::int64_t size;
  int worker;
  // This is set if the outputs will not fit the cache and the first is aligned to a cache line. A
  // kernel that uses streaming stores must call finish_streaming() before it returns.
  bool stream;
  std::size_t position = 0;  // The tile belongs to the tensors at this index of the lists.
  bool from_memory = false;  // The call's operands exceed the caches.
};

// Steps through a tile, kStep elements at a time, and leaves out the rest. Data from memory is
// walked at four places at once if splits_reads(), and otherwise wants prefetching. In cache,
// either would only take time.
template <std::int64_t kStep>
class Walk {
 public:
  Walk(std::int64_t size, bool from_memory) : end_(size / kStep * kStep), left_(end_) {
    if (!from_memory) return;
    if (!splits_reads()) {
      prefetches_ = true;
    } else if (size >= kShortestSplit) {
      jump_ = size / 4096 * 1024 + 320;  // This staggers the places over the sets of the caches.
    }
  }

  bool prefetches() const { return prefetches_; }
  bool done() const { return left_ == 0; }
  std::int64_t at() const { return at_; }
  void step() {
    left_ -= kStep;
    at_ += jump_;
    if (at_ >= end_) at_ = first_ += kStep;
  }

 private:
  static constexpr std::int64_t kShortestSplit = 16 << 10;
  static_assert(64 % kStep == 0);

  std::int64_t end_;
  std::int64_t left_;
  std::int64_t jump_ = kStep;
  std::int64_t first_ = 0;  // This is how far the first place has got.
  std::int64_t at_ = 0;
  bool prefetches_ = false;
};

// Covers the plan with tiles, in one balanced parallel pass. `threads` comes from plan_threads().
void run_elementwise(const ElementwisePlan& plan, int threads,
                     FunctionRef<void(const Tile&)> kernel);

}  // namespace lanewise::detail

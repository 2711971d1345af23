#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "status.h"

namespace lanewise::ascend {

enum class Side : std::uint8_t { device, host };

// Describes a block of memory from aclrtMalloc or aclrtMallocHost.
struct Block {
  std::shared_ptr<void> addresses;  // This keeps the range from being reused.
  // This keeps it accessible, and is null once the block is freed.
  std::shared_ptr<void> pages;
  std::size_t size;
  std::size_t mapped;
  Side side;
};

// Lists the blocks that a piece of work touches.
class Uses {
 public:
  void add(Name name, std::shared_ptr<const Block> block);
  // Fails if a block has been freed. Otherwise, every block stays accessible while the result
  // exists.
  std::vector<std::shared_ptr<void>> pin() const;

 private:
  std::vector<std::pair<Name, std::shared_ptr<const Block>>> blocks_;
};

class Heap {
 public:
  // If this is not 0, each new device block is filled with it and followed by a gap.
  static inline constinit std::atomic<std::uint64_t> device_fill{0};

  void* allocate(std::size_t size, Side side, bool huge_pages);
  void free(Name name, void* pointer, Side side);
  // The blocks stay accessible for as long as the result lives.
  std::vector<Block> live_blocks(Side side) const;

  // If `pointer` lies in a block, checks that the block is live and has room for `bytes` after the
  // pointer, and adds it to `uses`. Memory that the program allocated itself cannot be checked.
  void check(Name name, const void* pointer, std::size_t bytes, Uses& uses) const;

 private:
  void forget_oldest_freed();

  std::map<std::uintptr_t, std::shared_ptr<Block>> blocks_;
  // Freed blocks keep their addresses for a while, so that a stale pointer is recognised.
  std::deque<std::uintptr_t> freed_;
  std::size_t freed_bytes_ = 0;
};

}  // namespace lanewise::ascend

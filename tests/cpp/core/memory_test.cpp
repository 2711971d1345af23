// These tests check how much memory a block of the pool holds.

#include "core/memory.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>

#include "lanewise/tensor.h"

namespace lanewise::test {
namespace {

// Returns the size of the block that serves `bytes`, and leaves the pool empty.
std::int64_t held_for(std::int64_t bytes) {
  auto block = detail::allocate(bytes);
  std::memset(static_cast<char*>(block.get()) + bytes - 1, 1, 1);
  release_memory();
  block.reset();
  return static_cast<std::int64_t>(release_memory());
}

TEST(Memory, ALargeBlockHoldsAtMostAQuarterMore) {
  release_memory();
  for (std::int64_t bytes = 1'000'000; bytes < 40'000'000; bytes += bytes / 23) {
    for (const std::int64_t dropped : {std::int64_t{0}, bytes * 9 / 8, bytes * 11 / 8}) {
      detail::allocate(dropped);  // A larger idle block must not be taken either.
      const std::int64_t held = held_for(bytes);
      EXPECT_GE(held, bytes);
      EXPECT_LE(held, bytes + bytes / 4) << bytes << " bytes after " << dropped;
    }
  }
  EXPECT_LE(held_for((2 << 20) + 1), 5 << 19);
}

TEST(Memory, ASlightlySmallerResultReusesABlock) {
  release_memory();
  const void* first = detail::allocate(2'600'000).get();
  const auto second = detail::allocate(2'100'000);
  EXPECT_EQ(second.get(), first);
  EXPECT_EQ(release_memory(), 0);
}

}  // namespace
}  // namespace lanewise::test

#pragma once

// This hash table numbers keys of three 32-bit words in first-seen order, and lasts between calls.
// A bucket is one cache line of four keys. A key that finds its bucket full goes to the next.

#include <array>
#include <cstdint>
#include <memory>

#include "core/function_ref.h"
#include "grouping/indices.h"
#include "lanewise/context.h"

namespace lanewise::detail {

class Archive;

inline constexpr std::uint32_t kNoGroup = 0xFFFFFFFF;

// The table takes and gives keys in these blocks.
struct KeyBlock {
  static constexpr std::int64_t kSize = 1024;
  using Words = std::array<std::uint32_t, kSize + kStride>;

  void push(std::array<std::uint32_t, 3> key, std::uint32_t its_number = 0) {
    for (int i = 0; i < 3; ++i) word[i][count] = key[i];
    number[count++] = its_number;
  }

  alignas(64) std::array<Words, 3> word;
  Words number;
  std::int64_t count;
};

class KeyTable {
 public:
  struct Bucket {
    static constexpr std::int64_t kSize = 4;

    bool is_full() const { return word[3].back() != 0; }

    // The fourth word is the key's number plus 1. Free slots are all zeros, and come last.
    std::array<std::array<std::uint32_t, kSize>, 4> word;
  };

  std::int64_t size() const { return size_; }
  void reserve(std::int64_t keys, Isa isa, int threads);

  // Gives each key its number, or kNoGroup. Several threads may do so at the same time.
  void find(KeyBlock& keys, Isa isa) const;
  // Gives each key its number, which for a new key is the next one. If this throws, it has inserted
  // nothing.
  void insert(const char* op, KeyBlock& keys, Isa isa, int threads);
  // Shows `change` all the entries, in no order. It may alter their numbers, and removes an entry
  // by giving it kNoGroup. The numbers must end up as 0 to size() - 1.
  void renumber(FunctionRef<void(KeyBlock&)> change, Isa isa) noexcept;
  // Shows `body` all the entries, in no order.
  void for_each(FunctionRef<void(KeyBlock&)> body) const;
  // Writes the key of number i to `keys + 3 * i`.
  void write_keys(std::uint32_t* keys) const;

  void transfer(Archive& archive, Isa isa);

 private:
  Bucket* buckets() const { return static_cast<Bucket*>(memory_.get()); }
  // Moves to a smaller table if this one is nearly empty, since a walk visits every bucket.
  void shrink(Isa isa) noexcept;
  // Returns the next boundary between buckets that no key has crossed. It may lie beyond the end.
  std::int64_t cut_after(std::int64_t bucket) const;
  // Calls `body(first, count)` for pieces of a range that may wrap around. A piece fits a KeyBlock.
  void for_each_piece(std::int64_t first, std::int64_t end,
                      FunctionRef<void(std::int64_t, std::int64_t)> body) const;

  std::shared_ptr<void> memory_;
  std::int64_t buckets_ = 0;  // This is 0 or a power of two.
  std::int64_t size_ = 0;
  bool revisits_ = false;  // Nearly all keys of the last insertion were known.
};

}  // namespace lanewise::detail

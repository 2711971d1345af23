#pragma once

// These stable counting sorts work on chunks that fit L2, which are also the tasks of the threads.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/machine.h"
#include "core/prefetch.h"
#include "grouping/indices.h"

namespace lanewise::detail {

// Returns the number of entries in a chunk, which is a power of two from 2^11 to 2^16.
std::int64_t chunk_size();

// A run is a range of entries.
struct Run {
  std::int64_t begin;
  std::int64_t count;
};

// Sorts each chunk by a small number, the part, within the chunk's own stretch of an array. A part
// is then one run from each chunk, in the original order.
class Partition {
 public:
  Partition() = default;
  Partition(ScratchLayout& layout, std::int64_t entries);

  // More parts would make the runs too short to read efficiently.
  static std::int64_t most_parts() { return chunk_size() / 16; }
  // There may be one part more than most_parts().
  void set_parts(std::int64_t parts) { parts_ = parts; }
  std::int64_t chunks() const { return chunks_; }

  // Replaces the part of each of a chunk's entries by its place within the chunk.
  void place(std::int64_t chunk, std::uint32_t* parts, std::int64_t count) const;
  // With a single part, a chunk is already in order.
  void keep(std::int64_t chunk, std::int64_t count) const;

  Run run(std::int64_t chunk, std::int64_t part) const {
    const std::uint32_t* const start = starts_ + chunk * (parts_ + 1) + part;
    return {chunk * chunk_size_ + start[0], start[1] - start[0]};
  }

  // Calls `body(run)` for the runs of a part, and prefetches later ones from the arrays given.
  template <class Body, class... Words>
  void for_each_run(std::int64_t part, const Body& body, const Words*... arrays) const {
    constexpr std::int64_t kAhead = 6;
    constexpr std::int64_t kLine = kCacheLine / sizeof(std::uint32_t);
    for (std::int64_t chunk = 0; chunk < chunks_; ++chunk) {
      if (chunk + kAhead < chunks_) {
        const auto [begin, count] = run(chunk + kAhead, part);
        for (std::int64_t i = begin & -kLine; i < begin + std::min(count, 8 * kLine); i += kLine) {
          (prefetch(arrays + i), ...);
        }
      }
      body(run(chunk, part));
    }
  }

 private:
  std::int64_t chunk_size_ = 0;
  std::int64_t chunks_ = 0;
  std::int64_t parts_ = 0;
  std::uint32_t* starts_ = nullptr;  // [chunks, parts + 1]
};

// This radix sort leaves its result in its own scratch memory.
class KeySort {
 public:
  KeySort() = default;
  KeySort(ScratchLayout& layout, std::int64_t most_keys, int bits);

  struct Result {
    Keys keys;
    const std::uint32_t* index;  // This gives each key's original position.
    std::uint32_t*
        spare;  // The sort is done with this array of the same length, so the caller may use it.
  };
  Result operator()(Keys keys, std::int64_t count, int threads) const;

 private:
  int bits_ = 0;
  std::array<Keys, 2> keys_;
  std::array<std::uint32_t*, 2> index_{};
  std::uint32_t* places_ = nullptr;
  std::uint32_t* starts_ = nullptr;
};

}  // namespace lanewise::detail

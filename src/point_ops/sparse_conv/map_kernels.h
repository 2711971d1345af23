#pragma once

// These kernels find the pairs of a kernel map.

#include <array>
#include <cstdint>

#include "grouping/indices.h"
#include "lanewise/context.h"

namespace lanewise::detail {

// One search finds at most this many taps, which are next to each other along the last axis.
inline constexpr std::int64_t kWidestSearch = 31;
// A search reads this many entries past the end of its cells.
inline constexpr std::int64_t kSearchSlack = 16;

// Looks for the cells `outputs[slot] + shift + tap`, for each slot of a tile and each tap.
struct Search {
  const std::int64_t* cells;    // These keys ascend strictly. Those in the slack exceed all wanted.
  std::int64_t first;           // No cell before this one is wanted.
  const std::int64_t* outputs;  // These ascend, and the last is repeated to fill the tile.
  std::int64_t count;
  std::int64_t shift;
  std::int64_t taps;
};

// This is a sample and three axes. In two dimensions, the first axis is 0.
using SparseCell = std::array<std::int32_t, 4>;

// Describes the keys of cells in a box. Each axis of the cells has an array of its own.
struct BoxKeys {
  std::array<const std::uint32_t*, 4> cells;
  std::array<std::uint32_t, 4> corner;
  std::array<std::uint32_t, 4> sides;  // No side reaches past 2^32.
  std::array<std::int64_t, 4> steps;
  std::int64_t outside;  // This is the key of any cell outside the box.
};

inline constexpr int kStreams = 8;

// Calls `body(stream, i, indices[i])` for each i, in kStreams consecutive ranges that take turns.
// Neighbouring indices are often equal, and an update through one would wait for the one before.
template <class Body>
[[gnu::always_inline]] inline void for_each_in_streams(const std::uint32_t* indices,
                                                       std::int64_t count, const Body& body) {
  const std::int64_t length = count / kStreams;
  for (std::int64_t i = 0; i < length; ++i) {
    std::array<std::uint32_t, kStreams> batch;
#pragma GCC unroll 8
    for (int s = 0; s < kStreams; ++s) batch[s] = indices[s * length + i];
#pragma GCC unroll 8
    for (int s = 0; s < kStreams; ++s) body(s, s * length + i, batch[s]);
  }
  for (std::int64_t i = kStreams * length; i < count; ++i) body(kStreams - 1, i, indices[i]);
}

struct MapKernels {
  // Returns the lowest and the highest value on each axis. There must be a cell.
  std::array<SparseCell, 2> (*bounds)(const SparseCell* cells, std::int64_t count);
  void (*write_keys)(const BoxKeys& box, std::int64_t count, Keys keys);
  // Writes one list for each tap, one after the other, with its length in `counts`. Its inputs are
  // positions among the cells. Each list may overwrite a whole tile of entries. Returns a `first`
  // for the next tile.
  std::int64_t (*search)(const Search& search, std::uint32_t* inputs, std::uint8_t* slots,
                         std::uint32_t* counts);
  // Replaces each key by its rank among the distinct keys, which go to `distinct` in ascending
  // order, and returns their number. `bits` and `ranks` are scratch memory, with one entry for
  // every 64 possible keys.
  std::int64_t (*number_keys)(std::uint32_t* keys, std::int64_t count, std::uint64_t* bits,
                              std::uint32_t* ranks, std::int64_t words, std::uint32_t* distinct);
  std::uint32_t (*largest)(const std::uint32_t* values, std::int64_t count);
};

MapKernels map_kernels(Isa isa);

}  // namespace lanewise::detail

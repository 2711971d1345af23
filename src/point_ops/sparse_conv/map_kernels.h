#pragma once

// These kernels find the pairs of a kernel map.

#include <cstdint>

#include "lanewise/context.h"

namespace lanewise::detail {

// One search finds at most this many taps, which are next to each other along the last axis.
inline constexpr std::int64_t kWidestSearch = 31;
// A search reads this many entries past the end of its cells.
inline constexpr std::int64_t kSearchSlack = 16;

// Looks for the cells `outputs[slot] + shift + tap`, for each slot of a tile and each tap.
struct Search {
  const std::int64_t* cells;    // These keys ascend strictly. Those in the slack exceed all wanted.
  const std::uint32_t* rows;    // This is each cell's row, or null if it is the cell's position.
  std::int64_t first;           // No cell before this one is wanted.
  const std::int64_t* outputs;  // These ascend, and the last is repeated to fill the tile.
  std::int64_t count;
  std::int64_t shift;
  std::int64_t taps;
};

struct MapKernels {
  // Writes one list for each tap, one after the other, with its length in `counts`. Each list may
  // overwrite a whole tile of entries. Returns a `first` for the next tile.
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

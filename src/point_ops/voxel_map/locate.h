#pragma once

// These functions find the cells of points in a map's table.

#include <array>
#include <cstdint>

#include "grouping/running/batch.h"
#include "grouping/running/table.h"
#include "lanewise/voxel_map.h"

namespace lanewise::detail {

struct Scan {
  std::array<MaskedColumn, 3> xyz;
  std::int64_t count;
  UnboundedGrid grid;
  const Pose* pose = nullptr;
  std::array<double*, 3> placed{};  // Unless these are null, they get the posed x, y and z.
};

// Writes the number of each point's cell, or kNoGroup, and inserts the cells that are new. If this
// throws, some of them may be in the table.
void insert_cells(const char* op, const Scan& scan, KeyTable& table, std::uint32_t* ids, Isa isa,
                  int threads);

// Writes the number of each point's cell, or -1.
void find_cells(const Scan& scan, const KeyTable& table, std::int64_t* rows, Isa isa, int threads);

// Neighbours in a scan often share their cell, so only the first point of each run is looked up.
struct Runs {
  using Bits = std::array<std::uint64_t, KeyBlock::kSize / 64>;

  KeyBlock cells;
  Bits starts;
  Bits without_cell;
  std::int64_t first;
  std::int64_t count;
  std::int64_t far;  // This is the first point whose cell does not fit int32, or -1.
};

}  // namespace lanewise::detail

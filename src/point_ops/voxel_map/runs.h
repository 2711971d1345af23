#pragma once

// Neighbours in a scan often share their cell, and more often their brick, which is 4 x 4 x 1
// cells. These kernels find such runs of points, so that each is looked up once.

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

// A cell (x, y, z), as unsigned numbers, has place x % 4 + 4 * (y % 4) in brick (x / 4, y / 4, z).
inline constexpr std::uint32_t kBrickCells = 16;

// This describes up to KeyBlock::kSize points.
struct Runs {
  using Bits = std::array<std::uint64_t, KeyBlock::kSize / kStride>;

  KeyBlock bricks;
  // For each run of one cell, this is its place, plus kBrickCells if it starts the next of
  // `bricks`. A look-up replaces that by the cell's number.
  KeyBlock::Words cells;
  std::int64_t cell_count;
  Bits starts;  // These points start a run of one cell.
  Bits without_cell;
  std::int64_t first;
  std::int64_t count;
  std::int64_t far;  // This is the first point whose cell does not fit int32, or -1.
};

struct RunKernels {
  void (*find)(const Scan& scan, std::int64_t first, Runs& runs);
  // Gives each point the number of its cell, or kNoGroup. It writes whole strides.
  void (*spread)(const Runs& runs, std::uint32_t* ids);
};

RunKernels run_kernels(Isa isa);

}  // namespace lanewise::detail

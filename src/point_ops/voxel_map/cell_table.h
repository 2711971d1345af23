#pragma once

// This table numbers the cells of a map in first-seen order. It hashes only their bricks. A brick's
// numbers are one cache line, and bricks lie in first-seen order too, so a scan touches little
// memory however large the map is.

#include <cstdint>
#include <span>
#include <vector>

#include "grouping/running/archive.h"
#include "point_ops/voxel_map/runs.h"

namespace lanewise::detail {

class CellTable {
 public:
  std::int64_t size() const { return size_; }

  // Writes the number of each point's cell, or kNoGroup, inserts the cells that are new, and calls
  // `then`. If any of that throws, the table is left as it was.
  void insert(const char* op, const Scan& scan, std::uint32_t* ids, Isa isa, int threads,
              FunctionRef<void()> then);
  // Writes the number of each point's cell, or -1.
  void find(const Scan& scan, std::int64_t* rows, Isa isa, int threads) const;
  // Sets the entry of `numbers` to kNoGroup for each cell whose centre is beyond the radius.
  void mark_far(UnboundedGrid grid, std::array<double, 3> center, double radius,
                std::uint32_t* numbers) const;
  // Calls `first`, and then gives each cell its entry of `numbers`, where kNoGroup removes it. If
  // that throws, the table is left as it was.
  void renumber(std::span<const std::uint32_t> numbers, Isa isa, FunctionRef<void()> first);
  // Writes x, y, z of cell i to `cells + 3 * i`.
  void write_cells(std::int32_t* cells) const;

  void transfer(Archive& archive, Isa isa);

 private:
  using Brick = std::array<std::uint32_t, kBrickCells>;  // Each is a cell's number plus 1, or 0.

  Brick& brick(std::int64_t number) const { return numbers_.view().at<Brick>(number); }
  void insert_all(const char* op, const Scan& scan, std::uint32_t* ids, Isa isa, int threads);
  void insert_runs(const char* op, Runs& runs, Isa isa, int threads);

  KeyTable bricks_;
  PagedRows numbers_{sizeof(Brick)};
  std::int64_t size_ = 0;
};

}  // namespace lanewise::detail

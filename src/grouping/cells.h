#pragma once

// This function groups rows by their cells on the CPU, however far apart those are.

#include <cstdint>
#include <span>

#include "grouping/groups.h"

namespace lanewise::detail {

struct CellGroups {
  OwnedGroups groups;  // The next step is number().
  std::int64_t count;
  // Without this, GroupTile::write_coordinates() does not give the cells. Read them from the
  // leaders' rows instead.
  bool keys_are_cells;
};

// There are three or four `extents`, each of at most 2^32. `write_cells` may be asked for a row
// several times, and its coordinates are read as unsigned. Each lies within its extent, or is
// negative as an int32 and beyond its extent, in which case the row has no group.
CellGroups group_cells(std::span<const std::int64_t> extents, std::int64_t rows, bool sorted,
                       CellWriter write_cells, Isa isa, int threads);

}  // namespace lanewise::detail

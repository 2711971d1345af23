#pragma once

// These kernels read rows of three or four int32 or int64 coordinates.

#include <array>
#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"

namespace lanewise::detail {

using Largest = std::array<std::int64_t, 4>;

struct CoordinateKernels {
  // Returns each column's largest value in the rows [begin, end), or 0 if that is more.
  Largest (*find_largest)(const RowView& coors, std::int64_t begin, std::int64_t end);
  // A coordinate above `largest` is ignored like a negative one, which keeps keys in bounds if
  // another thread of the caller's is writing `coors`.
  void (*read_cells)(const RowView& coors, const Largest& largest, std::int64_t first,
                     std::int64_t count, CellBlock& block);
};

CoordinateKernels coordinate_kernels(Isa isa, DType dtype);

}  // namespace lanewise::detail

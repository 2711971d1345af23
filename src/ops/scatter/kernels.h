#pragma once

// From rows of three or four int32 coordinates to keys.

#include <array>
#include <cstdint>

#include "grouping/keys.h"
#include "grouping/rows.h"

namespace lanewise::detail {

struct CoordinateKernels {
  // For each column, one more than its largest value, and at least 1.
  std::array<std::int64_t, 4> (*find_extents)(const RowView& coors);
  // A KeyWriter for the rows that lie within the layout's extents.
  std::int64_t (*write_keys)(const KeyLayout& layout, const RowView& coors, std::int64_t begin,
                             std::int64_t end, void* keys, std::uint32_t* rows);
};

CoordinateKernels coordinate_kernels(Isa isa);

}  // namespace lanewise::detail

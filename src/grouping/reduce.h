#pragma once

// What a tile's groups make of their rows. `out` and `counts` start at the tile's first group, and
// only the first `limit` rows of a group count.

#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "lanewise/scatter.h"

namespace lanewise::detail {

// Copies the rows to `limit` zero-padded slots a group, each `slot_bytes` long.
void stack_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit,
                std::int64_t slot_bytes, void* out, std::int32_t* counts);

// Reduces float32 or float64 rows, in their order, to one a group.
void reduce_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, Reduce reduce,
                 void* out, std::int32_t* counts);

}  // namespace lanewise::detail

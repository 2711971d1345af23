#pragma once

// What a tile's groups make of their rows. `out` and `counts` start at the tile's first group, and
// only the first `limit` rows of a group count.

#include <cstddef>
#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "lanewise/scatter.h"

namespace lanewise::detail {

// for_each_block() for results of `group_bytes` each, which start as zeros. A group is cleared just
// before its first member comes, so that member finds it in the cache.
void for_each_cleared_block(const GroupTile& tile, std::int64_t limit, std::int64_t group_bytes,
                            void* out, std::int32_t* counts,
                            FunctionRef<void(const MemberBlock&)> visit);

// Copies the rows to `limit` zero-padded slots a group.
void stack_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, void* out,
                std::int32_t* counts);

// Reduces float32 or float64 rows, in their order, to one a group.
void reduce_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, Reduce reduce,
                 void* out, std::int32_t* counts);

}  // namespace lanewise::detail

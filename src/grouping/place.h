#pragma once

// These functions copy the rows of a tile's groups to their slots. `out` and `counts` start at
// group 0, and only the first `limit` rows of a group count.

#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"

namespace lanewise::detail {

// Gives each group `group_bytes` of results, which start as zeros. `visit` fills those of the
// members. A group is cleared just before its first member comes, so its results are still in the
// cache.
void for_each_cleared_block(const GroupTile& tile, std::int64_t limit, std::int64_t group_bytes,
                            void* out, std::int32_t* counts, Isa isa,
                            FunctionRef<void(const MemberBlock&)> visit);

// Copies rows[indices[j]] to the slot of the block's member j, among `limit` slots for each group.
void place_rows(const RowView& rows, const std::uint32_t* indices, const MemberBlock& block,
                std::int64_t limit, void* out, Isa isa);

}  // namespace lanewise::detail

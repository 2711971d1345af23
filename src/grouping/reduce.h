#pragma once

// What a tile's groups make of their rows. `out` and `counts` start at group 0, and only the first
// `limit` rows of a group count.

#include <cstddef>
#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "grouping/sums.h"
#include "lanewise/segment.h"

namespace lanewise::detail {

// Hardware prefetchers follow ascending rows with gaps poorly. If the gaps are wide, this
// prefetches the rows and returns 0. Otherwise it returns how far ahead of each row to prefetch.
inline std::int64_t prefetch_rows(const RowView& rows, const std::uint32_t* indices,
                                  std::int64_t count) {
  if (count == 0 || indices[count - 1] - indices[0] < 8 * count) return 2048;
  for (std::int64_t j = 0; j < count; ++j) prefetch(rows[indices[j]]);
  return 0;
}

// Gives each group `group_bytes` of results, which start as zeros. `visit` fills those of the
// members. A group is cleared just before its first member comes, so that is still in the cache.
void for_each_cleared_block(const GroupTile& tile, std::int64_t limit, std::int64_t group_bytes,
                            void* out, std::int32_t* counts, Isa isa,
                            FunctionRef<void(const MemberBlock&)> visit);

// Copies rows[indices[j]] to the slot of the block's member j, among `limit` slots for each group.
void place_rows(const RowView& rows, const std::uint32_t* indices, const MemberBlock& block,
                std::int64_t limit, void* out, Isa isa);

struct ReductionOptions {
  DType precision = DType::float32;  // Sums are made in this dtype, or the rows' if that is wider.
  std::int64_t* holders = nullptr;   // As in Reduced.
};

// Reduces float32 or float64 rows to one for each group, by any method but the mode. Sums follow
// the order in sums.h, and an empty group gives 0.
class Reduction {
 public:
  Reduction() = default;
  // `dtype` is that of the result, which may be a 16-bit float for float32 rows.
  Reduction(const RowView& rows, std::int64_t most_groups, std::int64_t limit, Reduce reduce,
            DType dtype, ScratchLayout& layout, ReductionOptions options = {});

  // Several threads may call this, each tile once.
  void operator()(const GroupTile& tile, void* out, std::int32_t* counts, Isa isa);

  // A group's finished blocks are a stack of partial sums, like the digits of a binary counter.
  struct Partials {
    std::uint32_t* top;    // For each group of more than one block.
    std::uint32_t* below;  // For each partial sum.
    std::byte* sums;
    std::uint32_t used;
  };

  // What the kernels work with.
  struct State {
    RowView rows;
    std::int64_t limit;
    Reduce reduce;
    Partials partials;
    void* holders;  // Row numbers, in integers as wide as the rows' elements.
  };

 private:
  State state_{};
  DType precision_ = DType::float32;
  DType dtype_ = DType::float32;
  std::byte* wide_ = nullptr;  // The result, before it is rounded to `dtype_`.
  std::int64_t* holders_ = nullptr;
};

}  // namespace lanewise::detail

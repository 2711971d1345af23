#include "grouping/reduce.h"

#include <algorithm>
#include <array>
#include <limits>

#include "grouping/kernels.h"

namespace lanewise::detail {
namespace {

// kBytes is the length of a row, or 0 for any.
template <std::int64_t kBytes>
void stack(RowView rows, const MemberBlock& block, std::uint32_t limit, std::byte* out) {
  constexpr std::int64_t kAhead = 24;  // An old voxel has left L2 by the time it gains a point.
  const std::int64_t bytes = kBytes > 0 ? kBytes : rows.row_bytes();
  const std::int64_t count = block.count;
  std::array<std::uint32_t, MemberBlock::kSize + kSpareLanes + kAhead> place;
  for (std::int64_t j = 0; j < count; ++j) place[j] = block.group[j] * limit + block.slot[j];
  std::fill_n(place.begin() + count, kAhead, 0);
#pragma GCC unroll 4
  for (std::int64_t j = 0; j < count; ++j) {
    __builtin_prefetch(out + place[j + kAhead] * bytes);
    const std::byte* const row = rows[block.row[j]];
    prefetch_later_rows(row);
    std::memcpy(out + place[j] * bytes, row, bytes);
  }
}

auto choose_stack(std::int64_t row_bytes) {
  switch (row_bytes) {
    case 8:
      return stack<8>;
    case 10:
      return stack<10>;
    case 12:
      return stack<12>;
    case 16:
      return stack<16>;
    case 20:
      return stack<20>;
    case 24:
      return stack<24>;
    case 32:
      return stack<32>;
    default:
      return stack<0>;
  }
}

}  // namespace

void for_each_cleared_block(const GroupTile& tile, std::int64_t limit, std::int64_t group_bytes,
                            void* out, std::int32_t* counts,
                            FunctionRef<void(const MemberBlock&)> visit) {
  std::int64_t cleared = 0;
  tile.for_each_block(limit, counts, [&](const MemberBlock& block) {
    std::memset(static_cast<std::byte*>(out) + cleared * group_bytes, 0,
                (block.groups_seen - cleared) * group_bytes);
    cleared = block.groups_seen;
    visit(block);
  });
}

void stack_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, void* out,
                std::int32_t* counts) {
  const auto kernel = choose_stack(rows.row_bytes());
  for_each_cleared_block(
      tile, limit, limit * rows.row_bytes(), out, counts, [&](const MemberBlock& block) {
        kernel(rows, block, static_cast<std::uint32_t>(limit), static_cast<std::byte*>(out));
      });
}

void reduce_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, Reduce reduce,
                 void* out, std::int32_t* counts) {
  const GroupingKernels& kernels = tile.groups.kernels();
  const bool max = reduce == Reduce::max;
  const auto fold = [&](const MemberBlock& block) { kernels.fold_block(rows, block, max, out); };
  if (max) {
    with_wide_type(rows.dtype, [&]<class T>(T) {
      std::fill_n(static_cast<T*>(out), tile.count * rows.columns,
                  -std::numeric_limits<T>::infinity());
    });
    tile.for_each_block(limit, counts, fold);
  } else {
    for_each_cleared_block(tile, limit, rows.row_bytes(), out, counts, fold);
  }
  if (reduce == Reduce::mean) kernels.divide_rows(rows, counts, tile.count, out);
}

}  // namespace lanewise::detail

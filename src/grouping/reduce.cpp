#include "grouping/reduce.h"

#include <algorithm>
#include <array>
#include <limits>

#include "core/machine.h"

namespace lanewise::detail {
namespace {

// The rows of a shuffled cloud lie anywhere in it.
constexpr std::int64_t kMembersAhead = 16;

// Chooses without a branch: in a shuffled cloud, whether a voxel is full cannot be predicted.
template <class T>
T* either(bool condition, T* if_true, T* if_false) {
  asm("" : "+r"(if_true), "+r"(if_false));  // Both exist by now, so a jump would save nothing.
  return __builtin_expect_with_probability(condition, true, 0.5) ? if_true : if_false;
}

// Calls `visit(row, group, slot)` for each member. `slot` counts the group's earlier members, up to
// `limit`. Everything is passed by value, since stores through `visit` could alias a reference.
template <class Visit>
void visit_members(RowView rows, GroupTile tile, std::int32_t limit, std::int32_t* counts,
                   Visit visit) {
  std::fill_n(counts, tile.count, 0);
  const std::int64_t members = std::ssize(tile.members);
  const std::int64_t row_bytes = rows.row_bytes();
  for (std::int64_t i = 0; i < members; ++i) {
    if (i + kMembersAhead < members) {
      const std::byte* const ahead = rows[tile.members[i + kMembersAhead].row];
      __builtin_prefetch(ahead);
      for (std::int64_t at = kCacheLine; at < row_bytes; at += kCacheLine) {
        __builtin_prefetch(ahead + at);
      }
    }
    const Member member = tile.members[i];
    const std::int64_t group = member.group - tile.first;
    const std::int32_t slot = counts[group];
    counts[group] = slot + static_cast<std::int32_t>(slot < limit);
    visit(rows[member.row], group, slot);
  }
}

// kBytes is the length of a row, or 0 for any.
template <std::int64_t kBytes>
void stack(const RowView& rows, const GroupTile& tile, std::int32_t limit, std::int64_t slot_bytes,
           std::byte* out, std::int32_t* counts) {
  std::array<std::byte, kBytes + 1> discarded;
  std::byte* const discard = discarded.data();
  const std::int64_t row_bytes = rows.row_bytes();
  visit_members(rows, tile, limit, counts,
                [=](const std::byte* row, std::int64_t group, std::int32_t slot) {
                  std::byte* const to = out + (group * limit + slot) * slot_bytes;
                  if constexpr (kBytes > 0) {
                    std::memcpy(either(slot < limit, to, discard), row, kBytes);
                  } else if (slot < limit) {
                    std::memcpy(to, row, row_bytes);
                  }
                });
}

template <bool kMax, class T>
T combine(T so_far, T value) {
  if constexpr (kMax) {
    const T larger = so_far < value ? value : so_far;  // Keeps a NaN in `so_far`.
    return value != value ? value : larger;
  } else {
    return so_far + value;
  }
}

template <bool kMax, class T>
void combine_row(T* __restrict to, const std::byte* __restrict row, std::int64_t columns) {
  for (std::int64_t c = 0; c < columns; ++c)
    to[c] = combine<kMax>(to[c], load_unaligned<T>(row, c));
}

// kColumns is the width of a row, or 0 for any.
template <class T, bool kMax, std::int64_t kColumns>
void fold(const RowView& rows, const GroupTile& tile, std::int32_t limit, bool average, T* out,
          std::int32_t* counts) {
  const std::int64_t columns = kColumns > 0 ? kColumns : rows.columns;
  std::fill_n(out, tile.count * columns, kMax ? -std::numeric_limits<T>::infinity() : T{0});
  std::array<T, kColumns + 1> discarded{};
  T* const discard = discarded.data();
  visit_members(rows, tile, limit, counts,
                [=](const std::byte* row, std::int64_t group, std::int32_t slot) {
                  T* const to = out + group * columns;
                  if constexpr (kColumns > 0) {
                    combine_row<kMax>(either(slot < limit, to, discard), row, kColumns);
                  } else if (slot < limit) {
                    combine_row<kMax>(to, row, columns);
                  }
                });
  if (!average) return;
  for (const std::int32_t count : std::span(counts, tile.count)) {
    for (std::int64_t c = 0; c < columns; ++c) *out++ /= static_cast<T>(count);
  }
}

// Points have three to five float32 columns nearly always.
template <class T>
auto choose_fold(Reduce reduce, std::int64_t columns) {
  if (reduce == Reduce::max) return fold<T, true, 0>;
  if constexpr (std::is_same_v<T, float>) {
    if (columns == 3) return fold<T, false, 3>;
    if (columns == 4) return fold<T, false, 4>;
    if (columns == 5) return fold<T, false, 5>;
  }
  return fold<T, false, 0>;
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
    default:
      return stack<0>;
  }
}

}  // namespace

void stack_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit,
                std::int64_t slot_bytes, void* out, std::int32_t* counts) {
  std::memset(out, 0, tile.count * limit * slot_bytes);
  choose_stack(rows.row_bytes())(rows, tile, static_cast<std::int32_t>(limit), slot_bytes,
                                 static_cast<std::byte*>(out), counts);
}

void reduce_rows(const RowView& rows, const GroupTile& tile, std::int64_t limit, Reduce reduce,
                 void* out, std::int32_t* counts) {
  with_wide_type(rows.dtype, [&]<class T>(T) {
    choose_fold<T>(reduce, rows.columns)(rows, tile, static_cast<std::int32_t>(limit),
                                         reduce == Reduce::mean, static_cast<T*>(out), counts);
  });
}

}  // namespace lanewise::detail

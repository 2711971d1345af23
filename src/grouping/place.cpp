#include "grouping/place.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/place.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

constexpr std::int64_t kAhead = MemberBlock::kAhead;

// kBytes is the length of a row, or 0 for any.
template <std::int64_t kBytes>
void place(RowView rows, const std::uint32_t* indices, const MemberBlock& block,
           std::int64_t group_bytes, std::byte* out) {
  // A kernel for a fixed row length is used only if a group's rows take less than 4 GiB.
  using Size = std::conditional_t<kBytes == 0, std::uint64_t, std::uint32_t>;
  const Size bytes = kBytes > 0 ? kBytes : rows.row_bytes();
  const std::int64_t count = block.count;
  alignas(64) std::array<std::uint64_t, MemberBlock::kSize + kAhead> places;
  for (std::int64_t j = 0; j < count; ++j) {
    places[j] =
        std::uint64_t{block.group[j]} * static_cast<Size>(group_bytes) + block.slot[j] * bytes;
  }
  std::fill_n(&places[count], kAhead, 0);
  const std::int64_t later = prefetch_rows(rows, indices, count);
  for_each_index(places.data(), count, [&](std::int64_t j, std::int64_t at) {
    prefetch(out + places[j + kAhead]);
    prefetch(rows[indices[j]], later);
    std::memcpy(out + at, rows[indices[j]], bytes);
  });
}

template <std::int64_t... kBytes>
auto choose_place(std::int64_t bytes) {
  auto kernel = place<0>;
  ((kernel = bytes == kBytes ? place<kBytes> : kernel), ...);
  return kernel;
}

}  // namespace

auto choose_place_rows(std::int64_t bytes) {
  return choose_place<8, 10, 12, 16, 20, 24, 32, 40>(bytes);
}

// Unlike memset, this prefetches the cache lines, which pays for a few kilobytes at a time.
void clear(std::byte* to, std::int64_t bytes) {
  alignas(kCacheLine) static constexpr std::array<std::byte, kCacheLine> kZeros{};
  std::int64_t done = std::min(bytes, bytes_to_line_start(to));
  std::memset(to, 0, done);
  for (; done + kCacheLine <= bytes; done += kCacheLine) {
    prefetch_ahead<kCacheLine>(to + done);
    copy_line(to + done, kZeros.data());
  }
  std::memset(to + done, 0, bytes - done);
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

void for_each_cleared_block(const GroupTile& tile, std::int64_t limit, std::int64_t group_bytes,
                            void* out, std::int32_t* counts, Isa isa,
                            FunctionRef<void(const MemberBlock&)> visit) {
  const auto kernel = LANEWISE_DISPATCH(isa, clear);
  std::int64_t cleared = tile.first;
  tile.for_each_block(limit, counts, [&](const MemberBlock& block) {
    kernel(static_cast<std::byte*>(out) + cleared * group_bytes,
           (block.groups_seen - cleared) * group_bytes);
    cleared = block.groups_seen;
    visit(block);
  });
}

void place_rows(const RowView& rows, const std::uint32_t* indices, const MemberBlock& block,
                std::int64_t limit, void* out, Isa isa) {
  const std::int64_t group_bytes = limit * rows.row_bytes();
  LANEWISE_DISPATCH(isa, choose_place_rows)
  (group_bytes <= kMostRows ? rows.row_bytes() : 0)(rows, indices, block, group_bytes,
                                                    static_cast<std::byte*>(out));
}

}  // namespace lanewise::detail
#endif

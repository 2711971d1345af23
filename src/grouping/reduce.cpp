#include "grouping/reduce.h"

#include <atomic>
#include <limits>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/reduce.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

// An old group has left L2 by the time it gains a member.
constexpr std::int64_t kAhead = 24;

// kBytes is the length of a row, or 0 for any.
template <std::int64_t kBytes>
void place(RowView rows, const std::uint32_t* indices, const MemberBlock& block,
           std::int64_t group_bytes, std::byte* out) {
  // The rows of a group that has a kernel of its own take less than 4 GiB.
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

// Calls `step(d, column)` with vectors that cover the columns, the widest first. A kColumns above 0
// is their number.
template <std::int64_t kColumns, class D, class Step>
HWY_INLINE void for_each_vector(D d, std::int64_t column, std::int64_t columns, const Step& step) {
  const std::int64_t end = kColumns > 0 ? kColumns : columns;
  for (; column + kLanes<D> <= end; column += kLanes<D>) step(d, column);
  if constexpr (kLanes<D> != 1) {
    if (column < end) for_each_vector<kColumns>(hn::Half<D>(), column, columns, step);
  }
}

// A caller's rows need no alignment, but Highway's narrow float loads assume that of the element.
template <class D>
HWY_INLINE hn::Vec<D> load_from_row(D d, const std::byte* row, std::int64_t column) {
  using T = hn::TFromD<D>;
  if constexpr (kLanes<D> == 1) {
    return hn::Set(d, load_unaligned<T>(row, column));
  } else {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(row) + column * sizeof(T);
    return hn::BitCast(d, hn::LoadU(hn::Repartition<std::uint8_t, D>(), bytes));
  }
}

// Adds the top partial sum to `sum`, and returns the one below.
template <class T>
std::uint32_t pop_partial(const Reduction::Partials& partials, std::uint32_t top,
                          std::int64_t columns, T* sum) {
  const T* const partial = reinterpret_cast<const T*>(partials.sums) + top * columns;
  for (std::int64_t c = 0; c < columns; ++c) sum[c] += partial[c];
  return partials.below[top];
}

// Moves the sum of a group's latest block to its stack, joining it with those of equal size.
template <class T>
HWY_NOINLINE void close_block(Reduction::Partials& partials, std::int64_t group,
                              std::uint32_t blocks, std::int64_t columns, T* sum) {
  std::uint32_t top = blocks > 1 ? partials.top[group] : 0;
  for (; blocks % 2 == 0; blocks /= 2) top = pop_partial(partials, top, columns, sum);
  const std::uint32_t fresh =
      std::atomic_ref(partials.used).fetch_add(1, std::memory_order_relaxed);
  std::copy_n(sum, columns, reinterpret_cast<T*>(partials.sums) + fresh * columns);
  std::fill_n(sum, columns, T{0});
  partials.below[fresh] = top;
  partials.top[group] = fresh;
}

template <class T, bool kMax, std::int64_t kColumns>
void fold(RowView rows, const MemberBlock& block, Reduction::Partials& partials, T* out) {
  const std::int64_t columns = kColumns > 0 ? kColumns : rows.columns;
  const std::int64_t row_bytes = columns * std::int64_t{sizeof(T)};
  constexpr std::int64_t kLead = kColumns > 0 ? kAhead : 8;
  const std::int64_t later = prefetch_rows(rows, block.row.data(), kColumns > 0 ? block.count : 0);
  for_each_index(block.group.data(), block.count, [&](std::int64_t j, std::int64_t group) HWY_ATTR {
    for (std::int64_t at = 0; at < row_bytes; at += kCacheLine) {
      prefetch(out, block.group[j + kLead] * row_bytes + at);
      if (kColumns == 0) prefetch(rows.data, block.row[j + kLead] * rows.stride + at);
    }
    T* const to = out + group * columns;
    // Whether the slot is a multiple of the block other than 0, in a single branch.
    if (!kMax &&
        HWY_UNLIKELY(((block.slot[j] - 1) & (1U << 31 | (kSumBlock - 1))) == kSumBlock - 1)) {
      close_block(partials, group, block.slot[j] / kSumBlock, columns, to);
    }
    const std::byte* const from = rows[block.row[j]];
    if (kColumns > 0) prefetch(from, later);
    for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
      const auto so_far = hn::LoadU(d, to + c);
      const auto value = load_from_row(d, from, c);
      if constexpr (kMax) {
        const auto larger = hn::IfThenElse(hn::Lt(so_far, value), value, so_far);  // Keeps a NaN.
        hn::StoreU(hn::IfThenElse(hn::Eq(value, value), larger, value), d, to + c);
      } else {
        hn::StoreU(hn::Add(so_far, value), d, to + c);
      }
    });
  });
}

template <class T, std::int64_t kColumns>
void reduce_as(const RowView& rows, const GroupTile& tile, std::int64_t limit, Reduce reduce,
               Reduction::Partials& partials, void* any_out, std::int32_t* counts) {
  const std::int64_t columns = kColumns > 0 ? kColumns : rows.columns;
  T* const out = static_cast<T*>(any_out);
  const bool max = reduce == Reduce::max;
  std::int64_t ready = tile.first;
  tile.for_each_block(limit, counts, [&](const MemberBlock& block) HWY_ATTR {
    std::fill(out + ready * columns, out + block.groups_seen * columns,
              max ? -std::numeric_limits<T>::infinity() : 0);
    ready = block.groups_seen;
    (max ? fold<T, true, kColumns> : fold<T, false, kColumns>)(rows, block, partials, out);
  });
  for (std::int64_t group = tile.first, end = max ? 0 : tile.end; group < end; ++group) {
    T* const sum = out + group * columns;
    const std::uint32_t count = counts[group];
    if (HWY_UNLIKELY(count > kSumBlock)) {
      std::uint32_t top = partials.top[group];
      for (int depth = std::popcount((count - 1) / kSumBlock); depth > 0; --depth) {
        top = pop_partial(partials, top, columns, sum);
      }
    }
    if (reduce != Reduce::mean) continue;
    for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
      hn::StoreU(hn::Div(hn::LoadU(d, sum + c), hn::Set(d, static_cast<T>(count))), d, sum + c);
    });
  }
}

// Points have three to five columns nearly always.
template <class T>
auto reduce_for(std::int64_t columns) {
  return columns == 3   ? reduce_as<T, 3>
         : columns == 4 ? reduce_as<T, 4>
         : columns == 5 ? reduce_as<T, 5>
                        : reduce_as<T, 0>;
}

}  // namespace

auto choose_reduce(const RowView& rows) {
  return rows.dtype == DType::float64 ? reduce_for<double>(rows.columns)
                                      : reduce_for<float>(rows.columns);
}

auto choose_place_rows(std::int64_t bytes) {
  return choose_place<8, 10, 12, 16, 20, 24, 32, 40>(bytes);
}

// Unlike memset, this fetches the lines ahead, which pays for a few kilobytes at a time.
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

Reduction::Reduction(const RowView& rows, std::int64_t most_groups, std::int64_t limit,
                     Reduce reduce, DType dtype, ScratchLayout& layout)
    : rows_(rows), limit_(limit), reduce_(reduce), dtype_(dtype) {
  if (dtype != rows.dtype) wide_ = layout.take<std::byte>(most_groups * rows.row_bytes());
  if (reduce == Reduce::max || limit <= kSumBlock) return;
  const std::int64_t blocks = rows.count / kSumBlock;
  partials_ = {layout.take<std::uint32_t>(most_groups), layout.take<std::uint32_t>(blocks),
               layout.take<std::byte>(blocks * rows.row_bytes()), 0};
}

void Reduction::operator()(const GroupTile& tile, void* out, std::int32_t* counts, Isa isa) {
  const bool narrows = dtype_ != rows_.dtype;
  LANEWISE_DISPATCH(isa, choose_reduce)
  (rows_)(rows_, tile, limit_, reduce_, partials_, narrows ? wide_ : out, counts);
  if (!narrows) return;
  const std::int64_t first = tile.first * rows_.columns;
  convert(wide_ + tile.first * rows_.row_bytes(), rows_.dtype, tile.end * rows_.columns - first,
          static_cast<std::byte*>(out) + first * size_of(dtype_), dtype_, isa);
}

}  // namespace lanewise::detail
#endif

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
template <class T, class D>
HWY_INLINE hn::Vec<D> load_from_row(D d, const std::byte* row, std::int64_t column) {
  if constexpr (kLanes<D> == 1) {
    return hn::Set(d, load_unaligned<T>(row, column));
  } else if constexpr (!std::is_same_v<T, hn::TFromD<D>>) {
    return hn::PromoteTo(d, load_from_row<T>(hn::Rebind<T, D>(), row, column));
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

enum class Fold : std::uint8_t { sum, extreme, extreme_and_holder };

// Takes a block of rows of type In into their groups' results of type T.
template <class In, class T, Fold kFold, std::int64_t kColumns>
void fold(Reduction::State& state, const MemberBlock& block, T* out) {
  using Holder = hwy::MakeSigned<T>;
  const RowView rows = state.rows;
  const std::int64_t columns = kColumns > 0 ? kColumns : rows.columns;
  const std::int64_t row_bytes = columns * std::int64_t{sizeof(T)};
  auto* const holders = static_cast<Holder*>(state.holders);
  // A minimum is the maximum with the signs flipped.
  const T flip = state.reduce == Reduce::min ? T{-0.0} : T{0.0};
  constexpr std::int64_t kLead = kColumns > 0 ? kAhead : 8;
  const std::int64_t later = prefetch_rows(rows, block.row.data(), kColumns > 0 ? block.count : 0);
  for_each_index(block.group.data(), block.count, [&](std::int64_t j, std::int64_t group) HWY_ATTR {
    for (std::int64_t at = 0; at < row_bytes; at += kCacheLine) {
      prefetch(out, block.group[j + kLead] * row_bytes + at);
      if (kFold == Fold::extreme_and_holder) {
        prefetch(holders, block.group[j + kLead] * row_bytes + at);
      }
      if (kColumns == 0) prefetch(rows.data, block.row[j + kLead] * rows.stride + at);
    }
    T* const to = out + group * columns;
    const std::uint32_t slot = block.slot[j];
    const std::uint32_t row = block.row[j];
    // Whether the slot is a multiple of the block other than 0, in a single branch.
    if (kFold == Fold::sum &&
        HWY_UNLIKELY(((slot - 1) & (1U << 31 | (kSumBlock - 1))) == kSumBlock - 1)) {
      close_block(state.partials, group, slot / kSumBlock, columns, to);
    }
    const std::byte* const from = rows[row];
    if (kColumns > 0) prefetch(from, later);
    for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
      const auto so_far = hn::LoadU(d, to + c);
      const auto value = load_from_row<In>(d, from, c);
      if constexpr (kFold == Fold::sum) {
        hn::StoreU(hn::Add(so_far, value), d, to + c);
      } else {
        // The first of equal values stays, and so does the first NaN.
        const auto sign = hn::Set(d, flip);
        const auto stays = hn::Le(hn::Xor(value, sign), hn::Xor(so_far, sign));
        auto wins = hn::AndNot(stays, hn::Eq(so_far, so_far));
        if constexpr (kFold == Fold::extreme_and_holder) {
          const hn::RebindToSigned<decltype(d)> di;
          Holder* const holder = holders + group * columns + c;
          wins = hn::Or(wins, hn::RebindMask(d, hn::Eq(hn::Set(di, slot), hn::Zero(di))));
          hn::StoreU(
              hn::IfThenElse(hn::RebindMask(di, wins), hn::Set(di, row), hn::LoadU(di, holder)), di,
              holder);
        }
        hn::StoreU(hn::IfThenElse(wins, value, so_far), d, to + c);
      }
    });
  });
}

template <class In, class T, Fold kFold, std::int64_t kColumns>
void reduce_as(Reduction::State& state, const GroupTile& tile, void* any_out,
               std::int32_t* counts) {
  const std::int64_t columns = kColumns > 0 ? kColumns : state.rows.columns;
  T* const out = static_cast<T*>(any_out);
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  const T start = kFold == Fold::sum ? 0 : state.reduce == Reduce::min ? kInfinity : -kInfinity;
  std::int64_t ready = tile.first;
  tile.for_each_block(state.limit, counts, [&](const MemberBlock& block) HWY_ATTR {
    std::fill(out + ready * columns, out + block.groups_seen * columns, start);
    ready = block.groups_seen;
    fold<In, T, kFold, kColumns>(state, block, out);
  });
  const bool mean = state.reduce == Reduce::mean;
  for (std::int64_t group = tile.first, end = tile.end; group < end; ++group) {
    T* const sum = out + group * columns;
    const std::uint32_t count = counts[group];
    if (HWY_UNLIKELY(count == 0)) {
      std::fill_n(sum, columns, T{0});
    } else if constexpr (kFold == Fold::sum) {
      if (HWY_UNLIKELY(count > kSumBlock)) {
        std::uint32_t top = state.partials.top[group];
        for (int depth = std::popcount((count - 1) / kSumBlock); depth > 0; --depth) {
          top = pop_partial(state.partials, top, columns, sum);
        }
      }
      if (!mean) continue;
      for_each_vector<kColumns>(hn::ScalableTag<T>(), 0, columns, [=](auto d, auto c) HWY_ATTR {
        hn::StoreU(hn::Div(hn::LoadU(d, sum + c), hn::Set(d, static_cast<T>(count))), d, sum + c);
      });
    }
  }
}

// Has a kernel for each of these numbers of columns, and one for any other.
template <class In, class T, Fold kFold, std::int64_t... kColumns>
auto reduce_for(std::int64_t columns) {
  auto kernel = reduce_as<In, T, kFold, 0>;
  ((kernel = columns == kColumns ? reduce_as<In, T, kFold, kColumns> : kernel), ...);
  return kernel;
}

// Points have three to five columns nearly always.
template <class T>
auto reduce_for(const Reduction::State& state) {
  const std::int64_t columns = state.rows.columns;
  if (state.reduce == Reduce::sum || state.reduce == Reduce::mean) {
    return reduce_for<T, T, Fold::sum, 1, 3, 4, 5>(columns);
  }
  return state.holders != nullptr ? reduce_for<T, T, Fold::extreme_and_holder, 1>(columns)
                                  : reduce_for<T, T, Fold::extreme, 1, 4>(columns);
}

}  // namespace

auto choose_reduce(const Reduction::State& state, DType precision) {
  if (state.rows.dtype == DType::float64) return reduce_for<double>(state);
  return precision == DType::float32
             ? reduce_for<float>(state)
             : reduce_for<float, double, Fold::sum, 3, 4, 5>(state.rows.columns);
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
                     Reduce reduce, DType dtype, ScratchLayout& layout, ReductionOptions options)
    : state_{rows, limit, reduce, {}, options.holders},
      precision_(rows.dtype),
      dtype_(dtype),
      holders_(options.holders) {
  const bool sums = reduce == Reduce::sum || reduce == Reduce::mean;
  if (sums) precision_ = std::max(precision_, options.precision);
  const std::int64_t row_bytes = rows.columns * size_of(precision_);
  if (dtype != precision_) wide_ = layout.take<std::byte>(most_groups * row_bytes);
  if (holders_ != nullptr && precision_ == DType::float32) {
    state_.holders = layout.take<std::byte>(most_groups * row_bytes);
  }
  if (!sums || limit <= kSumBlock) return;
  const std::int64_t blocks = rows.count / kSumBlock;
  state_.partials = {layout.take<std::uint32_t>(most_groups), layout.take<std::uint32_t>(blocks),
                     layout.take<std::byte>(blocks * row_bytes), 0};
}

void Reduction::operator()(const GroupTile& tile, void* out, std::int32_t* counts, Isa isa) {
  const bool narrows = dtype_ != precision_;
  LANEWISE_DISPATCH(isa, choose_reduce)
  (state_, precision_)(state_, tile, narrows ? wide_ : out, counts);
  const std::int64_t columns = state_.rows.columns;
  const std::int64_t first = tile.first * columns;
  const std::int64_t end = tile.end * columns;
  if (narrows) {
    convert(wide_ + first * size_of(precision_), precision_, end - first,
            static_cast<std::byte*>(out) + first * size_of(dtype_), dtype_, isa);
  }
  if (holders_ == nullptr) return;
  if (state_.holders != holders_) {
    const auto* const narrow = static_cast<const std::int32_t*>(state_.holders);
    std::copy(narrow + first, narrow + end, holders_ + first);
  }
  for (std::int64_t group = tile.first; group < tile.end; ++group) {
    if (counts[group] == 0) std::fill_n(holders_ + group * columns, columns, state_.rows.count);
  }
}

}  // namespace lanewise::detail
#endif

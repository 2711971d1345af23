#include "grouping/reduce.h"

#include <limits>

#include "grouping/block_sums.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/reduce.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This builds on the helpers above.
#include "grouping/columns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class T>
alignas(kCacheLine) constexpr std::array<T, 8> kZeros{};

// Only `limited_sum` limits the members of a group. The others count the members themselves, which
// saves a pass.
enum class Fold : std::uint8_t { limited_sum, sum, extreme, extreme_and_holder };

// Reduces rows of type In to results of type T. A kColumns above 0 is the number of columns.
template <class In, class T, Fold kFold, std::int64_t kColumns>
class Kernel {
 public:
  static void run(Reduction::State& state, const GroupTile& tile, void* out, std::int32_t* counts,
                  Isa isa) {
    const Kernel kernel(state, out, counts);
    constexpr T kInfinity = std::numeric_limits<T>::infinity();
    const T start = kSums ? 0 : state.reduce == Reduce::min ? kInfinity : -kInfinity;
    std::int64_t ready = tile.first;
    const auto take = [&](const MemberBlock& block) HWY_ATTR {
      if (!kStartsFromZeros)
        std::fill(kernel.result(ready), kernel.result(block.groups_seen), start);
      if (kFold != Fold::limited_sum) std::fill(counts + ready, counts + block.groups_seen, 0);
      ready = block.groups_seen;
      kernel.fold(block);
    };
    if constexpr (kFold == Fold::limited_sum) {
      tile.for_each_block(state.limit, counts, take);
    } else {
      tile.for_each_block(take);
      std::fill(counts + ready, counts + tile.end, 0);
    }
    // A stretch of results stays in L1 between being finished and being rounded.
    const std::int64_t stretch = ceil_div(256, std::max<std::int64_t>(kernel.columns(), 1));
    for (std::int64_t first = tile.first; first < tile.end; first += stretch) {
      const std::int64_t end = std::min(tile.end, first + stretch);
      const std::int64_t row_bytes = kernel.columns() * size_of(state.dtype);
      std::byte* const to = static_cast<std::byte*>(out) + first * row_bytes;
      for (std::int64_t at = 0; state.wide != nullptr && at < (end - first) * row_bytes;
           at += kCacheLine) {
        prefetch(to, at);
      }
      kernel.finish(first, end);
      if (state.wide == nullptr) continue;
      convert(kernel.result(first), state.precision, (end - first) * kernel.columns(), to,
              state.dtype, isa);
    }
  }

 private:
  using Holder = hwy::MakeSigned<T>;
  static constexpr bool kSums = kFold == Fold::limited_sum || kFold == Fold::sum;
  // Three float64 sums are kept as four where that makes them one vector.
  static constexpr bool kPadded =
      kFold == Fold::sum && sizeof(T) == 8 && kColumns == 3 && kLanes<hn::ScalableTag<T>> >= 4;
  // A group's first member is added to a row of zeros, which saves clearing the sums beforehand.
  static constexpr bool kStartsFromZeros = kSums && kColumns > 1;
  static constexpr std::int64_t kWidth = kPadded ? 4 : kColumns;

  Kernel(Reduction::State& state, void* out, std::int32_t* counts)
      : state_(state),
        rows_(state.rows),
        results_(static_cast<T*>(state.wide != nullptr ? state.wide : out)),
        counts_(reinterpret_cast<std::uint32_t*>(counts)),
        holders_(static_cast<Holder*>(state.holders)),
        flip_(state.reduce == Reduce::min ? T{-0.0} : T{0.0}) {}

  std::int64_t columns() const { return kColumns > 0 ? kColumns : rows_.columns; }
  std::int64_t width() const { return kColumns > 0 ? kWidth : rows_.columns; }
  T* result(std::int64_t group) const { return results_ + group * width(); }

  template <class D>
  static HWY_INLINE hn::Vec<D> load(D d, const std::byte* row, std::int64_t column) {
#if !LANEWISE_PORTABLE
    if constexpr (kPadded && kLanes<D> == 4) {
      const hn::Rebind<In, D> given;
      const hn::Half<decltype(given)> pair;
      const auto xyzz = hn::Combine(given, hn::Set(pair, load_unaligned<In>(row, 2)),
                                    load_from_row<In>(pair, row, 0));
      if constexpr (sizeof(In) == 8) {
        return xyzz;
      } else {
        return hn::PromoteTo(d, xyzz);
      }
    }
#endif
    return load_from_row<In>(d, row, column);
  }

  // Updates a minimum or a maximum. The first of equal values stays, and so does the first NaN.
  template <class D>
  HWY_INLINE void compete(D d, hn::Vec<D> value, std::int64_t at, std::uint32_t row,
                          std::uint32_t slot) const {
    const auto so_far = hn::LoadU(d, results_ + at);
    const auto sign = hn::Set(d, flip_);
    const auto stays = hn::Le(hn::Xor(value, sign), hn::Xor(so_far, sign));
    auto wins = hn::AndNot(stays, hn::Eq(so_far, so_far));
    if constexpr (kFold == Fold::extreme_and_holder) {
      const hn::RebindToSigned<D> di;
      wins = hn::Or(wins, hn::RebindMask(d, hn::Eq(hn::Set(di, slot), hn::Zero(di))));
      const auto holder = hn::LoadU(di, holders_ + at);
      hn::StoreU(hn::IfThenElse(hn::RebindMask(di, wins), hn::Set(di, row), holder), di,
                 holders_ + at);
    }
    hn::StoreU(hn::IfThenElse(wins, value, so_far), d, results_ + at);
  }

  void fold(const MemberBlock& block) const {
    const Kernel k = *this;  // A copy stays in registers while the results are stored.
    const std::int64_t row_bytes = k.width() * std::int64_t{sizeof(T)};
    constexpr std::int64_t kLead = kColumns > 0 ? MemberBlock::kAhead : 8;
    const std::int64_t later =
        prefetch_rows(rows_, block.row.data(), kColumns > 0 ? block.count : 0);
    const auto take = [&](std::int64_t j, std::int64_t group) HWY_ATTR {
      const std::int64_t next = block.group[j + kLead];
      for (std::int64_t at = 0; at < row_bytes; at += kCacheLine) {
        prefetch(k.results_, next * row_bytes + at);
        if (kFold == Fold::extreme_and_holder) prefetch(k.holders_, next * row_bytes + at);
        if (kColumns == 0) prefetch(k.rows_.data, block.row[j + kLead] * k.rows_.stride + at);
      }
      if (kFold != Fold::limited_sum) prefetch(k.counts_, next * 4);
      const std::uint32_t row = block.row[j];
      const std::uint32_t slot = kFold == Fold::limited_sum ? block.slot[j] : k.counts_[group]++;
      T* const to = k.result(group);
      if (kSums && HWY_UNLIKELY(block_is_full(slot))) {
        close_block(state_.levels, group, slot, k.columns(), to);
      }
      const std::byte* const from = k.rows_[row];
      if (kColumns > 0) prefetch(from, later);
      const T* so_far = to;
      if constexpr (kStartsFromZeros) {
        const T* zeros = kZeros<T>.data();
        asm("" : "+r"(zeros));  // If the compiler saw the zeros, it would branch around the load.
        so_far = slot == 0 ? zeros : to;
      }
      for_each_vector_of_row<kWidth>(
          hn::ScalableTag<T>(), 0, k.width(), [&](auto d, auto c) HWY_ATTR {
            if constexpr (kSums) {
              hn::StoreU(hn::Add(hn::LoadU(d, so_far + c), load(d, from, c)), d, to + c);
            } else {
              k.compete(d, load(d, from, c), group * k.width() + c, row, slot);
            }
          });
    };
    // Unrolling pays only for short rows of a known length, and is slow to compile.
    if constexpr (kSums && kColumns > 0) {
      for_each_index(block.group.data(), block.count, take);
    } else {
      for (std::int64_t j = 0, count = block.count; j < count; ++j) take(j, block.group[j]);
    }
  }

  // Leaves the groups' final values from result(first) on, without padding.
  void finish(std::int64_t first, std::int64_t end) const {
    const Kernel k = *this;
    const bool mean = state_.reduce == Reduce::mean;
    T* to = k.result(first);
    for (std::int64_t group = first; group < end; ++group, to += k.columns()) {
      T* const sum = k.result(group);
      if (kColumns > 1) prefetch(sum, 2048);
      const std::uint32_t count = k.counts_[group];
      if (HWY_UNLIKELY(count == 0)) {
        std::fill_n(to, k.columns(), T{0});
      } else if constexpr (kSums) {
        if (HWY_UNLIKELY(count > kSumBlock)) {
          add_closed_blocks(state_.levels, group, count, k.columns(), sum);
        }
        if (!mean && !kPadded) continue;
        const auto divisor = static_cast<T>(mean ? count : 1);
        for_each_vector_of_row<kWidth>(
            hn::ScalableTag<T>(), 0, k.width(), [=](auto d, auto c) HWY_ATTR {
              hn::StoreU(hn::Div(hn::LoadU(d, sum + c), hn::Set(d, divisor)), d, to + c);
            });
      }
    }
  }

  Reduction::State& state_;
  RowView rows_;
  T* results_;
  std::uint32_t* counts_;
  Holder* holders_;
  T flip_;  // A minimum is the maximum with the signs flipped.
};

// Chooses among a kernel for each of these numbers of columns, and one for any other.
template <class In, class T, Fold kFold, std::int64_t... kColumns>
auto kernel_for(std::int64_t columns) {
  auto kernel = Kernel<In, T, kFold, 0>::run;
  ((kernel = columns == kColumns ? Kernel<In, T, kFold, kColumns>::run : kernel), ...);
  return kernel;
}

// Points nearly always have three to five columns.
template <class T>
auto kernel_for(const Reduction::State& state) {
  const std::int64_t columns = state.rows.columns;
  if (state.limit < kMostRows) return kernel_for<T, T, Fold::limited_sum, 3, 4, 5>(columns);
  if (state.reduce == Reduce::sum || state.reduce == Reduce::mean) {
    return kernel_for<T, T, Fold::sum, 1, 3, 4, 5>(columns);
  }
  return state.holders != nullptr ? kernel_for<T, T, Fold::extreme_and_holder, 1>(columns)
                                  : kernel_for<T, T, Fold::extreme, 1, 4>(columns);
}

}  // namespace

auto choose_reduce(const Reduction::State& state) {
  if (state.rows.dtype == DType::float64) return kernel_for<double>(state);
  if (state.precision == DType::float32) return kernel_for<float>(state);
  return kernel_for<float, double, Fold::sum, 3, 4, 5>(state.rows.columns);
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

Reduction::Reduction(const RowView& rows, std::int64_t most_groups, std::int64_t limit,
                     Reduce reduce, DType dtype, ScratchLayout& layout, ReductionOptions options)
    : state_{rows, limit, reduce, rows.dtype, dtype, {}, nullptr, options.holders},
      holders_(options.holders) {
  const bool sums = reduce == Reduce::sum || reduce == Reduce::mean;
  if (sums) state_.precision = std::max(rows.dtype, options.precision);
  const int element_bytes = size_of(state_.precision);
  const bool padded = sums && limit >= kMostRows && element_bytes == 8 && rows.columns == 3;
  const std::int64_t row_bytes = (padded ? 4 : rows.columns) * element_bytes;
  if (padded || dtype != state_.precision) {
    state_.wide = layout.take<std::byte>(most_groups * row_bytes);
  }
  if (holders_ != nullptr && element_bytes == 4) {
    state_.holders = layout.take<std::byte>(most_groups * row_bytes);
  }
  if (!sums || limit <= kSumBlock) return;
  const std::int64_t blocks = rows.count / kSumBlock;
  state_.levels = {layout.take<std::uint32_t>(most_groups), layout.take<std::uint32_t>(blocks),
                   layout.take<std::byte>(blocks * row_bytes), row_bytes, 0};
}

void Reduction::operator()(const GroupTile& tile, void* out, std::int32_t* counts, Isa isa) {
  LANEWISE_DISPATCH(isa, choose_reduce)(state_)(state_, tile, out, counts, isa);
  if (holders_ == nullptr) return;
  const std::int64_t columns = state_.rows.columns;
  const auto* const narrow = static_cast<const std::int32_t*>(state_.holders);
  for (std::int64_t group = tile.first; group < tile.end; ++group) {
    std::int64_t* const holder = holders_ + group * columns;
    if (counts[group] == 0) {
      std::fill_n(holder, columns, state_.rows.count);
    } else if (state_.holders != holders_) {
      std::copy_n(narrow + group * columns, columns, holder);
    }
  }
}

}  // namespace lanewise::detail
#endif

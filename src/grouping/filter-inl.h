// These helpers filter arrays of 32-bit words without branching on the data.

#if defined(LANEWISE_GROUPING_FILTER_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_GROUPING_FILTER_INL_H_
#undef LANEWISE_GROUPING_FILTER_INL_H_
#else
#define LANEWISE_GROUPING_FILTER_INL_H_
#endif

#include <bit>

#include "grouping/indices.h"
#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/compress-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

using Words = hn::ScalableTag<std::uint32_t>;
using Vector = hn::Vec<Words>;
constexpr Words du;
constexpr std::int64_t kStep = kLanes<Words>;

HWY_INLINE Vector all(std::uint64_t value) {
  return hn::Set(du, static_cast<std::uint32_t>(value));
}
HWY_INLINE Vector load(const std::uint32_t* from) { return hn::LoadU(du, from); }

// Counts up from `first + offset`. With a constant offset, unrolled loops share the first sum.
HWY_INLINE Vector count_from(std::int64_t first, std::int64_t offset) {
  return hn::Add(all(first), hn::Iota(du, static_cast<std::uint32_t>(offset)));
}

// A filter handles kStride entries in two steps. It first computes all their masks, and then makes
// the stores, whose addresses are by then in registers. This is the first step: bit `offset + i` of
// the result is lane i of `mask_at(offset)`, and the bits from `left` on are 0.
template <class MaskAt>
HWY_INLINE std::uint64_t choose(std::int64_t left, const MaskAt& mask_at) {
  std::uint64_t bits = 0;
#pragma GCC unroll 8
  for (std::int64_t j = 0; j < kStride; j += kStep) bits |= mask_bits(du, mask_at(j)) << j;
  return left < kStride ? bits & ((std::uint64_t{1} << left) - 1) : bits;
}

// Stores the chosen lanes of `vector_at(offset)` without gaps. It may overwrite kStride entries.
template <class VectorAt>
HWY_INLINE void store_chosen(std::uint64_t bits, std::uint32_t* to, const VectorAt& vector_at) {
#pragma GCC unroll 8
  for (std::int64_t j = 0; j < kStride; j += kStep) {
    const std::uint64_t chosen = (bits >> j) & ((1U << kStep) - 1);
    hn::StoreU(compress(du, vector_at(j), chosen), du, to);
    to += kStep == 1 ? chosen : std::popcount(chosen);
  }
}

HWY_INLINE void copy_chosen(std::uint64_t bits, const std::uint32_t* from, std::uint32_t* to) {
  store_chosen(bits, to, [=](std::int64_t j) HWY_ATTR { return load(from + j); });
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

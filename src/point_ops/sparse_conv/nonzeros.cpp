#include "point_ops/sparse_conv/nonzeros.h"

#include <bit>

#include "core/float_environment.h"
#include "core/ranges.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/sparse_conv/nonzeros.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/fused-inl.h"

// Every product here loads its own weights, so the gain depends on the processor's ratio of loads
// to multiplications. It has been measured only with AVX2.
#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Lanes = hn::ScalableTag<float>;
constexpr int kStep = kLanes<Lanes>;

// Keeps a value in a register. The compiler would compute it again in the innermost loop.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// One pair at a time has its sums in registers, and the weights of one word's values stay in L1.
template <int kPanels>
HWY_NOINLINE void multiply_word(const Product& given, PairList list, const std::uint64_t* masks,
                                std::int64_t word) {
  constexpr int kInPanel = kPanel / kStep;
  constexpr int kWidth = kPanels * kInPanel;
  const Lanes d;
  const Product product = given;
  const std::int64_t words = ceil_div(product.depth, 64);
  const std::byte* const left = product.left + word * 64 * sizeof(float);
  std::array<const std::byte*, kPanels> right;
#pragma GCC unroll 8
  for (int p = 0; p < kPanels; ++p) {
    const float* const panel = product.right + p * product.right_panel + word * 64 * kPanel;
    right[p] = opaque(reinterpret_cast<const std::byte*>(panel));
  }
  for (std::int64_t i = 0; i < list.count; ++i) {
    const std::int64_t later = list.inputs[i + 3];
    prefetch(masks, (later * words + word) * 8);
#pragma GCC unroll 4
    for (int line = 0; line < 4; ++line)
      prefetch(left, later * product.left_row + line * kCacheLine);
    const std::byte* const values = opaque(left + list.inputs[i] * product.left_row);
    float* const row = product.sums + list.slots[i] * product.sums_row;
    std::array<hn::Vec<Lanes>, kWidth> sums;
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) sums[v] = hn::LoadU(d, row + v * kStep);
    for (std::uint64_t mask = masks[list.inputs[i] * words + word]; mask != 0; mask &= mask - 1) {
      const std::int64_t at = std::countr_zero(mask);
      const auto value = hn::Set(d, load_unaligned<float>(values, at));
      const std::int64_t line = opaque(at * kCacheLine);
#pragma GCC unroll 16
      for (int v = 0; v < kWidth; ++v) {
        const auto* const factors = reinterpret_cast<const float*>(right[v / kInPanel] + line);
        sums[v] = fused_multiply_add(value, hn::LoadU(d, factors + v % kInPanel * kStep), sums[v]);
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) hn::StoreU(sums[v], d, row + v * kStep);
  }
}

}  // namespace

// Fewer than four panels would wait for their own sums.
Product multiply_nonzeros(Product product, PairList list, const std::uint64_t* masks) {
  while (product.panels >= 4) {
    const int panels = product.panels % 4 >= 2 ? 6 : 4;
    for (std::int64_t word = 0; word * 64 < product.depth; ++word) {
      (panels == 6 ? multiply_word<6> : multiply_word<4>)(product, list, masks, word);
    }
    product.panels -= panels;
    product.right += panels * product.right_panel;
    product.sums += panels * kPanel;
  }
  return product;
}

// Returns the mask of one word of a row. A NaN counts as a value.
std::uint64_t nonzeros_in(const RowView& matrix, std::int64_t row, std::int64_t word) {
  const Lanes d;
  const std::byte* const values = matrix[row] + word * 64 * sizeof(float);
  const std::int64_t count = std::min<std::int64_t>(64, matrix.columns - word * 64);
  std::uint64_t mask = 0;
  std::int64_t i = 0;
  for (; i + kStep <= count; i += kStep) {
    const auto some = load_wide(d, reinterpret_cast<const float*>(values) + i);
    mask |= mask_bits(d, hn::Not(hn::Eq(some, hn::Zero(d)))) << i;
  }
  for (; i < count; ++i) mask |= std::uint64_t{load_unaligned<float>(values, i) != 0} << i;
  return mask;
}

bool all_finite(const float* panels, std::int64_t count) {
  const Lanes d;
  auto flaws = hn::Zero(d);  // A finite number less itself has no bit set.
  for (std::int64_t i = 0; i < count; i += kStep) {
    const auto some = hn::LoadU(d, panels + i);
    flaws = hn::Or(flaws, hn::Sub(some, some));
  }
  return hn::CountTrue(d, hn::Eq(flaws, flaws)) == kStep;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace lanewise::detail {

#if HWY_TARGETS & HWY_AVX2
Nonzeros::Nonzeros(const RowView& left, const float* weights, std::int64_t panels,
                   const Table& table, Isa isa, int threads) {
  if (isa != Isa::avx2 || panels < 4 || left.columns == 0) return;
  // Reading the weights and the rows once more must be a small part of the work.
  if (table.pairs < 32 * table.taps() || 2 * table.pairs < left.count) return;
  const DefaultFloatEnvironment environment;

  // To begin a word takes as long as this many of its values. A sample of the rows decides.
  constexpr int kWordCost = 17;
  const std::int64_t words = ceil_div(left.columns, 64);
  std::int64_t gain = 0;
  for (std::int64_t row = 0; row < left.count; row += left.count / 64 + 1) {
    gain += left.columns;
    for (std::int64_t word = 0; word < words; ++word) {
      gain -= kWordCost + std::popcount(N_AVX2::nonzeros_in(left, row, word));
    }
  }
  // Zero times an infinite weight is NaN, so that product may not be skipped.
  if (gain <= 0 || !N_AVX2::all_finite(weights, panels * table.taps() * left.columns * kPanel))
    return;

  multiply_ = N_AVX2::multiply_nonzeros;
  masks_ = allocate(left.count * words * 8);
  auto* const masks = static_cast<std::uint64_t*>(masks_.get());
  for_each_range(threads, left.count, kTileRows, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t word = 0; word < words; ++word) {
        masks[row * words + word] = N_AVX2::nonzeros_in(left, row, word);
      }
    }
  });
}
#else
Nonzeros::Nonzeros(const RowView& /*left*/, const float* /*weights*/, std::int64_t /*panels*/,
                   const Table& /*table*/, Isa /*isa*/, int /*threads*/) {}
#endif

}  // namespace lanewise::detail
#endif

#include "tensor_ops/foreach/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/foreach/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class T, bool kStepwise>
struct Addcdiv {
  using D = hn::ScalableTag<Wide<T>>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kLine = kCacheLine / sizeof(T);

  // Every NaN here comes from a bfloat16, from the canonical scalar or from the hardware, so its
  // lower half is zero and rounding cannot carry out of it. That spares round_to()'s NaN test.
  static HWY_INLINE V round_step(V v) {
    if constexpr (std::is_same_v<T, BFloat16>) {
      return hn::And(hn::BitCast(D(), add_bfloat16_rounding(D(), v)), upper_half());
    } else {
      return round_to<T>(D(), v);
    }
  }

  static HWY_INLINE V upper_half() {
    return hn::BitCast(D(), hn::Set(hn::RebindToUnsigned<D>(), 0xFFFF0000U));
  }

  static HWY_INLINE V formula(V x1, V x2, V x3, V scalar) {
    if constexpr (kStepwise) {
      return hn::Add(x1, round_step(hn::Mul(round_step(hn::Div(x2, x3)), scalar)));
    } else {
      return hn::Add(x1, hn::Mul(hn::Div(x2, x3), scalar));
    }
  }

  // Treats the even and the odd bfloat16 of each 32-bit lane in turn, which needs no shuffles.
  template <bool kStream>
  static HWY_INLINE void bfloat16_pairs(T* out, const T* x1, const T* x2, const T* x3, V scalar) {
    const hn::Repartition<std::uint16_t, D> d16;
    const V a = hn::BitCast(D(), hn::LoadU(d16, &x1->bits));
    const V b = hn::BitCast(D(), hn::LoadU(d16, &x2->bits));
    const V c = hn::BitCast(D(), hn::LoadU(d16, &x3->bits));
    const V even = formula(shift_up(a), shift_up(b), shift_up(c), scalar);
    const V odd = formula(hn::And(a, upper_half()), hn::And(b, upper_half()),
                          hn::And(c, upper_half()), scalar);
    const auto low = hn::ShiftRight<16>(add_bfloat16_rounding(D(), even));
    store<kStream>(hn::Or(hn::BitCast(d16, low), hn::BitCast(d16, round_step(odd))), d16,
                   &out->bits);
  }

  static HWY_INLINE V shift_up(V v) {
    return hn::BitCast(D(), hn::ShiftLeft<16>(hn::BitCast(hn::RebindToUnsigned<D>(), v)));
  }

  template <bool kStream>
  static HWY_INLINE void line(T* out, const T* x1, const T* x2, const T* x3, V scalar) {
    constexpr bool kPairs = std::is_same_v<T, BFloat16> && !LANEWISE_PORTABLE;
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < kLine; i += kPairs ? 2 * kLanes<D> : kLanes<D>) {
      if constexpr (kPairs) {
        bfloat16_pairs<kStream>(out + i, x1 + i, x2 + i, x3 + i, scalar);
      } else {
        const V y =
            formula(load_wide(D(), x1 + i), load_wide(D(), x2 + i), load_wide(D(), x3 + i), scalar);
        store_narrow<kStream>(y, D(), out + i);
      }
    }
  }

  template <bool kStream>
  static HWY_INLINE void whole_lines(T* out, const T* x1, const T* x2, const T* x3,
                                     std::int64_t size, V scalar, bool from_memory) {
    for (Walk<kLine> walk(size, from_memory); !walk.done(); walk.step()) {
      const std::int64_t i = walk.at();
      if (walk.prefetches()) {
        for (const T* input : {x1, x2, x3}) prefetch_ahead<kLine>(input + i);
      } else if (std::is_same_v<T, BFloat16> && from_memory) {  // Long arithmetic delays its loads.
        for (const T* input : {x1, x2, x3}) prefetch(input + i, 8 * kCacheLine);
      }
      line<kStream>(out + i, x1 + i, x2 + i, x3 + i, scalar);
    }
  }

  static void run(const Tile& tile, double wide_scalar) {
    const V scalar = hn::Set(
        D(),
        static_cast<Wide<T>>(std::is_same_v<T, double> ? wide_scalar : to_float32(wide_scalar)));
    const auto operand = [&](int i) { return reinterpret_cast<T*>(tile.data[i]); };
    const std::int64_t rest = tile.size % kLine;
    const std::int64_t whole = tile.size - rest;
    if (tile.stream) {
      whole_lines<true>(operand(0), operand(1), operand(2), operand(3), whole, scalar, true);
      finish_streaming();
    } else {
      whole_lines<false>(operand(0), operand(1), operand(2), operand(3), whole, scalar,
                         tile.from_memory);
    }
    if (rest > 0) {
      std::array<std::array<T, kLine>, 4> tail{};
      for (int i = 1; i < 4; ++i) std::memcpy(tail[i].data(), operand(i) + whole, rest * sizeof(T));
      line<false>(tail[0].data(), tail[1].data(), tail[2].data(), tail[3].data(), scalar);
      std::memcpy(operand(0) + whole, tail[0].data(), rest * sizeof(T));
    }
  }
};

}  // namespace

AddcdivKernel choose_addcdiv_kernel(DType dtype, Rounding rounding) {
  const bool stepwise = rounding == Rounding::stepwise;
  switch (dtype) {
    case DType::float16:
      return stepwise ? Addcdiv<Float16, true>::run : Addcdiv<Float16, false>::run;
    case DType::bfloat16:
      return stepwise ? Addcdiv<BFloat16, true>::run : Addcdiv<BFloat16, false>::run;
    case DType::float32:
      return Addcdiv<float, false>::run;
    default:
      return Addcdiv<double, false>::run;
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

AddcdivKernel addcdiv_kernel(Isa isa, DType dtype, Rounding rounding) {
  return LANEWISE_DISPATCH(isa, choose_addcdiv_kernel)(dtype, rounding);
}

}  // namespace lanewise::detail
#endif

#include "tensor_ops/compare/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/compare/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Test = Comparison::Test;

constexpr std::int64_t kBlock = 64;  // The results of a block fill one 64-bit word.

// Floats of 16 bits are compared as integers, so T is float, double or a signed integer.
template <Test kTest, class T>
class Tester {
 public:
  static constexpr bool kReadsRhs = kTest != Test::in_range;

  explicit Tester(const Comparison& plan) : plan_(plan) {}

  HWY_INLINE std::uint64_t block(const T* lhs, const T* rhs) const {
    std::uint64_t bits = 0;
#pragma GCC unroll 16
    for (std::int64_t i = 0; i < kBlock; i += kLanes<D>) {
      bits |= mask_bits(D(), test(lhs + i, rhs + i)) << i;
    }
    // For Test::in_range, test() finds the keys that are out of range, so the sense is reversed.
    return plan_.invert == kReadsRhs ? ~bits : bits;
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  static HWY_INLINE V splat(std::uint64_t bits) { return hn::Set(D(), static_cast<T>(bits)); }

  template <class Operand>
  static HWY_INLINE hn::Mask<D> ordered(Operand a, Operand b) {
    if constexpr (kTest == Test::equal_bits || kTest == Test::equal_float) {
      return hn::Eq(a, b);
    } else if constexpr (kTest != Test::less_equal_float) {
      return hn::Lt(a, b);
    } else if constexpr (std::is_floating_point_v<T>) {
      return hn::Le(a, b);
    } else {
      return hn::Not(hn::Lt(b, a));
    }
  }

  static HWY_INLINE V truth(V byte) {
    const hn::RebindToUnsigned<D> du;
    return hn::BitCast(D(), hn::Min(hn::BitCast(du, byte), hn::Set(du, 1)));
  }

  // Converts sign and magnitude into two's complement, where both zeros are 0.
  static HWY_INLINE V signed_magnitude(V value, V magnitude) {
    const V negative = hn::BroadcastSignBit(value);
    return hn::Sub(hn::Xor(magnitude, negative), negative);
  }

  HWY_INLINE hn::Mask<D> test(const T* lhs, const T* rhs) const {
    const V a = hn::LoadU(D(), lhs);
    if constexpr (kTest == Test::in_range) {
      // Adding the top bit to both sides makes the unsigned comparison a signed one.
      constexpr std::uint64_t kTop = std::uint64_t{1} << (8 * sizeof(T) - 1);
      const hn::RebindToUnsigned<D> du;
      const V key = hn::Xor(a, hn::And(hn::BroadcastSignBit(a), splat(plan_.flip)));
      const auto offset = hn::Add(hn::BitCast(du, key), hn::BitCast(du, splat(kTop - plan_.first)));
      return hn::Lt(splat(plan_.span + kTop), hn::BitCast(D(), offset));
    } else {
      const V b = hn::LoadU(D(), rhs);
      if constexpr (kTest == Test::less_int) {
        return ordered(hn::Xor(a, splat(plan_.flip)), hn::Xor(b, splat(plan_.flip)));
      } else if constexpr (kTest == Test::equal_truth) {
        return hn::Eq(truth(a), truth(b));
      } else if constexpr (kTest == Test::less_truth) {
        return hn::Lt(truth(a), truth(b));
      } else if constexpr (kTest == Test::equal_bits || std::is_floating_point_v<T>) {
        return ordered(a, b);
      } else {
        const V a_magnitude = hn::And(a, splat(0x7FFF));
        const V b_magnitude = hn::And(b, splat(0x7FFF));
        const auto any_nan = hn::Lt(splat(plan_.infinity), hn::Max(a_magnitude, b_magnitude));
        return hn::AndNot(
            any_nan, ordered(signed_magnitude(a, a_magnitude), signed_magnitude(b, b_magnitude)));
      }
    }
  }

  Comparison plan_;  // It is a copy, so that stores to the output cannot alias it.
};

template <bool kStream>
HWY_INLINE void store_bools(std::uint64_t bits, std::uint8_t* out) {
  const hn::ScalableTag<std::uint8_t> d;
  for (std::int64_t i = 0; i < kBlock; i += kLanes<decltype(d)>) {
    const std::uint64_t part = bits >> i;
    const auto mask = hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&part));
    store<kStream>(hn::IfThenElseZero(mask, hn::Set(d, 1)), d, out + i);
  }
}

// Writes the first `count` results of a block. `count` must be less than kBlock.
HWY_NOINLINE void store_tail(std::uint64_t bits, std::int64_t count, MaskMode mode,
                             std::uint8_t* out) {
  if (mode == MaskMode::bit) {
    bits &= (std::uint64_t{1} << count) - 1;
    std::memcpy(out, &bits, (count + 7) / 8);
  } else {
    std::array<std::uint8_t, kBlock> bools;
    store_bools<false>(bits, bools.data());
    std::memcpy(out, bools.data(), count);
  }
}

template <Test kTest, class T>
void compare_dense(const Comparison& plan, const CompareArgs& args) {
  const Tester<kTest, T> tester(plan);
  const auto* lhs = reinterpret_cast<const T*>(args.lhs);
  const auto* rhs = kTest != Test::in_range ? reinterpret_cast<const T*>(args.rhs) : lhs;
  auto* out = reinterpret_cast<std::uint8_t*>(args.out);
  const bool packed = args.mode == MaskMode::bit;
  const bool stream = args.stream;

  std::int64_t left = args.size;
  for (; left >= kBlock; left -= kBlock, lhs += kBlock, rhs += kBlock) {
    prefetch_ahead<kBlock>(lhs);
    if constexpr (kTest != Test::in_range) prefetch_ahead<kBlock>(rhs);
    const std::uint64_t bits = tester.block(lhs, rhs);
    if (packed) {
      std::memcpy(out, &bits, sizeof bits);
    } else if (stream) {
      store_bools<true>(bits, out);
    } else {
      store_bools<false>(bits, out);
    }
    out += packed ? sizeof bits : kBlock;
  }
  if (left > 0) {
    std::array<T, kBlock> lhs_tail{};
    std::array<T, kBlock> rhs_tail{};
    std::memcpy(lhs_tail.data(), lhs, left * sizeof(T));
    std::memcpy(rhs_tail.data(), rhs, left * sizeof(T));
    store_tail(tester.block(lhs_tail.data(), rhs_tail.data()), left, args.mode, out);
  }
  if (stream) finish_streaming();
}

template <Test kTest>
CompareKernel integer_kernel(int width) {
  return width == 1   ? compare_dense<kTest, std::int8_t>
         : width == 2 ? compare_dense<kTest, std::int16_t>
         : width == 4 ? compare_dense<kTest, std::int32_t>
                      : compare_dense<kTest, std::int64_t>;
}

template <Test kTest>
CompareKernel float_kernel(int width) {
  return width == 2   ? compare_dense<kTest, std::int16_t>
         : width == 4 ? compare_dense<kTest, float>
                      : compare_dense<kTest, double>;
}

}  // namespace

CompareKernel choose_compare_kernel(const Comparison& plan) {
  switch (plan.test) {
    case Test::equal_bits:
      return integer_kernel<Test::equal_bits>(plan.width);
    case Test::less_int:
      return integer_kernel<Test::less_int>(plan.width);
    case Test::equal_truth:
      return compare_dense<Test::equal_truth, std::int8_t>;
    case Test::less_truth:
      return compare_dense<Test::less_truth, std::int8_t>;
    case Test::equal_float:
      return float_kernel<Test::equal_float>(plan.width);
    case Test::less_float:
      return float_kernel<Test::less_float>(plan.width);
    case Test::less_equal_float:
      return float_kernel<Test::less_equal_float>(plan.width);
    default:
      return integer_kernel<Test::in_range>(plan.width);
  }
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

CompareKernel compare_kernel(Isa isa, const Comparison& comparison) {
  return LANEWISE_DISPATCH(isa, choose_compare_kernel)(comparison);
}

}  // namespace lanewise::detail
#endif

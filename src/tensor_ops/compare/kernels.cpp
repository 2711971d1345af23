#include "tensor_ops/compare/kernels.h"

#include <bit>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/compare/kernels.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/run.h"
#include "simd/vectors-inl.h"
// This needs the header above.
#include "simd/masks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Test = Comparison::Test;

constexpr std::int64_t kBlock = 64;  // The results of a block fill one 64-bit word.

// Floats of 16 bits are compared as integers, so T is float, double or a signed integer.
template <Test kTest, class T>
class Tester {
 public:
  static constexpr bool kReadsRhs = kTest < Test::in_range;

  // For Test::in_range, test() finds the keys that are out of range, so the sense is reversed.
  explicit Tester(const Comparison& plan)
      : plan_(plan), inverted_(plan.invert != (kTest == Test::in_range) ? ~std::uint64_t{0} : 0) {}

  HWY_INLINE std::uint64_t bits(const T* lhs, const T* rhs) const {
    const auto at = [&](std::int64_t i) HWY_ATTR { return test(lhs + i, rhs + i); };
    return mask_word(D(), at) ^ inverted_;
  }

  // Returns the results for as many elements as a vector has bytes.
  HWY_INLINE hn::Vec<ByteTag> bools(const T* lhs, const T* rhs) const {
    const auto at = [&](std::int64_t i) HWY_ATTR { return test(lhs + i, rhs + i); };
    return hn::Xor(hn::IfThenElseZero(byte_mask(D(), at), hn::Set(ByteTag(), 1)),
                   hn::Set(ByteTag(), static_cast<std::uint8_t>(inverted_ & 1)));
  }

 private:
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;

  static HWY_INLINE V splat(std::uint64_t bits) {
    const hn::RebindToUnsigned<D> du;
    return hn::BitCast(D(), hn::Set(du, static_cast<hn::TFromD<decltype(du)>>(bits)));
  }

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
    if constexpr (kTest == Test::equal_to) {
      return hn::Eq(a, splat(plan_.first));
    } else if constexpr (kTest == Test::at_most) {
      return hn::Le(a, splat(plan_.first));
    } else if constexpr (kTest == Test::at_least) {
      return hn::Ge(a, splat(plan_.first));
    } else if constexpr (kTest == Test::in_range) {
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
  std::uint64_t inverted_;
};

// Compares the whole blocks among the elements.
template <Test kTest, class T>
HWY_NOINLINE void compare_blocks(const Comparison& plan, const CompareArgs& args) {
  const Tester<kTest, T> tester(plan);
  constexpr bool kReadsRhs = Tester<kTest, T>::kReadsRhs;
  const auto* lhs = reinterpret_cast<const T*>(args.lhs);
  const auto* rhs = kReadsRhs ? reinterpret_cast<const T*>(args.rhs) : lhs;
  auto* out = reinterpret_cast<std::uint8_t*>(args.out);
  const bool packed = args.mode == MaskMode::bit;
  if (!packed && !args.from_memory) {
#pragma GCC unroll 1
    for (std::int64_t i = 0, end = args.size / kBlock * kBlock; i < end; i += kLanes<ByteTag>) {
      hn::StoreU(tester.bools(lhs + i, rhs + i), ByteTag(), out + i);
    }
    return;
  }
  const bool stream = args.stream && !LANEWISE_PORTABLE;
  for (Walk<kBlock> walk(args.size, args.from_memory); !walk.done(); walk.step()) {
    const std::int64_t i = walk.at();
    if (walk.prefetches()) {
      prefetch_ahead<kBlock>(lhs + i);
      if (kReadsRhs) prefetch_ahead<kBlock>(rhs + i);
    }
    if (packed) {
      const std::uint64_t bits = tester.bits(lhs + i, rhs + i);
      std::memcpy(out + (i >> 3), &bits, sizeof bits);
      continue;
    }
#pragma GCC unroll 1
    for (std::int64_t k = i; k < i + kBlock; k += kLanes<ByteTag>) {
      const auto bools = tester.bools(lhs + k, rhs + k);
      stream ? store<true>(bools, ByteTag(), out + k) : store<false>(bools, ByteTag(), out + k);
    }
  }
}

// Compares fewer elements than a block has, through padded copies.
void compare_tail(CompareKernel blocks, const Comparison& plan, const CompareArgs& args) {
  std::array<std::byte, kBlock * sizeof(double)> lhs{};
  std::array<std::byte, kBlock * sizeof(double)> rhs{};
  std::array<std::byte, kBlock> out;
  std::memcpy(lhs.data(), args.lhs, args.size * plan.width);
  std::memcpy(rhs.data(), args.rhs, args.size * plan.width);
  blocks(plan, {lhs.data(), rhs.data(), out.data(), kBlock, args.mode});
  const bool packed = args.mode == MaskMode::bit;
  if (packed) out[args.size / 8] &= static_cast<std::byte>((1U << args.size % 8) - 1);
  std::memcpy(args.out, out.data(), packed ? (args.size + 7) / 8 : args.size);
}

HWY_NOINLINE void compare_all(CompareKernel blocks, const Comparison& plan,
                              const CompareArgs& args) {
  const bool packed = args.mode == MaskMode::bit;
  const auto part = [&](std::int64_t begin, std::int64_t size) {
    return CompareArgs{args.lhs + begin * plan.width,
                       args.rhs + begin * plan.width,
                       args.out + (packed ? begin / 8 : begin),
                       size,
                       args.mode,
                       false,
                       args.from_memory};
  };
  // Bools that cannot be their own input may be written twice. So the first and the last block
  // overlap the others, whose loads then cross no cache line: that can take a third longer.
  if (!packed && !args.stream && plan.width > 1 && args.size >= kBlock) {
    const std::int64_t head =
        bytes_to_line_start(args.lhs) >> std::countr_zero<unsigned>(plan.width);
    if (head > 0) blocks(plan, part(0, kBlock));
    blocks(plan, part(head, args.size - head));
    if ((args.size - head) % kBlock != 0) blocks(plan, part(args.size - kBlock, kBlock));
    return;
  }
  blocks(plan, args);
  const std::int64_t rest = args.size % kBlock;
  if (rest > 0) compare_tail(blocks, plan, part(args.size - rest, rest));
  if (args.stream) finish_streaming();
}

template <Test kTest, class T>
void compare_dense(const Comparison& plan, const CompareArgs& args) {
  compare_all(compare_blocks<kTest, T>, plan, args);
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

template <Test kTest>
CompareKernel number_kernel(int width) {
  return width == 4 ? compare_dense<kTest, float> : compare_dense<kTest, double>;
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
    case Test::equal_to:
      if (plan.width == 1) return compare_dense<Test::equal_to, std::int8_t>;
      return float_kernel<Test::equal_to>(plan.width);
    case Test::at_most:
      return number_kernel<Test::at_most>(plan.width);
    case Test::at_least:
      return number_kernel<Test::at_least>(plan.width);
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

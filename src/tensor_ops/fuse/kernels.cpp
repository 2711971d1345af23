#include "tensor_ops/fuse/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/fuse/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
#include "tensor_ops/fuse/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using In = const std::byte*;

template <Opcode kOp, class V>
HWY_INLINE V unary(V x) {
  if constexpr (kOp == Opcode::negative) return math::negative(x);
  if constexpr (kOp == Opcode::abs) return math::abs(x);
  if constexpr (kOp == Opcode::sqrt) return hn::Sqrt(x);
  if constexpr (kOp == Opcode::exp) return math::exp(x);
  if constexpr (kOp == Opcode::log) return math::log(x);
  if constexpr (kOp == Opcode::floor) return math::floor(x);
  if constexpr (kOp == Opcode::ceil) return math::ceil(x);
  if constexpr (kOp == Opcode::round) return math::round(x);
}

template <Opcode kOp, class V>
HWY_INLINE V binary(V a, V b) {
  if constexpr (kOp == Opcode::add) return math::add(a, b);
  if constexpr (kOp == Opcode::subtract) return math::subtract(a, b);
  if constexpr (kOp == Opcode::multiply) return math::multiply(a, b);
  if constexpr (kOp == Opcode::divide) return hn::Div(a, b);
  if constexpr (kOp == Opcode::minimum) return math::minimum(a, b);
  if constexpr (kOp == Opcode::maximum) return math::maximum(a, b);
}

template <Opcode kOp, class T>
HWY_INLINE void arithmetic_vector(std::byte* out, In a, In b, std::int64_t i) {
  const hn::ScalableTag<Wide<T>> d;
  auto x = load_wide(d, reinterpret_cast<const T*>(a) + i);
  if constexpr (kOp < Opcode::add) {
    x = unary<kOp>(x);
  } else {
    x = binary<kOp>(x, load_wide(d, reinterpret_cast<const T*>(b) + i));
  }
  store_narrow(x, d, reinterpret_cast<T*>(out) + i);
}

// The 16-bit floats are computed in float32, which has more than twice their digits. For + - * /
// and sqrt, rounding first to float32 and then to T therefore gives the correctly rounded result.
template <Opcode kOp, class T>
void arithmetic(std::byte* out, In a, In b, In /*c*/, std::int64_t size) {
  constexpr std::int64_t kStep = kLanes<hn::ScalableTag<Wide<T>>>;
  // Unrolling pays only where a vector takes a few instructions, as it does for integers.
  constexpr std::int64_t kRound = std::is_integral_v<T> && !LANEWISE_PORTABLE ? 4 * kStep : kStep;
  for (std::int64_t i = 0; i < size; i += kRound) {
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < kRound; j += kStep) arithmetic_vector<kOp, T>(out, a, b, i + j);
  }
}

template <class T>
constexpr bool kIsShortInt = std::is_integral_v<T> && sizeof(T) < sizeof(std::int32_t);

// Loads a T for each lane of `d`. Types of fewer than 32 bits are widened to float32 or int32.
template <class D, class T>
HWY_INLINE auto load_for_cast(D /*d*/, const T* from) {
  if constexpr (kIsShortInt<T>) {
    return hn::PromoteTo(hn::Rebind<std::int32_t, D>(), hn::LoadU(hn::Rebind<T, D>(), from));
  } else {
    return load_wide(hn::Rebind<Wide<T>, D>(), from);
  }
}

// Converts lanes from load_for_cast() to T and stores them.
template <class D, class V, class T>
HWY_INLINE void store_cast(V x, D /*d*/, T* to) {
  [[maybe_unused]] const hn::Rebind<std::int32_t, D> integers;
  [[maybe_unused]] const hn::Rebind<Wide<T>, D> d;
  if constexpr (kIsShortInt<T>) {
    // The lanes are brought into range first, since Highway's versions differ in how they saturate.
    hn::StoreU(hn::DemoteTo(d, math::to_integer<T>(integers, x)), d, to);
  } else if constexpr (std::is_integral_v<T>) {
    hn::StoreU(math::to_integer<T>(integers, x), d, to);
  } else if constexpr (std::is_same_v<T, double>) {
    hn::StoreU(hn::PromoteTo(d, x), d, to);
  } else if constexpr (hn::IntegerVector<V>) {
    store_narrow(hn::ConvertTo(d, x), d, to);
  } else if constexpr (math::kIsFloat64<V>) {
    store_narrow(round_to_float32(d, kIsHalf<T> ? math::round_to_odd(x) : x), d, to);
  } else {
    store_narrow(x, d, to);
  }
}

template <class To, class From>
void cast(std::byte* out, In a, In /*b*/, In /*c*/, std::int64_t size) {
  const hn::ScalableTag<std::conditional_t<sizeof(To) == 8 || sizeof(From) == 8, double, float>> d;
  for (std::int64_t i = 0; i < size; i += kLanes<decltype(d)>) {
    store_cast(load_for_cast(d, reinterpret_cast<const From*>(a) + i), d,
               reinterpret_cast<To*>(out) + i);
  }
}

HWY_INLINE std::uint64_t mask_word(In mask, std::int64_t block) {
  std::uint64_t word = 0;
  std::memcpy(&word, mask + block * sizeof word, sizeof word);
  return word;
}

template <class T>
void select_lanes(std::byte* out, In mask, In a, In b, std::int64_t size) {
  const hn::ScalableTag<T> d;
  for (std::int64_t block = 0; block * kFuseBlock < size; ++block) {
    const std::uint64_t word = mask_word(mask, block);
#pragma GCC unroll 8
    for (std::int64_t lane = 0; lane < kFuseBlock; lane += kLanes<decltype(d)>) {
      const std::uint64_t part = word >> lane;
      const std::int64_t i = block * kFuseBlock + lane;
      const auto chosen =
          hn::IfThenElse(hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&part)),
                         hn::LoadU(d, reinterpret_cast<const T*>(a) + i),
                         hn::LoadU(d, reinterpret_cast<const T*>(b) + i));
      hn::StoreU(chosen, d, reinterpret_cast<T*>(out) + i);
    }
  }
}

// The graph expresses every logical operation on masks as this select.
void select_bits(std::byte* out, In mask, In a, In b, std::int64_t size) {
  for (std::int64_t block = 0; block * kFuseBlock < size; ++block) {
    const std::uint64_t word = mask_word(mask, block);
    const std::uint64_t chosen = (word & mask_word(a, block)) | (~word & mask_word(b, block));
    std::memcpy(out + block * sizeof chosen, &chosen, sizeof chosen);
  }
}

StepKernel select_kernel(int bits) {
  return bits == 1    ? select_bits
         : bits == 8  ? select_lanes<std::uint8_t>
         : bits == 16 ? select_lanes<std::uint16_t>
         : bits == 32 ? select_lanes<std::uint32_t>
                      : select_lanes<std::uint64_t>;
}

// Calls `choose` with a value of the dtype's C++ type.
template <class Choose>
StepKernel with_type(DType dtype, const Choose& choose) {
  return dtype == DType::float16    ? choose(Float16{})
         : dtype == DType::bfloat16 ? choose(BFloat16{})
         : dtype == DType::float32  ? choose(float{})
         : dtype == DType::float64  ? choose(double{})
         : dtype == DType::int8     ? choose(std::int8_t{})
         : dtype == DType::uint8    ? choose(std::uint8_t{})
         : dtype == DType::int16    ? choose(std::int16_t{})
         : dtype == DType::uint16   ? choose(std::uint16_t{})
                                    : choose(std::int32_t{});
}

// Returns the kernel of `op` if it is one of kOps, and `otherwise` if it is not.
template <class T, Opcode... kOps>
StepKernel find_arithmetic(Opcode op, StepKernel otherwise) {
  ((otherwise = op == kOps ? arithmetic<kOps, T> : otherwise), ...);
  return otherwise;
}

template <class T>
StepKernel arithmetic_kernel(Opcode op) {
  using enum Opcode;
  StepKernel kernel = nullptr;
  if constexpr (!std::is_integral_v<T>) {
    kernel = find_arithmetic<T, exp, log, floor, ceil, round>(op, kernel);
  }
  // For float32 and float64, the remaining operations are links of a chain.
  if constexpr (!std::is_floating_point_v<T>) {
    kernel =
        find_arithmetic<T, negative, abs, minimum, maximum, add, subtract, multiply>(op, kernel);
  }
  if constexpr (kIsHalf<T>) kernel = find_arithmetic<T, divide, sqrt>(op, kernel);
  return kernel;
}

StepKernel step_kernel(Opcode op, DType dtype, DType source_dtype) {
  if (op == Opcode::select) return select_kernel(bits_in(dtype));
  return with_type(dtype, [&]<class T>(T /*result*/) {
    if constexpr (!kIsShortInt<T>) {
      if (op != Opcode::cast) return arithmetic_kernel<T>(op);
    }
    return with_type(source_dtype, []<class From>(From /*x*/) -> StepKernel {
      if constexpr (std::is_same_v<T, From>) {
        return nullptr;  // A formula leaves out a cast to the same dtype.
      } else {
        return cast<T, From>;
      }
    });
  });
}

void stream_lines(std::byte* to, In from, std::int64_t bytes) {
  for (std::int64_t i = 0; i < bytes; i += kCacheLine) stream_line(to + i, from + i);
}

void finish_lines() { finish_streaming(); }

}  // namespace

FuseKernels choose_fuse_kernels() { return {step_kernel, stream_lines, finish_lines}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

FuseKernels fuse_kernels(Isa isa) { return LANEWISE_DISPATCH(isa, choose_fuse_kernels)(); }

}  // namespace lanewise::detail
#endif

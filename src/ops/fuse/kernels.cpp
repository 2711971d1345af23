#include "ops/fuse/kernels.h"

#include <utility>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/fuse/kernels.cpp"
#include <hwy/foreach_target.h>

#include "ops/fuse/math-inl.h"
#include "simd/vectors-inl.h"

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

// float32 has more than twice the digits of the 16-bit floats, so for + - * / and sqrt, rounding
// first to it and then to T gives the correctly rounded result.
template <Opcode kOp, class T>
void arithmetic(std::byte* out, In a, In b, In /*c*/, std::int64_t size) {
  constexpr std::int64_t kStep = kLanes<math::DF>;
  // Unrolling pays only where a vector takes a few instructions.
  constexpr bool kShort =
      !kIsHalf<T> && !LANEWISE_PORTABLE && kOp != Opcode::exp && kOp != Opcode::log;
  constexpr std::int64_t kRound = kShort ? 4 * kStep : kStep;
  for (std::int64_t i = 0; i < size; i += kRound) {
#pragma GCC unroll 4
    for (std::int64_t j = 0; j < kRound; j += kStep) arithmetic_vector<kOp, T>(out, a, b, i + j);
  }
}

// Runs a chain on a few vectors, from element `begin` on.
template <std::size_t... kVector>
HWY_INLINE void chain_vectors(std::span<const Link> links, std::byte* const* slots,
                              std::int64_t begin, std::int64_t ahead,
                              std::index_sequence<kVector...> /*vectors*/) {
  const math::DF d;
  constexpr std::int64_t kStep = kLanes<math::DF>;
  constexpr std::int64_t kPart = sizeof...(kVector) * kStep * sizeof(float) / Link::kParts;
  math::Floats x[] = {(static_cast<void>(kVector), hn::Zero(d))...};
  for (const Link& link : links) {
    float* const at = reinterpret_cast<float*>(slots[link.slot]) + begin;
    if (link.prefetched != kNoSlot) {
      const std::int64_t first = begin * std::int64_t{sizeof(float)} + ahead + link.part * kPart;
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < kPart; i += kCacheLine) {
        prefetch(slots[link.prefetched], first + i);
      }
    }
    switch (link.op) {
      case Link::Op::nothing:
        break;
      case Link::Op::load:
        ((x[kVector] = hn::LoadU(d, at + kVector * kStep)), ...);
        break;
      case Link::Op::store:
        (hn::StoreU(x[kVector], d, at + kVector * kStep), ...);
        break;
      case Link::Op::add:
        ((x[kVector] = hn::Add(x[kVector], hn::LoadU(d, at + kVector * kStep))), ...);
        break;
      case Link::Op::subtract:
        ((x[kVector] = hn::Sub(x[kVector], hn::LoadU(d, at + kVector * kStep))), ...);
        break;
      case Link::Op::subtract_from:
        ((x[kVector] = hn::Sub(hn::LoadU(d, at + kVector * kStep), x[kVector])), ...);
        break;
      case Link::Op::multiply:
        ((x[kVector] = hn::Mul(x[kVector], hn::LoadU(d, at + kVector * kStep))), ...);
        break;
      case Link::Op::divide:
        ((x[kVector] = hn::Div(x[kVector], hn::LoadU(d, at + kVector * kStep))), ...);
        break;
      case Link::Op::divide_into:
        ((x[kVector] = hn::Div(hn::LoadU(d, at + kVector * kStep), x[kVector])), ...);
        break;
      case Link::Op::add_uniform:
        ((x[kVector] = hn::Add(x[kVector], hn::Set(d, at[-begin]))), ...);
        break;
      case Link::Op::multiply_uniform:
        ((x[kVector] = hn::Mul(x[kVector], hn::Set(d, at[-begin]))), ...);
        break;
      case Link::Op::sqrt:
        ((x[kVector] = hn::Sqrt(x[kVector])), ...);
        break;
    }
  }
}

void chain(std::span<const Link> links, std::byte* const* slots, std::int64_t size,
           std::int64_t ahead) {
  // The accumulator takes half of the vector registers.
  constexpr std::int64_t kVectors = HWY_TARGET == HWY_AVX2 || LANEWISE_PORTABLE ? 8 : 16;
  constexpr std::int64_t kRound = kVectors * kLanes<math::DF>;
  std::int64_t i = 0;
  for (; i + kRound <= size; i += kRound) {
    chain_vectors(links, slots, i, ahead, std::make_index_sequence<kVectors>());
  }
  if constexpr (kRound > kFuseBlock) {
    for (; i < size; i += kFuseBlock) {
      chain_vectors(links, slots, i, ahead,
                    std::make_index_sequence<kFuseBlock / kLanes<math::DF>>());
    }
  }
}

template <class T>
constexpr bool kIsShortInt = std::is_integral_v<T> && sizeof(T) < sizeof(std::int32_t);

// Loads floats as float32, and integers as int32.
template <class T>
HWY_INLINE auto load_32_bits(const T* from) {
  if constexpr (kIsShortInt<T>) {
    return hn::PromoteTo(math::DI(), hn::LoadU(hn::Rebind<T, math::DI>(), from));
  } else {
    return load_wide(hn::ScalableTag<Wide<T>>(), from);
  }
}

template <class To, class From>
void cast(std::byte* out, In a, In /*b*/, In /*c*/, std::int64_t size) {
  constexpr bool kFromInt = std::is_integral_v<From>;
  for (std::int64_t i = 0; i < size; i += kLanes<math::DF>) {
    const auto x = load_32_bits(reinterpret_cast<const From*>(a) + i);
    To* const to = reinterpret_cast<To*>(out) + i;
    if constexpr (kIsShortInt<To>) {
      // The lanes are in range first, since Highway's versions differ in how they saturate.
      const hn::Rebind<To, math::DI> d;
      hn::StoreU(hn::DemoteTo(d, math::to_short_int<To>(x)), d, to);
    } else if constexpr (std::is_integral_v<To> == kFromInt) {
      store_narrow(x, hn::ScalableTag<Wide<To>>(), to);
    } else if constexpr (kFromInt) {
      store_narrow(hn::ConvertTo(math::DF(), x), math::DF(), to);
    } else {
      store_narrow(math::to_int(x), math::DI(), to);
    }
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

// All logic on masks reduces to this.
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
         : dtype == DType::int8     ? choose(std::int8_t{})
         : dtype == DType::uint8    ? choose(std::uint8_t{})
         : dtype == DType::int16    ? choose(std::int16_t{})
         : dtype == DType::uint16   ? choose(std::uint16_t{})
                                    : choose(std::int32_t{});
}

// The arithmetic kernel of `op` if that is one of kOps, else `otherwise`.
template <class T, Opcode... kOps>
StepKernel find_arithmetic(Opcode op, StepKernel otherwise) {
  ((otherwise = op == kOps ? arithmetic<kOps, T> : otherwise), ...);
  return otherwise;
}

template <class T>
StepKernel arithmetic_kernel(Opcode op) {
  using enum Opcode;
  StepKernel kernel = find_arithmetic<T, negative, abs, minimum, maximum>(op, nullptr);
  if constexpr (!std::is_integral_v<T>) {
    kernel = find_arithmetic<T, exp, log, floor, ceil, round>(op, kernel);
  }
  // For float32 the rest are links of a chain.
  if constexpr (!std::is_same_v<T, float>) {
    kernel = find_arithmetic<T, add, subtract, multiply>(op, kernel);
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
    return with_type(source_dtype, []<class From>(From /*x*/) { return &cast<T, From>; });
  });
}

void stream_lines(std::byte* to, In from, std::int64_t bytes) {
  for (std::int64_t i = 0; i < bytes; i += kCacheLine) stream_line(to + i, from + i);
}

void finish_lines() { finish_streaming(); }

}  // namespace

FuseKernels choose_fuse_kernels() { return {step_kernel, chain, stream_lines, finish_lines}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

FuseKernels fuse_kernels(Isa isa) { return LANEWISE_DISPATCH(isa, choose_fuse_kernels)(); }

}  // namespace lanewise::detail
#endif

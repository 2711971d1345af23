#include "tensor_ops/fuse/chain.h"

#include <span>

#include "simd/targets.h"
#include "tensor_ops/fuse/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/fuse/chain.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
#include "tensor_ops/fuse/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Op = Link::Op;

constexpr bool is_scaled(Op op) { return op == Op::add_scaled || op == Op::subtract_scaled; }

// Runs the links of a chain on kVectors vectors of T, which is one round.
template <class T, int kVectors>
class Round {
 public:
  using D = hn::ScalableTag<T>;
  static constexpr std::int64_t kSize = kVectors * kLanes<D>;

  HWY_INLINE explicit Round(std::byte* const* slots) : slots_(slots) {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) x_[i] = hn::Zero(D());
  }

  HWY_INLINE void run(std::span<const Link> links, std::span<const Slot> prefetched,
                      std::int64_t begin, bool stream) {
    begin_ = begin;
    if constexpr (kShort) {
      for (const Slot slot : prefetched) prefetch_lines<kBytes>(slot, 0);
    }
    [[maybe_unused]] std::uint32_t next = 0;
    for (const Link& link : links) {
      if constexpr (!kShort) {
        constexpr std::int64_t kPart = kBytes / Chain::kParts;
        for (; next < link.prefetch_end; ++next) {
          prefetch_lines<kPart>(prefetched[next / Chain::kParts], next % Chain::kParts * kPart);
        }
      }
      if (link.load != kNoSlot) load(at(link.load));
      dispatch<0, static_cast<int>(Op::count)>(link);
      if (link.store == kNoSlot) continue;
      T* const to = at(link.store);
      if (!LANEWISE_PORTABLE && link.may_stream && stream && bytes_to_line_start(to) == 0) {
        save<true>(to);
      } else {
        save<false>(to);
      }
    }
  }

 private:
  static constexpr std::int64_t kBytes = kSize * std::int64_t{sizeof(T)};
  // The prefetches of a short round are too few to stall the core. Issuing them all at its start
  // saves a test in every link.
  static constexpr bool kShort = kBytes <= 4 * kCacheLine;

  HWY_INLINE T* start(Slot slot) const { return reinterpret_cast<T*>(slots_[slot]); }

  HWY_INLINE T* at(Slot slot) const {
    T* address = start(slot) + begin_;
    // Without this barrier, GCC keeps the offset of each vector in a register, and spills them.
    asm("" : "+r"(address));
    return address;
  }

  template <std::int64_t kCount>
  HWY_INLINE void prefetch_lines(Slot slot, std::int64_t offset) const {
    const T* const from = at(slot);
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < kCount; i += kCacheLine) {
      prefetch(from, Chain::kPrefetchBytes + offset + i);
    }
  }

  HWY_INLINE void load(const T* from) {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) x_[i] = hn::LoadU(D(), from + i * kLanes<D>);
  }

  template <bool kStream>
  HWY_INLINE void save(T* to) const {
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) store<kStream>(x_[i], D(), to + i * kLanes<D>);
  }

  // Finds the operation in [kFirst, kEnd) by bisection. A switch would become one indirect jump
  // with many targets, which on Zen 3 takes longer than the arithmetic that it selects.
  template <int kFirst, int kEnd>
  HWY_INLINE void dispatch(const Link& link) {
    if constexpr (kEnd - kFirst == 1) {
      apply<static_cast<Op>(kFirst)>(link);
    } else {
      constexpr int kRare = static_cast<int>(Op::divide);
      constexpr int kSplit = kFirst < kRare && kRare < kEnd ? kRare : (kFirst + kEnd) / 2;
      if (static_cast<int>(link.op) < kSplit) {
        dispatch<kFirst, kSplit>(link);
      } else {
        dispatch<kSplit, kEnd>(link);
      }
    }
  }

  template <Op kOp>
  HWY_INLINE void apply(const Link& link) {
    constexpr bool kUniform = kOp == Op::add_uniform || kOp == Op::multiply_uniform;
    const T* const y = kUniform ? start(link.operand) : at(link.operand);
    const T* const lhs = at(link.lhs);
    const T* const rhs = is_scaled(kOp) ? start(link.rhs) : at(link.rhs);
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      const std::int64_t lane = i * kLanes<D>;
      x_[i] = result<kOp>(x_[i], kUniform ? y : y + lane, lhs + lane,
                          is_scaled(kOp) ? rhs : rhs + lane);
    }
  }

  template <Op kOp>
  static HWY_INLINE hn::Vec<D> result(hn::Vec<D> x, const T* operand, const T* lhs, const T* rhs) {
    if constexpr (kOp == Op::sqrt) {
      return hn::Sqrt(x);
    } else if constexpr (kOp == Op::negative) {
      return math::negative(x);
    } else if constexpr (kOp == Op::abs) {
      return math::abs(x);
    } else if constexpr (kOp == Op::add_uniform || kOp == Op::multiply_uniform) {
      const auto y = hn::Set(D(), *operand);
      return kOp == Op::add_uniform ? hn::Add(x, y) : hn::Mul(x, y);
    } else if constexpr (kOp >= Op::add_product && kOp <= Op::subtract_scaled) {
      const auto y =
          hn::Mul(hn::LoadU(D(), lhs), is_scaled(kOp) ? hn::Set(D(), *rhs) : hn::LoadU(D(), rhs));
      return kOp < Op::subtract_product ? hn::Add(x, y) : hn::Sub(x, y);
    } else {
      const auto y = hn::LoadU(D(), operand);
      if constexpr (kOp == Op::add) return hn::Add(x, y);
      if constexpr (kOp == Op::multiply) return hn::Mul(x, y);
      if constexpr (kOp == Op::subtract) return hn::Sub(x, y);
      if constexpr (kOp == Op::subtract_from) return hn::Sub(y, x);
      if constexpr (kOp == Op::divide) return hn::Div(x, y);
      if constexpr (kOp == Op::divide_into) return hn::Div(y, x);
      if constexpr (kOp == Op::minimum) return math::minimum(x, y);
      if constexpr (kOp == Op::maximum) return math::maximum(x, y);
      if constexpr (kOp >= Op::keep_if_less) {
        const auto holds = condition<kOp>(hn::LoadU(D(), lhs), hn::LoadU(D(), rhs));
        return kOp < Op::replace_if_less ? hn::IfThenElse(holds, x, y)
                                         : hn::IfThenElse(holds, y, x);
      }
    }
  }

  template <Op kOp>
  static HWY_INLINE hn::Mask<D> condition(hn::Vec<D> lhs, hn::Vec<D> rhs) {
    if constexpr (kOp == Op::keep_if_less || kOp == Op::replace_if_less) {
      return hn::Lt(lhs, rhs);
    } else if constexpr (kOp == Op::keep_if_equal || kOp == Op::replace_if_equal) {
      return hn::Eq(lhs, rhs);
    } else {
      return hn::Le(lhs, rhs);
    }
  }

  std::byte* const* slots_;
  std::int64_t begin_ = 0;
  hn::Vec<D> x_[kVectors];
};

// Runs whole rounds from element `begin` on, and returns where they end.
template <class T, int kVectors>
HWY_INLINE std::int64_t run_rounds(const Chain& chain, std::byte* const* slots, std::int64_t begin,
                                   std::int64_t size, bool stream) {
  const std::span<const Link> links = chain.links;
  const std::span<const Slot> prefetched = chain.prefetched;
  Round<T, kVectors> round(slots);
  for (; begin + round.kSize <= size; begin += round.kSize) {
    round.run(links, prefetched, begin, stream);
  }
  return begin;
}

template <class T>
void run_chain(const Chain& chain, std::byte* const* slots, std::int64_t size, bool stream) {
  // The accumulator takes half of the vector registers.
  constexpr int kVectors = HWY_TARGET == HWY_AVX2 || LANEWISE_PORTABLE ? 8 : 16;
  constexpr int kVectorsInBlock = kFuseBlock / kLanes<hn::ScalableTag<T>>;
  [[maybe_unused]] const std::int64_t done = run_rounds<T, kVectors>(chain, slots, 0, size, stream);
  if constexpr (kVectors > kVectorsInBlock) {
    run_rounds<T, kVectorsInBlock>(chain, slots, done, size, stream);
  }
}

}  // namespace

ChainKernel choose_chain_kernel(DType dtype) {
  return dtype == DType::float32 ? run_chain<float> : run_chain<double>;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

ChainKernel chain_kernel(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, choose_chain_kernel)(dtype);
}

}  // namespace lanewise::detail
#endif

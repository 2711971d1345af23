#include "tensor_ops/adam/kernels.h"

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/adam/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class Param, class Grad>
struct Adam {
  using State = Wide<Param>;
  using D = hn::ScalableTag<State>;
  using V = hn::Vec<D>;
  static constexpr std::int64_t kLine = kCacheLine / sizeof(State);
  // One element's operations form a chain so long that a core could overlap only two or three
  // vectors. So a parameter is finished this many elements after its moments.
  static constexpr std::int64_t kLag = 4 * kLine;
  // Four to six tensors are read together, so each needs a quarter of the usual prefetch distance.
  static constexpr std::int64_t kLead = 1024;

  // A step updates these tensors. The last two are null in variants that lack them.
  struct Updated {
    Param* param;
    State* mean;
    State* square;
    State* peak;
    State* master;
  };

  static HWY_INLINE Updated updated(std::byte* const* data, const AdamVariant& variant) {
    const auto state = [&](int i) { return reinterpret_cast<State*>(data[i]); };
    return {reinterpret_cast<Param*>(data[0]), state(1), state(2),
            variant.amsgrad ? state(3) : nullptr,
            variant.master ? state(variant.outputs() - 1) : nullptr};
  }

  static HWY_INLINE V splat(double value) { return hn::Set(D(), static_cast<State>(value)); }

  // Returns the value that the step starts from. The parameter wins over its master copy if the
  // program has changed it since the last step.
  static HWY_INLINE V weight(const Updated& in, bool mastered, std::int64_t i) {
    const V p = load_wide(D(), in.param + i);
    if (!mastered) return p;
    const V master = hn::LoadU(D(), in.master + i);
    return hn::IfThenElse(hn::Eq(round_to<Param>(D(), master), p), master, p);
  }

  // Updates `size` elements, which fill whole cache lines of the state. The arguments are copies,
  // so that the compiler knows that no store changes them. With kUsual there is no AMSGrad and no
  // coupled decay, and every 16-bit parameter has a master copy.
  template <bool kUsual>
  static HWY_NOINLINE void whole_lines(const Updated out, const Updated in, const Grad* grad,
                                       std::int64_t size, const AdamCoefficients& c) {
    const V grad_factor = splat(c.grad_factor);
    const V coupled_decay = splat(c.coupled_decay);
    const V beta1 = splat(c.beta1);
    const V rest1 = splat(1 - c.beta1);
    const V beta2 = splat(c.beta2);
    const V rest2 = splat(1 - c.beta2);
    const V shrink = splat(c.shrink);
    const V step_size = splat(c.step_size);
    const V root_correction = splat(c.root_correction);
    const V eps = splat(c.eps);
    const bool coupled = !kUsual && c.coupled_decay != 0;
    const bool amsgrad = !kUsual && in.peak != nullptr;
    const bool mastered = kIsHalf<Param> && (kUsual || in.master != nullptr);
    alignas(kCacheLine) std::array<State, 2 * kLag> ring;
    const auto quotients = [&](std::int64_t line) { return &ring[line & (2 * kLag - 1)]; };

    for (std::int64_t next = 0; next < size + kLag; next += kLine) {
      if (const std::int64_t line = next; line < size) {
        prefetch(grad + line, kLead);
        prefetch(in.mean + line, kLead);
        prefetch(in.square + line, kLead);
        if (amsgrad) prefetch(in.peak + line, kLead);
#pragma GCC unroll 2
        for (std::int64_t lane = 0; lane < kLine; lane += kLanes<D>) {
          const std::int64_t i = line + lane;
          V g = hn::Mul(load_wide(D(), grad + i), grad_factor);
          if (coupled) g = hn::Add(g, hn::Mul(weight(in, mastered, i), coupled_decay));
          const V m = hn::Add(hn::Mul(hn::LoadU(D(), in.mean + i), beta1), hn::Mul(g, rest1));
          const V v =
              hn::Add(hn::Mul(hn::LoadU(D(), in.square + i), beta2), hn::Mul(hn::Mul(g, rest2), g));
          const V peak = amsgrad ? hn::Max(v, hn::LoadU(D(), in.peak + i)) : v;
          const V denominator = hn::Add(hn::Mul(hn::Sqrt(peak), root_correction), eps);
          hn::StoreU(m, D(), out.mean + i);
          hn::StoreU(v, D(), out.square + i);
          if (amsgrad) hn::StoreU(peak, D(), out.peak + i);
          hn::StoreU(hn::Div(hn::Mul(m, step_size), denominator), D(), quotients(line) + lane);
        }
      }
      if (const std::int64_t line = next - kLag; line >= 0) {
        prefetch(in.param + line, kLead);
        if (mastered) prefetch(in.master + line, kLead);
#pragma GCC unroll 2
        for (std::int64_t lane = 0; lane < kLine; lane += kLanes<D>) {
          const std::int64_t i = line + lane;
          const V quotient = hn::LoadU(D(), quotients(line) + lane);
          const V p = hn::Sub(hn::Mul(weight(in, mastered, i), shrink), quotient);
          if (mastered) hn::StoreU(p, D(), out.master + i);
          store_narrow(p, D(), out.param + i);
        }
      }
    }
  }

  static void run(const Tile& tile, const AdamVariant& variant, const AdamCoefficients& c) {
    const int outputs = variant.outputs();
    const auto* grad = reinterpret_cast<const Grad*>(tile.data[2 * outputs]);
    const std::int64_t rest = tile.size % kLine;
    const std::int64_t whole = tile.size - rest;
    const bool usual = !variant.amsgrad && c.coupled_decay == 0 && variant.master == kIsHalf<Param>;
    const auto update = usual ? whole_lines<true> : whole_lines<false>;
    update(updated(tile.data, variant), updated(tile.data + outputs, variant), grad, whole, c);
    if (rest == 0) return;

    // The last elements are padded to a line, and updated in place there.
    const auto width = [](int i) { return i == 0 ? sizeof(Param) : sizeof(State); };
    std::array<std::array<State, kLine>, 5> buffers{};
    std::array<std::byte*, 5> tail{};
    for (int i = 0; i < outputs; ++i) {
      tail[i] = reinterpret_cast<std::byte*>(buffers[i].data());
      std::memcpy(tail[i], tile.data[outputs + i] + whole * width(i), rest * width(i));
    }
    std::array<Grad, kLine> grad_tail{};
    std::memcpy(grad_tail.data(), grad + whole, rest * sizeof(Grad));
    const Updated padded = updated(tail.data(), variant);
    update(padded, padded, grad_tail.data(), kLine, c);
    for (int i = 0; i < outputs; ++i) {
      std::memcpy(tile.data[i] + whole * width(i), tail[i], rest * width(i));
    }
  }
};

template <class Param>
AdamKernel adam_for_grad(DType grad) {
  return grad == DType::float16    ? Adam<Param, Float16>::run
         : grad == DType::bfloat16 ? Adam<Param, BFloat16>::run
                                   : Adam<Param, float>::run;
}

// In float64 the square of a narrower float is exact, and it can neither overflow nor underflow.
template <class T>
struct Squares {
  using D = hn::ScalableTag<double>;
  static constexpr std::int64_t kSums = 16;
  static constexpr std::int64_t kVectors = kSums / kLanes<D>;

  static HWY_INLINE hn::Vec<D> load(const T* from) {
    if constexpr (std::is_same_v<T, double>) {
      return hn::LoadU(D(), from);
    } else {
      return hn::PromoteTo(D(), load_wide(hn::Rebind<float, D>(), from));
    }
  }

  static HWY_INLINE void add(const T* from, hn::Vec<D>* sums) {
#pragma GCC unroll 16
    for (std::int64_t k = 0; k < kVectors; ++k) {
      const auto value = load(from + k * kLanes<D>);
      sums[k] = hn::Add(sums[k], hn::Mul(value, value));
    }
  }

  static double run(const std::byte* data, std::int64_t size) {
    const auto* values = reinterpret_cast<const T*>(data);
    hn::Vec<D> sums[kVectors];
    for (auto& sum : sums) sum = hn::Zero(D());
    std::int64_t i = 0;
    for (; i + kSums <= size; i += kSums) {
      prefetch_ahead<kSums>(values + i);
      add(values + i, sums);
    }
    if (i < size) {
      std::array<T, kSums> tail{};
      std::memcpy(tail.data(), values + i, (size - i) * sizeof(T));
      add(tail.data(), sums);
    }
    std::array<double, kSums> lanes;
    for (std::int64_t k = 0; k < kVectors; ++k) hn::StoreU(sums[k], D(), &lanes[k * kLanes<D>]);
    double total = 0;
    for (const double lane : lanes) total += lane;
    return total;
  }
};

}  // namespace

AdamKernel choose_adam_kernel(const AdamVariant& variant) {
  switch (variant.param) {
    case DType::float16:
      return adam_for_grad<Float16>(variant.grad);
    case DType::bfloat16:
      return adam_for_grad<BFloat16>(variant.grad);
    case DType::float32:
      return adam_for_grad<float>(variant.grad);
    default:
      return Adam<double, double>::run;
  }
}

SquaresKernel choose_squares_kernel(DType dtype) {
  return dtype == DType::float16    ? Squares<Float16>::run
         : dtype == DType::bfloat16 ? Squares<BFloat16>::run
         : dtype == DType::float32  ? Squares<float>::run
                                    : Squares<double>::run;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

AdamKernel adam_kernel(Isa isa, const AdamVariant& variant) {
  return LANEWISE_DISPATCH(isa, choose_adam_kernel)(variant);
}

SquaresKernel squares_kernel(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, choose_squares_kernel)(dtype);
}

}  // namespace lanewise::detail
#endif

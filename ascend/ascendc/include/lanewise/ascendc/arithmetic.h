#pragma once

// These are the element-wise vector calls.

#include "lanewise/ascendc/masks.h"

namespace AscendC {

// clang-format off
enum class RoundMode : std::uint8_t {
  CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD
};
// clang-format on

struct CopyRepeatParams {
  std::uint16_t dstStride = 1;
  std::uint16_t srcStride = 1;
  std::uint16_t dstRepeatSize = 8;
  std::uint16_t srcRepeatSize = 8;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

// clang-format off
enum class Op : std::uint8_t {
  add, add_relu, sub, mul, div, max, min, bit_and, bit_or, bit_not, shift_left, shift_right, axpy,
  leaky_relu, abs, relu, exp, ln, sqrt, rsqrt, reciprocal, move,
  sin, cos, atan, tanh, sigmoid, sign, floor, ceil, round, trunc, erf, gelu, power, fmod,
};
// clang-format on

LANEWISE_ASCENDC_API void elementwise(const char* name, Op op, const Local& dst, Source src0,
                                      Source src1, const Shape& shape, Site site);
LANEWISE_ASCENDC_API void cast(const Local& dst, Source src, AscendC::RoundMode mode,
                               const Shape& shape, Site site);
LANEWISE_ASCENDC_API std::uint64_t cast_scalar(Type to, Type from, std::uint64_t bits,
                                               AscendC::RoundMode mode, Site site);
LANEWISE_ASCENDC_API void swiglu(const Local& dst, const Local& src0, const Local& src1, float beta,
                                 std::int64_t count, Site site);
LANEWISE_ASCENDC_API void progression(const char* name, const Local& dst, std::uint64_t first,
                                      std::uint64_t step, const Shape& shape, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

// Each family has a form with a count, and one with a mask, repeats and strides.

#define LANEWISE_BINARY(Name, op)                                                                \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,   \
            std::int64_t count, LANEWISE_SITE) {                                                 \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src0, src1, detail::counted(count), \
                        site);                                                                   \
  }                                                                                              \
  template <class T, bool isSetMask = true>                                                      \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,   \
            detail::Mask mask, std::int64_t repeats, const BinaryRepeatParams& params,           \
            LANEWISE_SITE) {                                                                     \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src0, src1,                         \
                        detail::masked(isSetMask, mask, repeats, params), site);                 \
  }

#define LANEWISE_WITH_SCALAR(Name, op)                                                     \
  template <class T, bool isSetMask = true>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Scalar<T> value, \
            std::int64_t count, LANEWISE_SITE) {                                           \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src, detail::scalar(value),   \
                        detail::counted(count), site);                                     \
  }                                                                                        \
  template <class T, bool isSetMask = true>                                                \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Scalar<T> value, \
            detail::Mask mask, std::int64_t repeats, const UnaryRepeatParams& params,      \
            LANEWISE_SITE) {                                                               \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src, detail::scalar(value),   \
                        detail::masked(isSetMask, mask, repeats, params), site);           \
  }

#define LANEWISE_UNARY(Name, op)                                                              \
  template <class T>                                                                          \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t count,         \
            LANEWISE_SITE) {                                                                  \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src, {}, detail::counted(count), \
                        site);                                                                \
  }                                                                                           \
  template <class T, bool isSetMask = true>                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Mask mask,          \
            std::int64_t repeats, const UnaryRepeatParams& params, LANEWISE_SITE) {           \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src, {},                         \
                        detail::masked(isSetMask, mask, repeats, params), site);              \
  }

// The math library's functions take an optional scratch tensor, and an optional count.
#define LANEWISE_MATH(Name, op)                                                               \
  template <class T, bool isReuseSource = false>                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t count,         \
            LANEWISE_SITE) {                                                                  \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src, {}, detail::counted(count), \
                        site);                                                                \
  }                                                                                           \
  template <class T, bool isReuseSource = false>                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, LANEWISE_SITE) {            \
    Name(dst, src, src.GetSize(), site);                                                      \
  }                                                                                           \
  template <class T, bool isReuseSource = false>                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                             \
            const LocalTensor<std::uint8_t>&, std::int64_t count, LANEWISE_SITE) {            \
    Name(dst, src, count, site);                                                              \
  }                                                                                           \
  template <class T, bool isReuseSource = false>                                              \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src,                             \
            const LocalTensor<std::uint8_t>&, LANEWISE_SITE) {                                \
    Name(dst, src, site);                                                                     \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LANEWISE_BINARY_MATH(Name, op, Second, second)                                             \
  template <class T, bool isReuseSource = false>                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, Second src1,                    \
            std::int64_t count, LANEWISE_SITE) {                                                   \
    detail::elementwise(#Name, detail::Op::op, dst.erased(), src0, second, detail::counted(count), \
                        site);                                                                     \
  }                                                                                                \
  template <class T, bool isReuseSource = false>                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, Second src1, LANEWISE_SITE) {   \
    Name(dst, src0, src1, src0.GetSize(), site);                                                   \
  }                                                                                                \
  template <class T, bool isReuseSource = false>                                                   \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src0, Second src1,                    \
            const LocalTensor<std::uint8_t>&, std::int64_t count, LANEWISE_SITE) {                 \
    Name(dst, src0, src1, count, site);                                                            \
  }
// NOLINTEND(bugprone-macro-parentheses)

LANEWISE_BINARY(Add, add)
LANEWISE_BINARY(AddRelu, add_relu)
LANEWISE_BINARY(Sub, sub)
LANEWISE_BINARY(Mul, mul)
LANEWISE_BINARY(Div, div)
LANEWISE_BINARY(Max, max)
LANEWISE_BINARY(Min, min)
LANEWISE_BINARY(And, bit_and)
LANEWISE_BINARY(Or, bit_or)
LANEWISE_BINARY(MulAddDst, axpy)

LANEWISE_WITH_SCALAR(Adds, add)
LANEWISE_WITH_SCALAR(Muls, mul)
LANEWISE_WITH_SCALAR(Maxs, max)
LANEWISE_WITH_SCALAR(Mins, min)
LANEWISE_WITH_SCALAR(ClampMin, max)
LANEWISE_WITH_SCALAR(ClampMax, min)
LANEWISE_WITH_SCALAR(ShiftLeft, shift_left)
LANEWISE_WITH_SCALAR(ShiftRight, shift_right)
LANEWISE_WITH_SCALAR(LeakyRelu, leaky_relu)

LANEWISE_UNARY(Abs, abs)
LANEWISE_UNARY(Not, bit_not)
LANEWISE_UNARY(Relu, relu)
LANEWISE_UNARY(Exp, exp)
LANEWISE_UNARY(Ln, ln)
LANEWISE_UNARY(Sqrt, sqrt)
LANEWISE_UNARY(Rsqrt, rsqrt)
LANEWISE_UNARY(Reciprocal, reciprocal)

LANEWISE_MATH(Sin, sin)
LANEWISE_MATH(Cos, cos)
LANEWISE_MATH(Atan, atan)
LANEWISE_MATH(Tanh, tanh)
LANEWISE_MATH(Sigmoid, sigmoid)
LANEWISE_MATH(Sign, sign)
LANEWISE_MATH(Floor, floor)
LANEWISE_MATH(Ceil, ceil)
LANEWISE_MATH(Round, round)
LANEWISE_MATH(Trunc, trunc)
LANEWISE_MATH(Log, ln)
LANEWISE_MATH(Erf, erf)
LANEWISE_MATH(Gelu, gelu)

LANEWISE_BINARY_MATH(Power, power, const LocalTensor<T>&, src1)
LANEWISE_BINARY_MATH(Power, power, detail::Scalar<T>, detail::scalar(src1))
LANEWISE_BINARY_MATH(Fmod, fmod, const LocalTensor<T>&, src1)

#undef LANEWISE_BINARY
#undef LANEWISE_WITH_SCALAR
#undef LANEWISE_UNARY
#undef LANEWISE_MATH
#undef LANEWISE_BINARY_MATH

/// Computes src0 * src1 * sigmoid(beta * src1).
template <class T, bool isReuseSource = false>
void SwiGLU(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            float beta, std::int64_t count = -1, LANEWISE_SITE) {
  detail::swiglu(dst.erased(), src0.erased(), src1.erased(), beta,
                 count == -1 ? src0.GetSize() : count, site);
}

template <class T, bool isReuseSource = false>
void SwiGLU(const LocalTensor<T>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
            float beta, const LocalTensor<std::uint8_t>& /*scratch*/, std::int64_t count = -1,
            LANEWISE_SITE) {
  SwiGLU(dst, src0, src1, beta, count, site);
}

template <class Src, class Dst, RoundMode mode>
Dst ScalarCast(Src value, LANEWISE_SITE) {
  return detail::from_bits<Dst>(detail::cast_scalar(detail::type_of<Dst>(), detail::type_of<Src>(),
                                                    detail::to_bits(value), mode, site));
}

/// Computes dst += src * value. The source may be half where dst is float.
template <class T, class U>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, detail::Scalar<U> value,
          std::int64_t count, LANEWISE_SITE) {
  detail::elementwise("Axpy", detail::Op::axpy, dst.erased(), src, detail::scalar(value),
                      detail::counted(count), site);
}

template <class T, class U, bool isSetMask = true>
void Axpy(const LocalTensor<T>& dst, const LocalTensor<U>& src, detail::Scalar<U> value,
          detail::Mask mask, std::int64_t repeats, const UnaryRepeatParams& params, LANEWISE_SITE) {
  detail::elementwise("Axpy", detail::Op::axpy, dst.erased(), src, detail::scalar(value),
                      detail::masked(isSetMask, mask, repeats, params), site);
}

template <class T>
void Duplicate(const LocalTensor<T>& dst, detail::Scalar<T> value, std::int64_t count,
               LANEWISE_SITE) {
  detail::elementwise("Duplicate", detail::Op::move, dst.erased(), detail::scalar(value), {},
                      detail::counted(count), site);
}

template <class T, bool isSetMask = true>
void Duplicate(const LocalTensor<T>& dst, detail::Scalar<T> value, detail::Mask mask,
               std::int64_t repeats, std::uint16_t blockStride, std::uint8_t repeatStride,
               LANEWISE_SITE) {
  detail::elementwise(
      "Duplicate", detail::Op::move, dst.erased(), detail::scalar(value), {},
      detail::masked(isSetMask, mask, repeats, detail::Strides{blockStride, repeatStride}), site);
}

template <class T, bool isSetMask = true>
void Copy(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Mask mask,
          std::int64_t repeats, const CopyRepeatParams& params, LANEWISE_SITE) {
  detail::elementwise(
      "Copy", detail::Op::move, dst.erased(), src, {},
      detail::masked(isSetMask, mask, repeats, {params.dstStride, params.dstRepeatSize},
                     {params.srcStride, params.srcRepeatSize}),
      site);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, detail::Scalar<T> first, std::int64_t count,
                    LANEWISE_SITE) {
  detail::progression("CreateVecIndex", dst.erased(), detail::to_bits(first), detail::to_bits(T(1)),
                      detail::counted(count), site);
}

template <class T>
void CreateVecIndex(const LocalTensor<T>& dst, detail::Scalar<T> first, detail::Mask mask,
                    std::int64_t repeats, std::uint16_t blockStride, std::uint8_t repeatStride,
                    LANEWISE_SITE) {
  detail::progression(
      "CreateVecIndex", dst.erased(), detail::to_bits(first), detail::to_bits(T(1)),
      detail::masked(true, mask, repeats, detail::Strides{blockStride, repeatStride}), site);
}

template <class T>
void ArithProgression(const LocalTensor<T>& dst, detail::Scalar<T> first, detail::Scalar<T> step,
                      std::int64_t count, LANEWISE_SITE) {
  detail::progression("ArithProgression", dst.erased(), detail::to_bits(first),
                      detail::to_bits(step), detail::counted(count), site);
}

template <class Dst, class Src>
void Cast(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src, RoundMode mode,
          std::int64_t count, LANEWISE_SITE) {
  detail::cast(dst.erased(), src, mode, detail::counted(count), site);
}

template <class Dst, class Src, bool isSetMask = true>
void Cast(const LocalTensor<Dst>& dst, const LocalTensor<Src>& src, RoundMode mode,
          detail::Mask mask, std::int64_t repeats, const UnaryRepeatParams& params, LANEWISE_SITE) {
  detail::cast(dst.erased(), src, mode, detail::masked(isSetMask, mask, repeats, params), site);
}

}  // namespace AscendC

#pragma once

// These operators work on whole tensors, as in `dst = a + b`.

#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/selection.h"

namespace lanewise::ascendc::detail {

// An overloaded operator cannot have a default argument, so the source line is recorded when its
// right operand is converted to this type.
template <class T>
struct RightOperand {
  RightOperand(const AscendC::LocalTensor<T>& from, LANEWISE_SITE) : tensor(from), where(site) {}

  AscendC::LocalTensor<T> tensor;
  Site where;
};

template <class T>
struct Arithmetic {
  void assign_to(const AscendC::LocalTensor<T>& dst) const {
    elementwise(name, op, dst.erased(), left, right.tensor, counted(dst.GetSize()), right.where);
  }

  const char* name;
  Op op;
  AscendC::LocalTensor<T> left;
  RightOperand<T> right;
};

template <class T>
struct Comparison {
  template <class U>
  void assign_to(const AscendC::LocalTensor<U>& dst) const {
    compare(dst.erased(), left, right.tensor, mode, counted(left.GetSize()), right.where);
  }

  AscendC::CMPMODE mode;
  AscendC::LocalTensor<T> left;
  RightOperand<T> right;
};

}  // namespace lanewise::ascendc::detail

namespace AscendC {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define LANEWISE_OPERATOR(symbol, Result, ...)                                              \
  template <class T>                                                                        \
  detail::Result<T> operator symbol(const LocalTensor<T>& left,                             \
                                    const detail::Scalar<detail::RightOperand<T>>& right) { \
    return {__VA_ARGS__, left, right};                                                      \
  }
// NOLINTEND(bugprone-macro-parentheses)

LANEWISE_OPERATOR(+, Arithmetic, "Add", detail::Op::add)
LANEWISE_OPERATOR(-, Arithmetic, "Sub", detail::Op::sub)
LANEWISE_OPERATOR(*, Arithmetic, "Mul", detail::Op::mul)
LANEWISE_OPERATOR(/, Arithmetic, "Div", detail::Op::div)
LANEWISE_OPERATOR(&, Arithmetic, "And", detail::Op::bit_and)
LANEWISE_OPERATOR(|, Arithmetic, "Or", detail::Op::bit_or)
LANEWISE_OPERATOR(<, Comparison, CMPMODE::LT)
LANEWISE_OPERATOR(>, Comparison, CMPMODE::GT)
LANEWISE_OPERATOR(<=, Comparison, CMPMODE::LE)
LANEWISE_OPERATOR(>=, Comparison, CMPMODE::GE)
LANEWISE_OPERATOR(==, Comparison, CMPMODE::EQ)
LANEWISE_OPERATOR(!=, Comparison, CMPMODE::NE)
#undef LANEWISE_OPERATOR

}  // namespace AscendC

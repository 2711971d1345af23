#pragma once

// The planner reduces six operations on thirteen dtypes to a few tests on bit patterns.

#include <cstdint>

#include "lanewise/compare.h"

namespace lanewise::detail {

struct Comparison {
  enum class Test : std::uint8_t {
    equal_bits,
    less_int,     // Each operand is xored with `flip`, and they are compared as signed integers.
    equal_truth,  // A bool is true if its byte is not 0.
    less_truth,
    equal_float,
    less_float,
    less_equal_float,
    // A scalar is tested as `key - first <= span`, in unsigned arithmetic of the element's width.
    // The key is the element, xored with `flip` if its top bit is set, which puts floats in order.
    in_range,
    // On a CPU, float32 and float64 are compared as floats with the number whose bits are `first`.
    // Narrow integers use the first of these too.
    equal_to,
    at_most,
    at_least,
  };

  Test test;
  int width;
  bool swap_operands = false;
  bool invert = false;
  std::uint64_t flip = 0;
  std::uint64_t infinity = 0;  // These are the bits of +inf, which tell float16 from bfloat16.
  std::uint64_t first = 0;
  std::uint64_t span = 0;
};

Comparison plan_comparison(DType dtype, CompareOp op);
Comparison plan_comparison(DType dtype, CompareOp op, Scalar rhs, DeviceType device);

}  // namespace lanewise::detail

#pragma once

// This header declares arithmetic and conversions for the element types, and the sets of types that
// calls accept.

#include <initializer_list>

#include "lanewise/ascendc/arithmetic.h"
#include "log.h"

namespace lanewise::ascendc::detail {

using AscendC::RoundMode;

class TypeSet {
 public:
  constexpr TypeSet(std::initializer_list<Type> types) {
    for (const Type type : types) bits_ |= 1U << static_cast<int>(type);
  }
  constexpr bool has(Type type) const { return (bits_ >> static_cast<int>(type) & 1U) != 0; }

 private:
  unsigned bits_ = 0;
};

constexpr TypeSet kFloats{Type::float16, Type::float32};
constexpr TypeSet kArithmetic{Type::int16, Type::int32, Type::float16, Type::float32};
constexpr TypeSet k16Or32Bits{Type::int16,   Type::uint16,   Type::int32,  Type::uint32,
                              Type::float16, Type::bfloat16, Type::float32};

const char* name_of(Type type);
// Fails unless the chip has the current call for this type.
void check_type(Log& log, Type type, TypeSet allowed);

// These convert between a double and the bits of a type. Encoding is for floating-point types, and
// rounds to nearest even.
std::uint64_t encode(Type type, double value);
double decode(Type type, std::uint64_t bits);

bool is_float(Type type);
std::int64_t to_integer(Type type, std::uint64_t bits);

// Converts a value as Cast does: it rounds in `mode`, and saturates. NaN becomes the integer 0.
std::uint64_t convert_bits(Type to, Type from, std::uint64_t bits, RoundMode mode);

// Computes one lane, and rounds the result once to `type`. Integers wrap. A unary operation ignores
// `b`.
std::uint64_t compute(Op op, Type type, std::uint64_t a, std::uint64_t b);

}  // namespace lanewise::ascendc::detail

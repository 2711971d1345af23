#include "core/element_bits.h"

#include <bit>
#include <cmath>

#include "core/check.h"
#include "core/float_environment.h"
#include "core/half.h"

namespace lanewise::detail {

std::uint64_t float_bits(DType dtype, double value) {
  switch (dtype) {
    case DType::float16:
      return to_float16(value).bits;
    case DType::bfloat16:
      return to_bfloat16(value).bits;
    case DType::float32:
      return narrow_bits<8, 23>(value);
    default:
      return std::bit_cast<std::uint64_t>(value);
  }
}

double float_value(DType dtype, std::uint64_t bits) {
  switch (dtype) {
    case DType::float16:
      return widen(Float16{static_cast<std::uint16_t>(bits)});
    case DType::bfloat16:
      return widen(BFloat16{static_cast<std::uint16_t>(bits)});
    case DType::float32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    default:
      return std::bit_cast<double>(bits);
  }
}

std::uint64_t element_bits(const char* op, Name name, Scalar value, DType dtype) {
  __extension__ using Integer = __int128;
  const DefaultFloatEnvironment environment;
  const double real = value.to_double();
  if (is_float(dtype)) return float_bits(dtype, real);
  if (std::abs(real) <= 0x1p64 && real == std::trunc(real)) {
    const Integer exact = std::visit([](auto v) { return static_cast<Integer>(v); }, value.value());
    const Integer count = Integer{1} << (dtype == DType::boolean ? 1 : 8 * size_of(dtype));
    const Integer lowest = is_signed_int(dtype) ? -count / 2 : 0;
    if (exact >= lowest && exact < lowest + count) {
      return static_cast<std::uint64_t>(exact & (count - 1));
    }
  }
  std::string text;
  std::visit([&](auto v) { append(text, v); }, value.value());
  fail_value(op, name, " is ", text, ", which ", dtype, " cannot hold");
}

}  // namespace lanewise::detail

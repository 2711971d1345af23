#include "types.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace lanewise::ascendc::detail {
namespace {

struct Format {
  const char* name;
  int bits;
  bool is_signed;
  // The rest applies only to floats.
  int precision = 0;
  int min_exponent = 0;
  double largest = 0;
};

const Format& format_of(Type type) {
  static constexpr Format kFormats[] = {
      {"int8_t", 8, true},
      {"uint8_t", 8, false},
      {"int16_t", 16, true},
      {"uint16_t", 16, false},
      {"int32_t", 32, true},
      {"uint32_t", 32, false},
      {"int64_t", 64, true},
      {"uint64_t", 64, false},
      {"half", 16, true, 11, -14, 65504},
      {"bfloat16_t", 16, true, 8, -126, 0x1.FEp127},
      {"float", 32, true, 24, -126, std::numeric_limits<float>::max()},
      {"int4b_t", 4, true},
      {"this type", 64, false},
  };
  return kFormats[static_cast<int>(type)];
}

double round_to_whole(double value, RoundMode mode) {
  switch (mode) {
    case RoundMode::CAST_FLOOR:
      return std::floor(value);
    case RoundMode::CAST_CEIL:
      return std::ceil(value);
    case RoundMode::CAST_ROUND:
      return std::round(value);
    case RoundMode::CAST_TRUNC:
      return std::trunc(value);
    case RoundMode::CAST_ODD:
      if (value == std::trunc(value)) return value;
      return 2 * std::floor(value / 2) + 1;
    default:
      return value - std::remainder(value, 1.0);  // Ties go to even in any rounding mode.
  }
}

// Rounds to the format's precision, but not to its range.
double round_to_precision(double value, const Format& format, RoundMode mode) {
  if (value == 0 || !std::isfinite(value)) return value;
  const int step = std::max(std::ilogb(value), format.min_exponent) - format.precision + 1;
  return std::copysign(std::ldexp(round_to_whole(std::ldexp(value, -step), mode), step), value);
}

// Keeps the top 53 bits, and sets the last of them if any lower bit was set. Rounding the result to
// a narrower format then equals rounding the integer itself.
double to_double_for_rounding(std::int64_t value) {
  if (value > -(std::int64_t{1} << 53) && value < std::int64_t{1} << 53)
    return static_cast<double>(value);
  return static_cast<double>(value >> 11 | ((value & 2047) != 0 ? 1 : 0)) * 2048;
}

std::uint64_t compute_integer(Op op, const Format& format, std::int64_t a, std::int64_t b) {
  // No vector call has integers wider than 32 bits, and unsigned arithmetic wraps for the atomics.
  const auto x = static_cast<std::uint64_t>(a);
  const auto y = static_cast<std::uint64_t>(b);
  const std::uint64_t sign = format.is_signed ? std::uint64_t{1} << (format.bits - 1) : 0;
  switch (op) {
    case Op::add:
      return x + y;
    case Op::add_relu:
      return std::max<std::int64_t>(a + b, 0);
    case Op::sub:
      return x - y;
    case Op::mul:
      return x * y;
    case Op::max:
      return std::max(a, b);
    case Op::min:
      return std::min(a, b);
    case Op::relu:
      return std::max<std::int64_t>(a, 0);
    case Op::bit_and:
      return x & y;
    case Op::bit_or:
      return x | y;
    case Op::bit_not:
      return ~x;
    case Op::shift_left:
      return (x << y & ~sign) | (x & sign);
    case Op::shift_right:
      return a >> b;
    default:
      return x;
  }
}

// A double has over twice the precision of a float, so rounding its sum, product, quotient or
// root again gives the correctly rounded result.
double compute_float(Op op, double a, double b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::add_relu:
      return a + b < 0 ? 0 : a + b;
    case Op::sub:
      return a - b;
    case Op::mul:
      return a * b;
    case Op::div:
      return a / b;
    case Op::max:
      return a > b || std::isnan(a) ? a : b;
    case Op::min:
      return a < b || std::isnan(a) ? a : b;
    case Op::leaky_relu:
      return a < 0 ? a * b : a;
    case Op::abs:
      return std::fabs(a);
    case Op::relu:
      return a < 0 ? 0 : a;
    case Op::exp:
      return std::exp(a);
    case Op::ln:
      return std::log(a);
    case Op::sqrt:
      return std::sqrt(a);
    case Op::rsqrt:
      return 1 / std::sqrt(a);
    case Op::reciprocal:
      return 1 / a;
    case Op::sin:
      return std::sin(a);
    case Op::cos:
      return std::cos(a);
    case Op::atan:
      return std::atan(a);
    case Op::tanh:
      return std::tanh(a);
    case Op::sigmoid:
      return 1 / (1 + std::exp(-a));
    case Op::erf:
      return std::erf(a);
    case Op::gelu:
      return a / (1 + std::exp(-1.5957691216057308 * (a + 0.044715 * a * a * a)));
    case Op::power:
      return std::pow(a, b);
    case Op::fmod:
      return std::fmod(a, b);
    case Op::sign:
      return (a > 0 ? 1 : 0) - (a < 0 ? 1 : 0);
    case Op::floor:
      return std::floor(a);
    case Op::ceil:
      return std::ceil(a);
    case Op::trunc:
      return std::trunc(a);
    case Op::round:
      return std::nearbyint(a);
    default:
      return a;
  }
}

}  // namespace

const char* name_of(Type type) { return format_of(type).name; }

void check_type(Log& log, Type type, TypeSet allowed) {
  if (allowed.has(type)) return;
  std::string names;
  for (int i = 0; i < static_cast<int>(Type::other); ++i) {
    const auto other = static_cast<Type>(i);
    if (allowed.has(other)) names += join({names.empty() ? "" : ", ", name_of(other)});
  }
  log.fail(Check::unsupported, "the chip lacks this call for ", name_of(type), "; it takes ",
           names);
}

bool is_float(Type type) { return format_of(type).precision != 0; }

std::int64_t to_integer(Type type, std::uint64_t bits) {
  const int unused = 64 - format_of(type).bits;
  if (format_of(type).is_signed) return static_cast<std::int64_t>(bits << unused) >> unused;
  return static_cast<std::int64_t>(bits << unused >> unused);
}

double decode(Type type, std::uint64_t bits) {
  switch (type) {
    case Type::float16:
    case Type::bfloat16:
      return widen(type, static_cast<std::uint16_t>(bits));
    case Type::float32:
      return from_bits<float>(bits);
    default:
      return to_double_for_rounding(to_integer(type, bits));
  }
}

std::uint64_t encode(Type type, double value) {
  if (type == Type::float32) return to_bits(static_cast<float>(value));
  return narrow(type, value);
}

std::uint64_t convert_bits(Type to, Type from, std::uint64_t bits, RoundMode mode) {
  const Format& format = format_of(to);
  const double value = decode(from, bits);
  if (is_float(to)) {
    if (!std::isfinite(value)) return encode(to, value);
    if (to == from) return encode(to, std::copysign(round_to_whole(value, mode), value));
    return encode(
        to, std::clamp(round_to_precision(value, format, mode), -format.largest, format.largest));
  }
  const auto high = static_cast<std::int64_t>(~std::uint64_t{0} >>
                                              (64 - format.bits + (format.is_signed ? 1 : 0)));
  const std::int64_t low = format.is_signed ? -high - 1 : 0;
  if (std::isnan(value)) return 0;
  if (value >= static_cast<double>(high)) return high;
  if (value <= static_cast<double>(low)) return low;
  return static_cast<std::int64_t>(round_to_whole(value, mode));
}

std::uint64_t compute(Op op, Type type, std::uint64_t a, std::uint64_t b) {
  if (op == Op::move) return a;
  if (is_float(type)) return encode(type, compute_float(op, decode(type, a), decode(type, b)));
  return compute_integer(op, format_of(type), to_integer(type, a), to_integer(type, b));
}

}  // namespace lanewise::ascendc::detail

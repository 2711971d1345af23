#include "tensor_ops/compare/plan.h"

#include <cmath>

#include "core/check.h"
#include "core/element_bits.h"
#include "core/float_environment.h"
#include "tensor_ops/compare/internal.h"

namespace lanewise::detail {
namespace {

using Test = Comparison::Test;
__extension__ using Key = __int128;  // It holds every int64 and uint64, and one past each end.

// The range includes both ends, and is empty if first > last.
struct KeyRange {
  Key first;
  Key last;
};

std::uint64_t sign_bit(DType dtype) { return std::uint64_t{1} << (8 * size_of(dtype) - 1); }

// Returns the keys of all values but NaN. A negative float whose magnitude has the bits m has the
// key `-1 - m`.
KeyRange all_keys(DType dtype) {
  const Key top = sign_bit(dtype);
  if (is_signed_int(dtype)) return {-top, top - 1};
  if (dtype == DType::boolean) return {0, 1};
  if (!is_float(dtype)) return {0, 2 * top - 1};
  const Key infinity = float_bits(dtype, INFINITY);
  return {-1 - infinity, infinity};
}

// Finds by bisection the first integer in the range for which `condition` holds. It must also hold
// for all later ones.
template <class Condition>
Key first_where(KeyRange range, const Condition& condition) {
  while (range.first <= range.last) {
    const Key middle = range.first + (range.last - range.first) / 2;
    if (condition(static_cast<double>(middle))) {
      range.last = middle - 1;
    } else {
      range.first = middle + 1;
    }
  }
  return range.first;
}

// Returns the range from the first key that is not below `rhs` to the last that is not above it.
KeyRange equal_keys(DType dtype, Scalar rhs) {
  if (is_float(dtype)) {
    const std::uint64_t bits = float_bits(dtype, rhs.to_double());
    const Key magnitude = bits & (sign_bit(dtype) - 1);
    if (magnitude == 0) return {-1, 0};
    const Key key = (bits & sign_bit(dtype)) != 0 ? -1 - magnitude : magnitude;
    return {key, key};
  }
  if (const auto* value = std::get_if<double>(&rhs.value())) {
    // As in NumPy, an integer is compared with a float as float64, so several may equal it.
    return {first_where(all_keys(dtype), [&](double key) { return key >= *value; }),
            first_where(all_keys(dtype), [&](double key) { return key > *value; }) - 1};
  }
  const Key key = std::visit([](auto value) { return static_cast<Key>(value); }, rhs.value());
  return {key, key};
}

KeyRange passing_keys(DType dtype, CompareOp op, Scalar rhs) {
  if (std::isnan(rhs.to_double())) return {1, 0};
  const KeyRange all = all_keys(dtype);
  KeyRange range = equal_keys(dtype, rhs);
  if (op == CompareOp::lt) range = {all.first, range.first - 1};
  if (op == CompareOp::le) range = {all.first, range.last};
  if (op == CompareOp::gt) range = {range.last + 1, all.last};
  if (op == CompareOp::ge) range = {range.first, all.last};
  range = {std::max(range.first, all.first), std::min(range.last, all.last)};
  if (dtype == DType::boolean && range.first <= 1 && range.last == 1) range.last = 255;
  return range;
}

}  // namespace

Comparison plan_comparison(DType dtype, CompareOp op) {
  const bool equality = op == CompareOp::eq || op == CompareOp::ne;
  const bool or_equal = op == CompareOp::le || op == CompareOp::ge;
  Comparison plan{Test::equal_bits, size_of(dtype)};
  plan.swap_operands = op == CompareOp::gt || op == CompareOp::ge;
  plan.invert = op == CompareOp::ne;
  if (is_float(dtype)) {
    plan.test = equality ? Test::equal_float : or_equal ? Test::less_equal_float : Test::less_float;
    plan.infinity = float_bits(dtype, INFINITY);
  } else if (equality) {
    plan.test = dtype == DType::boolean ? Test::equal_truth : Test::equal_bits;
  } else {
    plan.test = dtype == DType::boolean ? Test::less_truth : Test::less_int;
    plan.flip = is_signed_int(dtype) ? 0 : sign_bit(dtype);
    plan.swap_operands = plan.swap_operands != or_equal;  // a <= b is !(b < a).
    plan.invert = or_equal;
  }
  return plan;
}

Comparison plan_comparison(DType dtype, CompareOp op, Scalar rhs, DeviceType device) {
  const DefaultFloatEnvironment environment;
  const KeyRange range = passing_keys(dtype, op, rhs);
  const bool empty = range.first > range.last;
  Comparison plan{Test::in_range, size_of(dtype)};
  if (device == DeviceType::cpu && is_float(dtype) && size_of(dtype) >= 4) {
    const bool below = op == CompareOp::lt || op == CompareOp::le;
    const bool above = op == CompareOp::gt || op == CompareOp::ge;
    const Key key = below ? range.last : range.first;
    plan.test = below ? Test::at_most : above ? Test::at_least : Test::equal_to;
    plan.invert = op == CompareOp::ne;
    plan.first = empty ? float_bits(dtype, NAN)
                       : static_cast<std::uint64_t>(key < 0 ? sign_bit(dtype) - 1 - key : key);
    return plan;
  }
  plan.invert = (op == CompareOp::ne) != empty;  // An empty range is the full one, inverted.
  plan.flip = is_float(dtype) ? sign_bit(dtype) - 1 : 0;
  plan.first = static_cast<std::uint64_t>(range.first);
  plan.span = empty ? ~std::uint64_t{0} : static_cast<std::uint64_t>(range.last - range.first);
  if (device == DeviceType::cpu && !is_float(dtype) && plan.width <= 2 && plan.span == 0) {
    plan.test = Test::equal_to;
  }
  return plan;
}

double equivalent_bound(DType dtype, CompareOp op, double rhs) {
  if (std::isnan(rhs)) return rhs;
  const DefaultFloatEnvironment environment;
  const std::uint64_t bits = float_bits(dtype, rhs);
  const double nearest = float_value(dtype, bits);
  if (nearest == rhs) return rhs;
  if (op == CompareOp::eq || op == CompareOp::ne) return NAN;
  // No element lies between the two neighbours of `rhs`, so x < rhs if x is below the upper one.
  const bool wants_upper = op == CompareOp::lt || op == CompareOp::ge;
  if ((nearest > rhs) == wants_upper) return nearest;
  return float_value(dtype, std::abs(nearest) < std::abs(rhs) ? bits + 1 : bits - 1);
}

}  // namespace lanewise::detail

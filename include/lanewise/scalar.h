#pragma once

#include <concepts>
#include <cstdint>
#include <variant>

#include "lanewise/export.h"

namespace lanewise {

/// Holds a number that is passed to an operator. Integers stay exact until the operator knows the
/// dtype.
class Scalar {
 public:
  using Value = std::variant<double, std::int64_t, std::uint64_t>;

  template <std::floating_point T>
  constexpr Scalar(T value) noexcept : value_(static_cast<double>(value)) {}
  template <std::signed_integral T>
  constexpr Scalar(T value) noexcept : value_(static_cast<std::int64_t>(value)) {}
  template <std::unsigned_integral T>
  constexpr Scalar(T value) noexcept : value_(static_cast<std::uint64_t>(value)) {}

  constexpr const Value& value() const noexcept { return value_; }
  constexpr double to_double() const {
    return std::visit([](auto value) { return static_cast<double>(value); }, value_);
  }

 private:
  Value value_;
};

}  // namespace lanewise

#pragma once

#include <type_traits>

#include "core/half.h"

namespace lanewise::detail {

// Converts a number of any real type to a float type, or to an integer type that holds it. It
// rounds once, where going through float32 would round twice.
template <class To, class From>
To nearest(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return nearest<To>(widen(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<double>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return to_bfloat16(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace lanewise::detail

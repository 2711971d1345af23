#pragma once

#include <complex>
#include <cstdint>
#include <type_traits>

#include "lanewise/export.h"

namespace lanewise {

enum class DType : std::uint8_t {
  boolean,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
  complex64,
  complex128,
};

/// Returns the size of one element in bytes.
constexpr int size_of(DType dtype) noexcept {
  using enum DType;
  switch (dtype) {
    case boolean:
    case int8:
    case uint8:
      return 1;
    case int16:
    case uint16:
    case float16:
    case bfloat16:
      return 2;
    case int32:
    case uint32:
    case float32:
      return 4;
    case complex128:
      return 16;
    default:
      return 8;
  }
}

/// Returns NumPy's name for the dtype, such as "float32".
LANEWISE_API const char* name_of(DType dtype) noexcept;

/// Returns the dtype of a C++ type. The 16-bit floats have no C++20 type, so name their dtype
/// instead.
template <class T>
constexpr DType dtype_of() noexcept {
  using U = std::remove_cv_t<T>;
  using enum DType;
  if constexpr (std::is_same_v<U, bool>) {
    return boolean;
  } else if constexpr (std::is_integral_v<U> && std::is_signed_v<U>) {
    return sizeof(U) == 1 ? int8 : sizeof(U) == 2 ? int16 : sizeof(U) == 4 ? int32 : int64;
  } else if constexpr (std::is_integral_v<U>) {
    return sizeof(U) == 1 ? uint8 : sizeof(U) == 2 ? uint16 : sizeof(U) == 4 ? uint32 : uint64;
  } else if constexpr (std::is_same_v<U, float>) {
    return float32;
  } else if constexpr (std::is_same_v<U, double>) {
    return float64;
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return complex64;
  } else {
    static_assert(std::is_same_v<U, std::complex<double>>, "this type has no lanewise::DType");
    return complex128;
  }
}

}  // namespace lanewise

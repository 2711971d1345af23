#pragma once

// These functions convert a number to one element of a real dtype. The element is in the low bytes
// of the result, which come first in memory.

#include <cstdint>

#include "core/fail.h"
#include "lanewise/scalar.h"

namespace lanewise::detail {

// Returns the nearest value of a floating dtype, with ties to even.
std::uint64_t float_bits(DType dtype, double value);

// Returns the value of an element of a floating dtype.
double float_value(DType dtype, std::uint64_t bits);

// Rounds to a floating dtype, and refuses a number that any other dtype cannot hold exactly.
std::uint64_t element_bits(const char* op, Name name, Scalar value, DType dtype);

}  // namespace lanewise::detail

#pragma once

// Argument checks that several operators share.

#include <cstdint>

#include "core/fail.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// This is more than any address space holds, yet sums of a few such sizes cannot overflow.
inline constexpr std::int64_t kMaxBytes = std::int64_t{1} << 59;

constexpr bool is_float(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }
constexpr bool is_signed_int(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// The size of a contiguous tensor. Refuses a negative length and a size above kMaxBytes.
std::int64_t checked_bytes(const char* op, DType dtype, const Dims& shape);

// NumPy's broadcast of two shapes.
Dims broadcast_shapes(const char* op, Name a_name, const Dims& a, Name b_name, const Dims& b);

// The shape of the bit mask of a tensor: the last axis shrinks by 8, rounding up.
Dims packed_shape(Dims shape);

// Refuses an output that is read-only, overlaps itself, or has another dtype or shape.
void check_output(const char* op, Name name, const TensorView& out, DType dtype, const Dims& shape);

void check_same_device(const char* op, Name a_name, const TensorView& a, Name b_name,
                       const TensorView& b);

// Refuses a GPU tensor, for an operator that has no GPU kernel.
void require_cpu(const char* op, Name name, const TensorView& tensor);

}  // namespace lanewise::detail

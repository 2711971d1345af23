#pragma once

// These argument checks are shared by several operators.

#include <cstdint>
#include <limits>

#include "core/fail.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// This is more than any address space holds, yet sums of a few such sizes cannot overflow.
inline constexpr std::int64_t kMaxBytes = std::int64_t{1} << 59;
// Grouping numbers its rows with 32-bit integers.
inline constexpr std::int64_t kMostRows = std::numeric_limits<std::int32_t>::max();

constexpr bool is_float(DType dtype) { return dtype >= DType::float16 && dtype <= DType::float64; }
constexpr bool is_signed_int(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int64; }
constexpr bool is_complex(DType dtype) { return dtype >= DType::complex64; }

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
constexpr std::int64_t round_up(std::int64_t a, std::int64_t b) { return ceil_div(a, b) * b; }

// Returns the size of a contiguous tensor. Refuses a negative length and a size above kMaxBytes.
std::int64_t checked_bytes(const char* op, DType dtype, const Dims& shape);

// Broadcasts two shapes by NumPy's rules.
Dims broadcast_shapes(const char* op, Name a_name, const Dims& a, Name b_name, const Dims& b);

// Returns the shape of a tensor's bit mask, whose last axis is divided by 8 and rounded up.
Dims packed_shape(Dims shape);

// These two refuse a tensor that does not hold floats, or int32 or int64 indices.
void check_float_dtype(const char* op, Name name, const TensorView& tensor);
void check_index_dtype(const char* op, Name name, const TensorView& tensor);

// Refuses more than kMostRows rows.
void check_row_count(const char* op, Name name, std::int64_t rows);

// Refuses anything but a point cloud: [N, C] floats with C >= 3 and N <= kMostRows.
void check_points(const char* op, Name name, const TensorView& points);

// Refuses an output that is read-only, overlaps itself, or has another dtype or shape.
void check_output(const char* op, Name name, const TensorView& out, DType dtype, const Dims& shape);

void check_same_device(const char* op, Name a_name, const TensorView& a, Name b_name,
                       const TensorView& b);

// Refuses a GPU tensor, for an operator that has no GPU kernel.
void require_cpu(const char* op, Name name, const TensorView& tensor);

}  // namespace lanewise::detail

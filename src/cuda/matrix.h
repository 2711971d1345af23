#pragma once

// These types describe matrices in device memory. Their dtype is a run-time value, since a branch
// that is uniform across threads costs little beside a scattered load, and one kernel then serves
// many dtypes.

#include "cuda/pack.h"
#include "cuda/threads.h"

namespace lanewise::detail::gpu {

// Describes a matrix to read, with any strides and alignment. A vector is a matrix of one column.
struct Matrix {
  Matrix() = default;
  explicit Matrix(const TensorView& view, std::int64_t first = 0)
      : data(static_cast<const std::byte*>(view.data())),
        row_stride(view.byte_strides()[0]),
        column_stride(view.rank() > 1 ? view.byte_strides()[1] : 0),
        first(static_cast<std::uint32_t>(first)),
        dtype(view.dtype()),
        width(static_cast<std::uint8_t>(size_of(dtype))) {}

  LANEWISE_DEVICE const std::byte* at(std::int64_t row, std::int64_t column) const {
    return data + ((row - first) * row_stride + column * column_stride);
  }

  // Returns the bits of an element of up to 8 bytes.
  LANEWISE_DEVICE std::uint64_t bits(std::int64_t row, std::int64_t column) const {
    const std::byte* const address = at(row, column);
    if (width == 4) return load_anywhere<std::uint32_t>(address);
    if (width == 8) return load_anywhere<std::uint64_t>(address);
    return width == 2 ? load_anywhere<std::uint16_t>(address) : load<std::uint8_t>(address);
  }

  // Returns the value of a signed integer.
  LANEWISE_DEVICE std::int64_t integer(std::int64_t row, std::int64_t column = 0) const {
    const int unused = 64 - 8 * width;
    return static_cast<std::int64_t>(bits(row, column) << unused) >> unused;
  }

  // Returns the value of a float. Real is float or double, and at least as wide as the dtype.
  template <class Real>
  LANEWISE_DEVICE Real value(std::int64_t row, std::int64_t column) const {
    const std::byte* const address = at(row, column);
    if (width == 4) return bits_as<float>(load_anywhere<std::uint32_t>(address));
    if constexpr (sizeof(Real) == 8) {
      if (width == 8) return bits_as<double>(load_anywhere<std::uint64_t>(address));
    }
    const auto word = load_anywhere<std::uint16_t>(address);
    return dtype == DType::float16 ? to_float(Float16{word}) : to_float(BFloat16{word});
  }

  const std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
  std::uint32_t first = 0;  // In a Stack, this is the number of the matrix's first row.
  DType dtype = DType::float32;
  std::uint8_t width = 4;
  std::uint16_t padding = 0;  // It is set, since kernels read whole structs from device memory.
};

// A stack is a list of matrices of one dtype and width whose rows are numbered consecutively, as if
// concatenated.
struct Stack {
  Stack() = default;
  Stack(const Matrix& only) : head(only) {}

  // Returns the part that holds a row.
  LANEWISE_DEVICE int part_of(std::int64_t row) const {
    int low = 0;
    for (int high = parts; high - low > 1;) {
      const int middle = low + (high - low) / 2;
      if (table[middle].first <= row) {
        low = middle;
      } else {
        high = middle;
      }
    }
    return low;
  }
  LANEWISE_DEVICE Matrix part(int index) const { return index == 0 ? head : table[index]; }
  LANEWISE_DEVICE Matrix holding(std::int64_t row) const { return part(part_of(row)); }

  Matrix head;  // This is part 0.
  // The table holds all parts in device memory. It is not read if there is only one.
  const Matrix* table = nullptr;
  int parts = 1;
};

// Describes contiguous, aligned elements to write.
struct Output {
  Output(void* data, DType dtype)
      : data(static_cast<std::byte*>(data)), dtype(dtype), width(size_of(dtype)) {}
  explicit Output(const TensorView& view) : Output(view.data(), view.dtype()) {}

  LANEWISE_DEVICE void set_bits(std::int64_t index, std::uint64_t bits) const {
    std::byte* const address = data + index * width;
    if (width == 4) return store(address, static_cast<std::uint32_t>(bits));
    if (width == 2) return store(address, static_cast<std::uint16_t>(bits));
    if (width == 8) return store(address, bits);
    store(address, static_cast<std::uint8_t>(bits));
  }

  // These two round once, to a float dtype that is no wider than the value.
  LANEWISE_DEVICE void set(std::int64_t index, float value) const {
    if (width == 4) return store(data + index * 4, value);
    store(data + index * 2,
          dtype == DType::float16 ? nearest<Float16>(value) : nearest<BFloat16>(value));
  }
  LANEWISE_DEVICE void set(std::int64_t index, double value) const {
    if (width == 8) return store(data + index * 8, value);
    if (width == 4) return store(data + index * 4, static_cast<float>(value));
    store(data + index * 2,
          dtype == DType::float16 ? to_float16(value).bits : to_bfloat16(value).bits);
  }

  std::byte* data;
  DType dtype;
  int width;
};

}  // namespace lanewise::detail::gpu

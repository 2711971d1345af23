#pragma once

// Matrices as the grouping kernels read and write them.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

#include "core/function_ref.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

template <class T>
T load_unaligned(const std::byte* from, std::int64_t index = 0) {
  T value;
  std::memcpy(&value, from + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

// For a walk over ascending rows with gaps, which hardware prefetchers follow poorly.
inline void prefetch_later_rows(const void* row) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): pointer arithmetic may not leave the buffer.
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::intptr_t>(row) + 2048));
}

// A matrix whose columns are adjacent in memory. Rows have any stride and alignment.
struct RowView {
  const std::byte* operator[](std::int64_t row) const { return data + row * stride; }
  std::int64_t row_bytes() const { return columns * size_of(dtype); }

  const std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t count = 0;
  std::int64_t columns = 0;
  DType dtype = DType::float32;
};

struct Rows : RowView {
  std::shared_ptr<void> copy;  // Set if the matrix had to be copied.
};

Rows rows_of(const TensorView& matrix);

// The dtype that arithmetic on a floating dtype is done in.
constexpr DType wide_dtype(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

// The rows of a floating matrix, in its wide_dtype().
Rows wide_rows_of(const TensorView& matrix, Isa isa);

// Has `compute` write `count` values of wide_dtype(dtype), and leaves them at `out` in `dtype`.
void write_narrowed(void* out, std::int64_t count, DType dtype, Isa isa,
                    FunctionRef<void(void*)> compute);

// Calls `body(T{})` with the C++ type of wide_dtype(dtype).
template <class Body>
void with_wide_type(DType dtype, const Body& body) {
  if (dtype == DType::float64) {
    body(double{});
  } else {
    body(float{});
  }
}

}  // namespace lanewise::detail

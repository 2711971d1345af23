#pragma once

// These helpers present matrices in the form that the grouping kernels read and write.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>

#include "core/check.h"
#include "core/function_ref.h"
#include "core/memory.h"
#include "core/prefetch.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

template <class T>
T load_unaligned(const std::byte* from, std::int64_t index = 0) {
  T value;
  std::memcpy(&value, from + index * std::int64_t{sizeof(T)}, sizeof(T));
  return value;
}

// Loads an int32 or an int64.
inline std::int64_t load_index(const std::byte* from, DType dtype, std::int64_t position = 0) {
  return dtype == DType::int32 ? load_unaligned<std::int32_t>(from, position)
                               : load_unaligned<std::int64_t>(from, position);
}

// Views a vector as a matrix of one column, and returns any other tensor as it is.
inline TensorView as_matrix(const TensorView& values) {
  if (values.rank() != 1) return values;
  return values.reinterpreted(values.dtype(), {values.size(), 1},
                              {values.byte_strides()[0], size_of(values.dtype())});
}

// Describes a matrix whose columns are adjacent in memory. Rows have any stride and alignment.
struct RowView {
  const std::byte* operator[](std::int64_t row) const { return data + row * stride; }
  std::int64_t row_bytes() const { return columns * size_of(dtype); }

  const std::byte* data = nullptr;
  std::int64_t stride = 0;
  std::int64_t count = 0;
  std::int64_t columns = 0;
  DType dtype = DType::float32;
};

// Hardware prefetchers follow ascending rows with gaps poorly. If the gaps are wide, this
// prefetches the rows and returns 0. Otherwise it returns how far ahead of each row to prefetch.
inline std::int64_t prefetch_rows(const RowView& rows, const std::uint32_t* indices,
                                  std::int64_t count) {
  if (count == 0 || indices[count - 1] - indices[0] < 8 * count) return 2048;
  for (std::int64_t j = 0; j < count; ++j) prefetch(rows[indices[j]]);
  return 0;
}

// Returns the rows of a matrix in `dtype`. If the matrix has another dtype or its columns are not
// adjacent, the rows take scratch memory, and are valid only after fill_rows(). If the dtypes
// differ, one must be float32 and the other a 16-bit float.
RowView plan_rows(const TensorView& matrix, DType dtype, ScratchLayout& layout);
void fill_rows(const TensorView& matrix, const RowView& rows, Isa isa, int threads);

// Runs plan_rows() and fill_rows() at once, and owns the memory.
struct Rows : RowView {
  Rows(const TensorView& matrix, DType dtype, Isa isa, int threads);
  std::shared_ptr<void> memory;
};

// Converts `count` aligned values between float32 and a 16-bit float, or from float64 to any float.
void convert(const void* from, DType from_dtype, std::int64_t count, void* to, DType to_dtype,
             Isa isa);

// Shares runs of rows among the threads, such that the results of a run fit L1.
void for_each_row_run(const char* op, const Context& context, std::int64_t rows,
                      std::int64_t row_bytes, FunctionRef<void(std::int64_t, std::int64_t)> body);

// Returns the dtype that arithmetic on a floating dtype is done in.
constexpr DType wide_dtype(DType dtype) { return dtype == DType::float64 ? dtype : DType::float32; }

// Calls `body(T{})` with the C++ type of wide_dtype(dtype).
template <class Body>
void with_wide_type(DType dtype, const Body& body) {
  if (dtype == DType::float64) {
    body(double{});
  } else {
    body(float{});
  }
}

// Calls `body(T{})` with the integer type of the dtype's width, and of its sign if it has one.
template <class Body>
void with_integer_type(DType dtype, const Body& body) {
  const auto of_width = [&]<class T>(T) {
    if (size_of(dtype) != sizeof(T)) return;
    is_signed_int(dtype) ? body(T{}) : body(std::make_unsigned_t<T>{});
  };
  of_width(std::int8_t{});
  of_width(std::int16_t{});
  of_width(std::int32_t{});
  of_width(std::int64_t{});
}

}  // namespace lanewise::detail

#include "grouping/rows.h"

#include "core/memory.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/rows.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class From, class To>
void convert(const void* source, std::int64_t count, void* target) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t kStep = kLanes<decltype(d)>;
  const auto* from = static_cast<const From*>(source);
  auto* to = static_cast<To*>(target);
  for (; count >= kStep; count -= kStep, from += kStep, to += kStep) {
    store_narrow(load_wide(d, from), d, to);
  }
  if (count == 0) return;
  std::array<From, kStep> from_tail{};
  std::array<To, kStep> to_tail;
  std::memcpy(from_tail.data(), from, count * sizeof(From));
  store_narrow(load_wide(d, from_tail.data()), d, to_tail.data());
  std::memcpy(to, to_tail.data(), count * sizeof(To));
}

}  // namespace

void widen_halves(DType dtype, const void* from, std::int64_t count, void* to) {
  (dtype == DType::float16 ? convert<Float16, float> : convert<BFloat16, float>)(from, count, to);
}

void narrow_to_halves(DType dtype, const void* from, std::int64_t count, void* to) {
  (dtype == DType::float16 ? convert<float, Float16> : convert<float, BFloat16>)(from, count, to);
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

Rows allocate_rows(std::int64_t count, std::int64_t columns, DType dtype) {
  const std::int64_t stride = columns * size_of(dtype);
  std::shared_ptr<void> memory = allocate(count * stride);
  return {{static_cast<std::byte*>(memory.get()), stride, count, columns, dtype}, memory};
}

template <int kWidth>
void pack(const TensorView& matrix, std::byte* to) {
  const std::int64_t rows = matrix.shape()[0];
  const std::int64_t columns = matrix.shape()[1];
  const std::int64_t row_stride = matrix.byte_strides()[0];
  const std::int64_t column_stride = matrix.byte_strides()[1];
  const auto* from = static_cast<const std::byte*>(matrix.data());
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t column = 0; column < columns; ++column, to += kWidth) {
      std::memcpy(to, from + row * row_stride + column * column_stride, kWidth);
    }
  }
}

Rows packed_copy(const TensorView& matrix) {
  Rows rows = allocate_rows(matrix.shape()[0], matrix.shape()[1], matrix.dtype());
  constexpr std::array kByWidth{pack<1>, pack<2>, pack<4>, pack<8>, pack<16>};
  kByWidth[__builtin_ctz(size_of(matrix.dtype()))](matrix,
                                                   static_cast<std::byte*>(rows.copy.get()));
  return rows;
}

}  // namespace

Rows rows_of(const TensorView& matrix) {
  if (matrix.size() == 0 || matrix.byte_strides()[1] != size_of(matrix.dtype())) {
    return packed_copy(matrix);
  }
  return {{static_cast<const std::byte*>(matrix.data()), matrix.byte_strides()[0],
           matrix.shape()[0], matrix.shape()[1], matrix.dtype()},
          nullptr};
}

Rows wide_rows_of(const TensorView& matrix, Isa isa) {
  if (matrix.dtype() == wide_dtype(matrix.dtype())) return rows_of(matrix);
  const bool usable = matrix.contiguous() && bytes_to_line_start(matrix.data()) % 2 == 0;
  const Rows halves = usable ? rows_of(matrix) : packed_copy(matrix);
  Rows wide = allocate_rows(halves.count, halves.columns, DType::float32);
  LANEWISE_DISPATCH(isa, widen_halves)(halves.dtype, halves.data, matrix.size(), wide.copy.get());
  return wide;
}

void write_narrowed(void* out, std::int64_t count, DType dtype, Isa isa,
                    FunctionRef<void(void*)> compute) {
  if (dtype == wide_dtype(dtype)) return compute(out);
  const std::shared_ptr<void> wide = allocate(count * size_of(DType::float32));
  compute(wide.get());
  LANEWISE_DISPATCH(isa, narrow_to_halves)(dtype, wide.get(), count, out);
}

}  // namespace lanewise::detail
#endif

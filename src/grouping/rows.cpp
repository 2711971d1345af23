#include "grouping/rows.h"

#include "core/ranges.h"
#include "grouping/nearest.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/rows.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class From, class To>
void convert_as(const void* source, std::int64_t count, void* target) {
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

template <class To>
void narrow_doubles(const void* source, std::int64_t count, void* target) {
  const auto* const from = static_cast<const double*>(source);
  auto* const to = static_cast<To*>(target);
  for (std::int64_t i = 0; i < count; ++i) to[i] = nearest<To>(from[i]);
}

}  // namespace

auto choose_conversion(DType from, DType to) {
  if (from == DType::float64) {
    return to == DType::float64   ? narrow_doubles<double>
           : to == DType::float32 ? narrow_doubles<float>
           : to == DType::float16 ? narrow_doubles<Float16>
                                  : narrow_doubles<BFloat16>;
  }
  if (to == DType::float32) {
    return from == DType::float16 ? convert_as<Float16, float> : convert_as<BFloat16, float>;
  }
  return to == DType::float16 ? convert_as<float, Float16> : convert_as<float, BFloat16>;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

// Copies the elements from `first` on, counted in row-major order.
template <int kWidth>
void pack(const TensorView& matrix, std::int64_t first, std::int64_t count, std::byte* to) {
  const std::int64_t columns = matrix.shape()[1];
  const std::int64_t row_stride = matrix.byte_strides()[0];
  const std::int64_t column_stride = matrix.byte_strides()[1];
  const auto* const from = static_cast<const std::byte*>(matrix.data());
  for (std::int64_t row = first / columns, c = first % columns; count > 0; ++row, c = 0) {
    for (; c < columns && count > 0; ++c, --count, to += kWidth) {
      std::memcpy(to, from + row * row_stride + c * column_stride, kWidth);
    }
  }
}

}  // namespace

void convert(const void* from, DType from_dtype, std::int64_t count, void* to, DType to_dtype,
             Isa isa) {
  LANEWISE_DISPATCH(isa, choose_conversion)(from_dtype, to_dtype)(from, count, to);
}

RowView plan_rows(const TensorView& matrix, DType dtype, ScratchLayout& layout) {
  RowView rows{static_cast<const std::byte*>(matrix.data()), matrix.byte_strides()[0],
               matrix.shape()[0], matrix.shape()[1], dtype};
  if (matrix.size() == 0) {
    rows.stride = 0;
  } else if (dtype != matrix.dtype() || matrix.byte_strides()[1] != size_of(dtype)) {
    rows.stride = rows.row_bytes();
    rows.data = layout.take<std::byte>(rows.count * rows.stride);
  }
  return rows;
}

void fill_rows(const TensorView& matrix, const RowView& rows, Isa isa, int threads) {
  if (rows.data == matrix.data()) return;
  constexpr std::array kByWidth{pack<1>, pack<2>, pack<4>, pack<8>, pack<16>};
  constexpr std::int64_t kBlock = 4096;  // It stays in L1 between packing and converting.
  const int width = size_of(matrix.dtype());
  const bool dense = matrix.contiguous() && bytes_to_line_start(matrix.data()) % width == 0;
  for_each_range(threads, matrix.size(), kBlock, [&](std::int64_t begin, std::int64_t end) {
    std::byte* const to = const_cast<std::byte*>(rows.data) + begin * size_of(rows.dtype);
    const auto pack_to = [&](std::byte* target) {
      kByWidth[__builtin_ctz(width)](matrix, begin, end - begin, target);
      return target;
    };
    if (rows.dtype == matrix.dtype()) return static_cast<void>(pack_to(to));
    alignas(kCacheLine) std::array<std::byte, kBlock * sizeof(float)> packed;
    convert(dense ? static_cast<std::byte*>(matrix.data()) + begin * width : pack_to(packed.data()),
            matrix.dtype(), end - begin, to, rows.dtype, isa);
  });
}

void for_each_row_run(const char* op, const Context& context, std::int64_t rows,
                      std::int64_t row_bytes, FunctionRef<void(std::int64_t, std::int64_t)> body) {
  if (row_bytes == 0) return;
  for_each_range(plan_threads(op, context, rows * row_bytes), rows,
                 ceil_div(cache_sizes().l1, row_bytes), body);
}

Rows::Rows(const TensorView& matrix, DType dtype, Isa isa, int threads) {
  RowView& rows = *this;
  memory = lay_out([&](ScratchLayout& layout) { rows = plan_rows(matrix, dtype, layout); });
  fill_rows(matrix, rows, isa, threads);
}

}  // namespace lanewise::detail
#endif

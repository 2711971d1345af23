// Converts a block of records one field at a time. The block stays in L1 from the first field to
// the last, so memory is read once and each loop has a single type.

#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/half.h"
#include "core/prefetch.h"
#include "core/ranges.h"
#include "ops/pack/backend.h"

namespace lanewise::detail {
namespace {

struct Column {
  const std::byte* from;
  std::int64_t from_step;
  std::byte* to;
  std::int64_t to_step;
  std::int64_t count;
};

template <class To, class From>
To nearest(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
  } else if constexpr (!std::is_arithmetic_v<From>) {
    return nearest<To>(widen(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return to_float16(static_cast<double>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class To, class From, bool kBigEndian>
void convert(Column column) {
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < column.count; ++i) {
    std::array<std::byte, sizeof(From)> bytes;
    std::memcpy(bytes.data(), column.from + i * column.from_step, sizeof(From));
    if (kBigEndian) std::reverse(bytes.begin(), bytes.end());
    const To value = nearest<To>(std::bit_cast<From>(bytes));
    std::memcpy(column.to + i * column.to_step, &value, sizeof value);
  }
}

// `From` lists the types in the order of DType.
template <class To, class... From>
void convert_one_of(PointField field, const Column& column) {
  constexpr std::array kLittle{convert<To, From, false>...};
  constexpr std::array kBig{convert<To, From, (sizeof(From) > 1)>...};
  (field.big_endian ? kBig : kLittle)[static_cast<int>(field.dtype)](column);
}

template <class To>
constexpr auto kConvert = convert_one_of<To, std::uint8_t, std::int8_t, std::int16_t, std::int32_t,
                                         std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t,
                                         std::uint64_t, Float16, BFloat16, float, double>;

}  // namespace

void cpu::pack_points(const char* op, const TensorView& records, std::span<const PointField> fields,
                      const TensorView& out, const Context& context) {
  const auto kernel = out.dtype() == DType::float32   ? kConvert<float>
                      : out.dtype() == DType::float64 ? kConvert<double>
                                                      : kConvert<Float16>;
  const std::int64_t count = out.shape()[0];
  const std::int64_t from_step = records.byte_strides()[0];
  const std::int64_t to_step = out.byte_strides()[0];
  const std::int64_t row_bytes = records.shape()[1] + std::ssize(fields) * size_of(out.dtype());
  // Short blocks spread the prefetches evenly over the work.
  constexpr std::int64_t kBlock = 32;
  constexpr std::int64_t kAhead = 4 * kBlock;
  const std::int64_t from_skip = ceil_div(kCacheLine / 2, std::abs(from_step));
  const std::int64_t to_skip = ceil_div(kCacheLine / 2, std::abs(to_step));
  for_each_range(
      plan_threads(op, context, count * row_bytes), count, ceil_div(bytes_per_thread(), row_bytes),
      [&](std::int64_t begin, std::int64_t end) {
        for (std::int64_t row = begin; row < end; row += kBlock) {
          const auto* const from = static_cast<const std::byte*>(records.data()) + row * from_step;
          auto* const to = static_cast<std::byte*>(out.data()) + row * to_step;
          for (std::int64_t i = 0; i < kBlock; i += from_skip)
            prefetch(from, (kAhead + i) * from_step);
          for (std::int64_t i = 0; i < kBlock; i += to_skip) prefetch(to, (kAhead + i) * to_step);
          for (std::int64_t c = 0; c < std::ssize(fields); ++c) {
            kernel(fields[c], {from + fields[c].offset, from_step, to + c * out.byte_strides()[1],
                               to_step, std::min(kBlock, end - row)});
          }
        }
      });
}

}  // namespace lanewise::detail

// The CPU back end converts a block of records one field at a time. The block stays in L1 from the
// first field to the last, so memory is read once and each loop has a single type. Neighbours that
// need no conversion, as x, y and z usually are, move together.

#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/prefetch.h"
#include "core/ranges.h"
#include "grouping/nearest.h"
#include "point_ops/pack/backend.h"

namespace lanewise::detail {
namespace {

struct Column {
  const std::byte* from;
  std::int64_t from_step;
  std::byte* to;
  std::int64_t to_step;
  std::int64_t count;
  std::int64_t from_ahead;  // Prefetches run this many bytes ahead of each record.
};

template <class To, class From, bool kBigEndian>
void convert(const Column& given) {
  const Column column = given;  // The stores cannot alias this copy.
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < column.count; ++i) {
    prefetch(column.from + i * column.from_step, column.from_ahead);
    From number;
    std::memcpy(&number, column.from + i * column.from_step, sizeof number);
    if constexpr (kBigEndian) {
      auto* const bytes = reinterpret_cast<std::byte*>(&number);
      std::reverse(bytes, bytes + sizeof number);
    }
    const To value = nearest<To>(number);
    std::memcpy(column.to + i * column.to_step, &value, sizeof value);
  }
}

template <int kWords>
void copy_words(const Column& column) {
  const auto [from, from_step, to, to_step, count, from_ahead] = column;
#pragma GCC unroll 4
  for (std::int64_t i = 0; i < count; ++i) {
    prefetch(from + i * from_step, from_ahead);
    std::memcpy(to + i * to_step, from + i * from_step, kWords * sizeof(float));
  }
}

// Returns how many of the first fields, up to 16 bytes, lie side by side in a record just as they
// do in `out`.
std::int64_t count_unchanged(std::span<const PointField> fields, DType dtype, std::int64_t stride) {
  if (stride != size_of(dtype) || stride < 4) return 0;
  std::int64_t count = 0;
  for (const PointField& field : fields) {
    if (field.dtype != dtype || field.big_endian ||
        field.offset != fields[0].offset + count * stride || count * stride == 16)
      break;
    ++count;
  }
  return count;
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
  const std::int64_t column_step = out.byte_strides()[1];
  constexpr std::int64_t kBlock = 64;
  constexpr std::array kCopies{copy_words<1>, copy_words<2>, copy_words<3>, copy_words<4>};
  const auto pack = [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; row += kBlock) {
      const auto* const from = static_cast<const std::byte*>(records.data()) + row * from_step;
      auto* const to = static_cast<std::byte*>(out.data()) + row * to_step;
      for (std::int64_t c = 0; c < std::ssize(fields);) {
        const Column column{from + fields[c].offset,     from_step,
                            to + c * column_step,        to_step,
                            std::min(kBlock, end - row), 2 * kBlock * from_step};
        const std::int64_t unchanged = count_unchanged(fields.subspan(c), out.dtype(), column_step);
        if (unchanged > 0) {
          kCopies[unchanged * column_step / 4 - 1](column);
        } else {
          kernel(fields[c], column);
        }
        c += std::max<std::int64_t>(unchanged, 1);
      }
    }
  };
  for_each_range(plan_threads(op, context, count * row_bytes), count,
                 ceil_div(bytes_per_thread(), row_bytes), pack);
}

}  // namespace lanewise::detail

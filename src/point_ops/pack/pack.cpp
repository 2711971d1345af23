#include "lanewise/pack.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>

#include "core/check.h"
#include "core/overlap.h"
#include "grouping/rows.h"
#include "point_ops/pack/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "pack_points";

// Checks the arguments, and returns a view of each record's bytes up to the end of its last field.
TensorView checked_records(const void* records, std::int64_t count, std::int64_t step,
                           std::span<const PointField> fields, DType dtype) {
  if (!is_float(dtype) || dtype == DType::bfloat16) {
    fail_type(kOp, "the result has dtype ", dtype, ", expected float16, float32 or float64");
  }
  if (count < 0) fail_value(kOp, "count is ", count, ", expected 0 or more");
  if (records == nullptr && count > 0) fail_value(kOp, "records is null, but count is ", count);
  if (fields.empty()) fail_value(kOp, "fields is empty, expected at least one");
  const std::int64_t length = std::abs(std::clamp(step, -kMaxBytes, kMaxBytes));
  std::int64_t used = 0;
  for (std::int64_t i = 0; i < std::ssize(fields); ++i) {
    const auto [offset, type, big_endian] = fields[i];
    if (is_complex(type)) {
      fail_type(kOp, Name("fields", i), " has dtype ", type, ", expected a real one");
    }
    if (offset < 0 || offset > length - size_of(type)) {
      fail_value(kOp, Name("fields", i), " is a ", type, " at offset ", offset,
                 ", which lies outside a record of ", length, " bytes");
    }
    used = std::max(used, offset + size_of(type));
  }
  return {records, DType::uint8, {count, used}, {step, 1}};
}

DType default_dtype(std::span<const PointField> fields) {
  const bool wide = std::ranges::any_of(fields, [](const PointField& field) {
    return size_of(field.dtype) > (is_float(field.dtype) ? 4 : 2);
  });
  return wide ? DType::float64 : DType::float32;
}

// A buffer is made before its records arrive, so its dtype does not show that the caller accepts
// the loss of survey coordinates, which float32 holds in steps of up to a metre.
void check_coordinates_fit(const TensorView& records, std::span<const PointField> fields,
                           DType dtype) {
  constexpr double kFar = 1 << 16;
  constexpr double kLargest = std::numeric_limits<float>::max();
  const auto is_double = [](const PointField& field) { return field.dtype == DType::float64; };
  if (dtype == DType::float64 || fields.size() < 3) return;
  if (!std::ranges::all_of(fields.first(3), is_double)) return;
  const auto* const first = static_cast<const std::byte*>(records.data());
  const std::int64_t step = records.byte_strides()[0];
  for (std::int64_t row = 0, count = records.shape()[0]; row < count; ++row) {
    for (int axis = 0; axis < 3; ++axis) {
      auto bits = load_unaligned<std::uint64_t>(first + row * step + fields[axis].offset);
      if (fields[axis].big_endian) bits = __builtin_bswap64(bits);
      const auto value = std::bit_cast<double>(bits);
      // Beyond float32's range, a value marks a missing point, and so does infinity.
      if (!(std::abs(value) >= kFar && std::abs(value) <= kLargest)) continue;
      if (dtype == DType::float32 && static_cast<float>(value) == value) continue;
      fail_value(kOp, "out has dtype ", dtype, ", which cannot hold the coordinate ", value, " in ",
                 Name("records", row), "; make out float64, or subtract an origin first");
    }
  }
}

}  // namespace

Tensor pack_points(const void* records, std::int64_t count, std::int64_t step,
                   std::span<const PointField> fields, std::optional<DType> dtype,
                   const Context& context) {
  const DType chosen = dtype.value_or(default_dtype(fields));
  const TensorView bytes = checked_records(records, count, step, fields, chosen);
  Tensor out(chosen, {count, std::ssize(fields)});
  cpu::pack_points(kOp, bytes, fields, out, context);
  return out;
}

void pack_points(const void* records, std::int64_t count, std::int64_t step,
                 std::span<const PointField> fields, const TensorView& out,
                 const Context& context) {
  const TensorView bytes = checked_records(records, count, step, fields, out.dtype());
  require_cpu(kOp, "out", out);
  check_output(kOp, "out", out, out.dtype(), {count, std::ssize(fields)});
  check_disjoint(kOp, "out", out, "records", bytes);
  check_coordinates_fit(bytes, fields, out.dtype());
  cpu::pack_points(kOp, bytes, fields, out, context);
}

}  // namespace lanewise

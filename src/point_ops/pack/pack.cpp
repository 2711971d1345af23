#include "lanewise/pack.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"
#include "core/overlap.h"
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

}  // namespace

Tensor pack_points(const void* records, std::int64_t count, std::int64_t step,
                   std::span<const PointField> fields, DType dtype, const Context& context) {
  const TensorView bytes = checked_records(records, count, step, fields, dtype);
  Tensor out(dtype, {count, std::ssize(fields)});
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
  cpu::pack_points(kOp, bytes, fields, out, context);
}

}  // namespace lanewise

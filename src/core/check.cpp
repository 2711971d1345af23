#include "core/check.h"

#include "core/overlap.h"

namespace lanewise::detail {

std::int64_t checked_bytes(const char* op, DType dtype, const Dims& shape) {
  std::int64_t bytes = size_of(dtype);
  bool empty = false;
  for (const std::int64_t length : shape) {
    if (length < 0) fail_value(op, "shape ", shape, " has a negative length");
    empty = empty || length == 0;
    if (length > 0 && (__builtin_mul_overflow(bytes, length, &bytes) || bytes > kMaxBytes)) {
      fail_value(op, "the size of a ", dtype, " tensor of shape ", shape, " overflows");
    }
  }
  return empty ? 0 : bytes;
}

Dims broadcast_shapes(const char* op, Name a_name, const Dims& a, Name b_name, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  std::int64_t* length = result.end() - shorter.size();
  for (const std::int64_t other : shorter) {
    if (*length == 1) {
      *length = other;
    } else if (other != 1 && other != *length) {
      fail_value(op, a_name, " has shape ", a, " and ", b_name, " has shape ", b,
                 ", which do not broadcast");
    }
    ++length;
  }
  return result;
}

Dims packed_shape(Dims shape) {
  shape.back() = ceil_div(shape.back(), 8);
  return shape;
}

void check_float_dtype(const char* op, Name name, const TensorView& tensor) {
  if (!is_float(tensor.dtype())) {
    fail_type(op, name, " has dtype ", tensor.dtype(),
              ", expected float16, bfloat16, float32 or float64");
  }
}

void check_index_dtype(const char* op, Name name, const TensorView& tensor) {
  if (tensor.dtype() != DType::int32 && tensor.dtype() != DType::int64) {
    fail_type(op, name, " has dtype ", tensor.dtype(), ", expected int32 or int64");
  }
}

void check_row_count(const char* op, Name name, std::int64_t rows) {
  if (rows > kMostRows) fail_value(op, name, " has ", rows, " rows, expected at most ", kMostRows);
}

void check_points(const char* op, Name name, const TensorView& points) {
  check_float_dtype(op, name, points);
  if (points.rank() != 2 || points.shape()[1] < 3) {
    fail_value(op, name, " has shape ", points.shape(),
               ", expected [N, C] with at least 3 columns: x, y, z");
  }
  check_row_count(op, name, points.shape()[0]);
}

void check_output(const char* op, Name name, const TensorView& out, DType dtype,
                  const Dims& shape) {
  if (out.dtype() != dtype) fail_type(op, name, " has dtype ", out.dtype(), ", expected ", dtype);
  if (out.shape() != shape) fail_value(op, name, " has shape ", out.shape(), ", expected ", shape);
  if (!out.writable()) fail_value(op, name, " is read-only");
  if (may_overlap_itself(out)) {
    fail_value(op, name, " overlaps itself (shape ", shape, ", byte strides ", out.byte_strides(),
               "); each element needs memory of its own");
  }
}

void check_same_device(const char* op, Name a_name, const TensorView& a, Name b_name,
                       const TensorView& b) {
  if (a.device() != b.device()) {
    fail_value(op, a_name, " is on ", a.device(), " but ", b_name, " is on ", b.device(),
               "; all tensors must be on one device");
  }
}

void require_cpu(const char* op, Name name, const TensorView& tensor) {
  if (tensor.device().type != DeviceType::cpu) {
    fail_runtime(op, name, " is on ", tensor.device(),
                 ", but this operator has no GPU kernel; move it to the CPU first");
  }
}

}  // namespace lanewise::detail

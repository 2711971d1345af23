#include "lanewise/compress.h"

#include "core/check.h"
#include "elementwise/mask_format.h"
#include "tensor_ops/compress/backend.h"

namespace lanewise {
namespace {

using namespace detail;

// `length` is the number of entries that each row of the mask must have.
void check_mask(const char* op, const TensorView& mask, std::optional<std::int64_t> length) {
  require_cpu(op, "mask", mask);
  if (mask.dtype() == DType::uint8) {
    require_packed_length(op, "mask", mask.shape(), length,
                          "if it holds one flag in each byte, convert it to bool");
  } else if (mask.dtype() != DType::boolean) {
    fail_type(op, "mask has dtype ", mask.dtype(), ", expected bool, or uint8 for packed bits");
  } else if (length && (mask.rank() == 0 || mask.shape().back() != *length)) {
    fail_value(op, "mask has shape ", mask.shape(), ", expected a last axis of ", *length);
  }
}

}  // namespace

std::int64_t count_true(const TensorView& mask, std::optional<std::int64_t> length,
                        const Context& context) {
  constexpr const char* kOp = "count_true";
  if (length && (*length < 0 || *length > 8 * kMaxBytes)) {
    fail_value(kOp, "length is ", *length, ", expected 0 to ", 8 * kMaxBytes);
  }
  check_mask(kOp, mask, length);
  const bool padded = length && mask.dtype() == DType::uint8;
  return cpu::count_true(kOp, mask, padded ? static_cast<int>(-*length & 7) : 0, context);
}

Tensor compress(const TensorView& mask, const TensorView& x, const Context& context) {
  constexpr const char* kOp = "compress";
  require_cpu(kOp, "x", x);
  if (x.rank() == 0) fail_value(kOp, "x has no axes, so it has no rows to choose from");
  if (mask.rank() != 1) {
    fail_value(kOp, "mask has shape ", mask.shape(),
               ", expected one axis, with an entry for each of the ", x.shape()[0], " rows of x");
  }
  check_mask(kOp, mask, x.shape()[0]);
  Tensor result;
  const auto reserve = [&](std::int64_t rows) {
    Dims shape = x.shape();
    shape[0] = rows;
    result = Tensor(x.dtype(), std::move(shape));
    return result.data();
  };
  cpu::compress(kOp, mask, x, reserve, context);
  return result;
}

}  // namespace lanewise

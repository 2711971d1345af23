#include "lanewise/select.h"

#include "core/check.h"
#include "elementwise/mask_format.h"
#include "lanewise/fuse.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "select";

// Returns the format of a condition for which the caller states none.
MaskMode mode_of(const TensorView& condition, const TensorView& a, const TensorView& b) {
  if (condition.dtype() != DType::uint8) return MaskMode::boolean;
  const Dims shape = broadcast_shapes(kOp, "a", a.shape(), "b", b.shape());
  require_packed_shape(kOp, "condition", condition.shape(),
                       shape.empty() ? std::nullopt : std::optional(shape.back()),
                       "pass MaskMode::bit for bits, or MaskMode::boolean for flags");
  return MaskMode::bit;
}

FusedKernel make_kernel(DType condition, MaskMode mode, DType a, DType b) {
  if (mode > MaskMode::bit) fail_value(kOp, "unknown mode ", static_cast<int>(mode));
  const bool packed = mode == MaskMode::bit;
  if (condition != DType::uint8 && (packed || condition != DType::boolean)) {
    fail_type(kOp, "condition has dtype ", condition, ", expected ",
              packed ? "uint8 for packed bits" : "bool or uint8");
  }
  if (is_complex(a)) fail_type(kOp, "a has dtype ", a, ", expected a real dtype");
  if (a != b) fail_type(kOp, "a has dtype ", a, " but b has dtype ", b, "; cast one of them");
  Formula formula;
  const Formula::Value mask =
      packed ? formula.packed_input("condition")
             : formula.cast(formula.input(condition, "condition"), DType::boolean);
  const Formula::Value first = formula.input(a, "a");
  const Formula::Value second = formula.input(b, "b");
  return {formula, {formula.select(mask, first, second)}, kOp};
}

}  // namespace

Tensor select(const TensorView& condition, MaskMode mode, const TensorView& a, const TensorView& b,
              const Context& context) {
  return make_kernel(condition.dtype(), mode, a.dtype(), b.dtype())({condition, a, b}, {},
                                                                    context)[0];
}

void select(const TensorView& condition, MaskMode mode, const TensorView& a, const TensorView& b,
            const TensorView& out, const Context& context) {
  make_kernel(condition.dtype(), mode, a.dtype(), b.dtype())({condition, a, b}, {}, {out}, context);
}

Tensor select(const TensorView& condition, const TensorView& a, const TensorView& b,
              const Context& context) {
  return select(condition, mode_of(condition, a, b), a, b, context);
}

void select(const TensorView& condition, const TensorView& a, const TensorView& b,
            const TensorView& out, const Context& context) {
  select(condition, mode_of(condition, a, b), a, b, out, context);
}

}  // namespace lanewise

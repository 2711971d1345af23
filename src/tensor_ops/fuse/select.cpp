#include "lanewise/select.h"

#include "core/check.h"
#include "lanewise/fuse.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "select";

FusedKernel make_kernel(DType condition, DType a, DType b) {
  if (condition != DType::boolean && condition != DType::uint8) {
    fail_type(kOp, "condition has dtype ", condition, ", expected bool, or uint8 if it is packed");
  }
  if (is_complex(a)) fail_type(kOp, "a has dtype ", a, ", expected a real dtype");
  if (a != b) fail_type(kOp, "a has dtype ", a, " but b has dtype ", b, "; cast one of them");
  Formula formula;
  const Formula::Value mask = condition == DType::uint8 ? formula.packed_input("condition")
                                                        : formula.input(condition, "condition");
  const Formula::Value first = formula.input(a, "a");
  const Formula::Value second = formula.input(b, "b");
  return {formula, {formula.select(mask, first, second)}, kOp};
}

}  // namespace

Tensor select(const TensorView& condition, const TensorView& a, const TensorView& b,
              const Context& context) {
  return make_kernel(condition.dtype(), a.dtype(), b.dtype())({condition, a, b}, {}, context)[0];
}

void select(const TensorView& condition, const TensorView& a, const TensorView& b,
            const TensorView& out, const Context& context) {
  make_kernel(condition.dtype(), a.dtype(), b.dtype())({condition, a, b}, {}, {out}, context);
}

}  // namespace lanewise

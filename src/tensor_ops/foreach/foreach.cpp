#include "lanewise/foreach.h"

#include <array>
#include <cmath>

#include "core/check.h"
#include "elementwise/list_call.h"
#include "tensor_ops/foreach/backend.h"

namespace lanewise {
namespace {

using namespace detail;
using List = ListCall::List;

constexpr const char* kOp = "foreach_addcdiv";

void check_fit_float32(std::span<const double> scalars) {
  constexpr double kRoundsToInfinity = 0x1.ffffffp127;
  for (const double scalar : scalars) {
    if (std::abs(scalar) >= kRoundsToInfinity && !std::isinf(scalar)) {
      fail_value(kOp, "the scalar ", scalar, " would be infinite in float32; use float64 tensors");
    }
  }
}

// Flattening lets the compiler unroll the plan's loops over the three lists.
[[gnu::flatten]] void run(const std::array<List, 3>& in, std::span<const double> scalars,
                          Rounding rounding, List out, std::span<std::vector<Tensor>> results,
                          const Context& context) {
  if (rounding > Rounding::stepwise) {
    fail_value(kOp, "unknown rounding ", static_cast<int>(rounding));
  }
  const List x1 = in[0];
  const DType dtype = x1.empty() ? DType::float32 : x1[0].dtype();
  if (!x1.empty()) check_float_dtype(kOp, {"x1", 0}, x1[0]);
  if (!x1.empty() && dtype != DType::float64) check_fit_float32(scalars);
  const std::array<Parameter, 3> inputs{{{"x1", dtype}, {"x2", dtype}, {"x3", dtype}}};
  const Parameter output{"out", dtype};
  const ListCall call{kOp, inputs, {&output, 1}, in, {&out, 1}, results};
  const auto shape = [&](std::size_t i) -> const Dims& {
    for (std::size_t k = 0; k < in.size(); ++k) {
      if (in[k][i].dtype() != dtype) {
        fail_type(kOp, call.name(inputs[k], i), " has dtype ", in[k][i].dtype(),
                  " but x1[0] has dtype ", dtype);
      }
      if (k == 0 || in[k][i].shape() == x1[i].shape()) continue;
      fail_value(kOp, call.name(inputs[k], i), " has shape ", in[k][i].shape(), " but ",
                 call.name(inputs[0], i), " has shape ", x1[i].shape());
    }
    return x1[i].shape();
  };
  const ElementwisePlan plan = call.plan(shape, context);
  if (x1.empty()) return;
  if (x1[0].device().type == DeviceType::cuda) {
    return gpu::addcdiv({kOp, x1[0].device(), context}, plan, dtype, scalars, rounding);
  }
  cpu::addcdiv(kOp, plan, dtype, scalars, rounding, context);
}

void check_scalar_count(std::span<const double> scalars, List x1) {
  if (scalars.size() != x1.size()) {
    fail_value(kOp, "there are ", scalars.size(), " scalars but x1 has ", x1.size(), " tensors");
  }
}

}  // namespace

std::vector<Tensor> foreach_addcdiv(List x1, List x2, List x3, double scalar, Rounding rounding,
                                    const Context& context) {
  std::vector<Tensor> out;
  run({x1, x2, x3}, {&scalar, 1}, rounding, {}, {&out, 1}, context);
  return out;
}

void foreach_addcdiv(List x1, List x2, List x3, double scalar, Rounding rounding, List out,
                     const Context& context) {
  run({x1, x2, x3}, {&scalar, 1}, rounding, out, {}, context);
}

std::vector<Tensor> foreach_addcdiv(List x1, List x2, List x3, std::span<const double> scalars,
                                    Rounding rounding, const Context& context) {
  check_scalar_count(scalars, x1);
  std::vector<Tensor> out;
  run({x1, x2, x3}, scalars, rounding, {}, {&out, 1}, context);
  return out;
}

void foreach_addcdiv(List x1, List x2, List x3, std::span<const double> scalars, Rounding rounding,
                     List out, const Context& context) {
  check_scalar_count(scalars, x1);
  run({x1, x2, x3}, scalars, rounding, out, {}, context);
}

}  // namespace lanewise

#include "lanewise/foreach.h"

#include <array>

#include "core/check.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "ops/foreach/backend.h"

namespace lanewise {
namespace {

using namespace detail;
using List = std::span<const TensorView>;

constexpr const char* kOp = "foreach_addcdiv";
constexpr std::array kInputNames{"x1", "x2", "x3"};

struct Call {
  std::array<List, 3> inputs;
  double scalar;
  Rounding rounding;
};

void check_length(const char* name, List list, List x1) {
  if (list.size() != x1.size()) {
    fail_value(kOp, name, " has ", list.size(), " tensors but x1 has ", x1.size());
  }
}

void check_inputs(const Call& call) {
  if (call.rounding > Rounding::stepwise) {
    fail_value(kOp, "unknown rounding ", static_cast<int>(call.rounding));
  }
  const List x1 = call.inputs[0];
  if (!x1.empty() && !is_float(x1[0].dtype())) {
    fail_type(kOp, "x1[0] has dtype ", x1[0].dtype(),
              ", expected float16, bfloat16, float32 or float64");
  }
  for (std::size_t list = 0; list < call.inputs.size(); ++list) {
    check_length(kInputNames[list], call.inputs[list], x1);
    for (std::int64_t i = 0; i < std::ssize(x1); ++i) {
      const TensorView& tensor = call.inputs[list][i];
      const Name name(kInputNames[list], i);
      check_same_device(kOp, name, tensor, {"x1", 0}, x1[0]);
      if (tensor.dtype() != x1[0].dtype()) {
        fail_type(kOp, name, " has dtype ", tensor.dtype(), " but x1[0] has dtype ", x1[0].dtype());
      }
      if (list > 0 && tensor.shape() != x1[i].shape()) {
        fail_value(kOp, name, " has shape ", tensor.shape(), " but ", Name("x1", i), " has shape ",
                   x1[i].shape());
      }
    }
  }
}

void check_outputs(const Call& call, List out) {
  const List x1 = call.inputs[0];
  check_length("out", out, x1);
  ListOverlapCheck overlap(kOp);
  for (std::int64_t i = 0; i < std::ssize(out); ++i) {
    check_same_device(kOp, {"out", i}, out[i], {"x1", 0}, x1[0]);
    check_output(kOp, {"out", i}, out[i], x1[i].dtype(), x1[i].shape());
    overlap.add_output({"out", i}, out[i]);
  }
  overlap.check_outputs();
  for (std::size_t list = 0; list < call.inputs.size(); ++list) {
    if (call.inputs[list].data() == out.data()) continue;
    for (std::int64_t i = 0; i < std::ssize(out); ++i) {
      overlap.check_input({kInputNames[list], i}, call.inputs[list][i]);
    }
  }
}

// `Outputs` is a list of TensorView or of Tensor.
template <class Outputs>
void run(const Call& call, const Outputs& out, const Context& context) {
  if (out.empty()) return;
  const auto& [x1, x2, x3] = call.inputs;
  const int width = size_of(x1[0].dtype());
  ElementwisePlan plan({{width, true}, {width}, {width}, {width}}, out.size());
  for (std::size_t i = 0; i < out.size(); ++i) {
    plan.add(x1[i].shape(), std::array<const TensorView*, 4>{&out[i], &x1[i], &x2[i], &x3[i]});
  }
  if (x1[0].device().type == DeviceType::cuda) {
    return gpu::addcdiv({kOp, x1[0].device(), context}, plan, x1[0].dtype(), call.scalar,
                        call.rounding);
  }
  cpu::addcdiv(kOp, plan, x1[0].dtype(), call.scalar, call.rounding, context);
}

}  // namespace

std::vector<Tensor> foreach_addcdiv(List x1, List x2, List x3, double scalar, Rounding rounding,
                                    const Context& context) {
  const Call call{{x1, x2, x3}, scalar, rounding};
  check_inputs(call);
  std::vector<Tensor> out;
  out.reserve(x1.size());
  for (const TensorView& tensor : x1) {
    out.push_back(allocate_on(kOp, tensor.device(), tensor.dtype(), tensor.shape(), context));
  }
  run(call, out, context);
  return out;
}

void foreach_addcdiv(List x1, List x2, List x3, double scalar, Rounding rounding, List out,
                     const Context& context) {
  const Call call{{x1, x2, x3}, scalar, rounding};
  check_inputs(call);
  check_outputs(call, out);
  run(call, out, context);
}

}  // namespace lanewise

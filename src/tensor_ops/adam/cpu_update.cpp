#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/isa.h"
#include "core/parallel.h"
#include "tensor_ops/adam/backend.h"
#include "tensor_ops/adam/kernels.h"

namespace lanewise::detail {
namespace {

// The last bit of std::pow differs between C libraries, so this multiplies instead.
double power(double base, std::int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 != 0) result *= base;
  }
  return result;
}

AdamCoefficients coefficients_of(const AdamParameter& parameter, double grad_factor) {
  const AdamSettings& s = parameter.settings;
  const std::int64_t step = parameter.step + 1;
  return {.grad_factor = s.maximize ? -grad_factor : grad_factor,
          .coupled_decay = s.decoupled_weight_decay ? 0 : s.weight_decay,
          .beta1 = s.beta1,
          .beta2 = s.beta2,
          .shrink = s.decoupled_weight_decay ? 1 - s.lr * s.weight_decay : 1,
          .step_size = s.lr / (1 - power(s.beta1, step)),
          .root_correction = 1 / std::sqrt(1 - power(s.beta2, step)),
          .eps = s.eps};
}

// A batch holds the parameters of one variant, whatever their settings.
struct Batch {
  AdamVariant variant;
  ElementwisePlan plan;
  std::vector<AdamCoefficients> coefficients;  // There is an entry for each position of the plan.
};

Batch& batch_for(const AdamParameter& parameter, std::size_t expected,
                 std::vector<Batch>& batches) {
  const AdamVariant variant{parameter.param.dtype(), parameter.grad.dtype(),
                            parameter.max_exp_avg_sq.has_value(), parameter.master.has_value()};
  for (Batch& batch : batches) {
    if (batch.variant == variant) return batch;
  }
  std::vector<OperandKind> kinds;
  for (const bool output : {true, false}) {
    kinds.push_back({size_of(variant.param), output});
    kinds.insert(kinds.end(), variant.outputs() - 1, {size_of(parameter.exp_avg.dtype()), output});
  }
  kinds.push_back({size_of(variant.grad)});
  Batch& batch = batches.emplace_back(Batch{variant, ElementwisePlan(kinds, expected), {}});
  batch.coefficients.reserve(expected);
  return batch;
}

}  // namespace

void cpu::adam_update(const char* op, std::span<const AdamParameter> parameters, double grad_factor,
                      const Context& context) {
  const Isa isa = resolve_isa(op, context);
  std::vector<Batch> batches;
  for (const AdamParameter& parameter : parameters) {
    std::array<const TensorView*, 11> operands{&parameter.param, &parameter.exp_avg,
                                               &parameter.exp_avg_sq};
    std::size_t outputs = 3;
    if (parameter.max_exp_avg_sq) operands[outputs++] = &*parameter.max_exp_avg_sq;
    if (parameter.master) operands[outputs++] = &*parameter.master;
    std::copy_n(operands.begin(), outputs, operands.begin() + outputs);
    operands[2 * outputs] = &parameter.grad;

    Batch& batch = batch_for(parameter, parameters.size(), batches);
    batch.plan.add(parameter.param.shape(), std::span(operands).first(2 * outputs + 1));
    batch.coefficients.push_back(coefficients_of(parameter, grad_factor));
  }
  for (const Batch& batch : batches) {
    const AdamKernel kernel = adam_kernel(isa, batch.variant);
    run_elementwise(
        batch.plan, plan_threads(op, context, batch.plan.bytes()),
        [&](const Tile& tile) { kernel(tile, batch.variant, batch.coefficients[tile.position]); });
  }
}

}  // namespace lanewise::detail

#include "lanewise/adam.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/check.h"
#include "core/float_environment.h"
#include "core/overlap.h"
#include "tensor_ops/adam/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "adam_step";
// PyTorch's clip_grad_norm_ adds this to the norm that it divides by.
constexpr double kClipEpsilon = 1e-6;

void check_settings(const AdamParameter& parameter, std::int64_t i) {
  const auto check = [&](const char* name, double value, double begin, double end,
                         const char* wanted) {
    if (value >= begin && value < end) return;
    fail_value(kOp, name, " of ", Name("param", i), " is ", value, ", expected ", wanted);
  };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const AdamSettings& settings = parameter.settings;
  // A schedule that ends at 0, as PyTorch's LinearLR can, may be rounded to just below it.
  constexpr double kLowest = std::numeric_limits<double>::lowest();
  check("lr", settings.lr, kLowest, kInfinity, "a finite number");
  check("weight_decay", settings.weight_decay, kLowest, kInfinity, "a finite number");
  check("eps", settings.eps, 0, kInfinity, "a finite number of at least 0");
  check("beta1", settings.beta1, 0, 1, "at least 0 and less than 1");
  check("beta2", settings.beta2, 0, 1, "at least 0 and less than 1");
  check("step", static_cast<double>(parameter.step), 0, 0x1p62, "at least 0 and less than 2^62");
}

void check_tensors(const AdamParameter& parameter, std::int64_t i, ListOverlapCheck& overlap) {
  const TensorView& param = parameter.param;
  const TensorView& grad = parameter.grad;
  const auto check_written = [&](const char* name, const TensorView& tensor, DType dtype) {
    require_cpu(kOp, {name, i}, tensor);
    check_output(kOp, {name, i}, tensor, dtype, param.shape());
    overlap.add_output({name, i}, tensor);
  };
  if (!is_float(param.dtype()) && !is_complex(param.dtype())) {
    fail_type(kOp, Name("param", i), " has dtype ", param.dtype(),
              ", expected a float or complex dtype");
  }
  check_written("param", param, param.dtype());

  const DType state = size_of(param.dtype()) == 2 ? DType::float32 : param.dtype();
  const bool narrow = state == DType::float32;
  require_cpu(kOp, {"grad", i}, grad);
  if (grad.dtype() != state && !(narrow && is_float(grad.dtype()) && size_of(grad.dtype()) == 2)) {
    fail_type(kOp, Name("grad", i), " has dtype ", grad.dtype(), ", expected ",
              narrow ? "float16, bfloat16 or float32" : name_of(state));
  }
  if (grad.shape() != param.shape()) {
    fail_value(kOp, Name("grad", i), " has shape ", grad.shape(), ", expected ", param.shape());
  }

  check_written("exp_avg", parameter.exp_avg, state);
  check_written("exp_avg_sq", parameter.exp_avg_sq, state);
  if (parameter.max_exp_avg_sq) check_written("max_exp_avg_sq", *parameter.max_exp_avg_sq, state);
  if (!parameter.master) return;
  if (param.dtype() == state) {
    fail_type(kOp, Name("param", i), " has dtype ", state,
              ", but only a 16-bit parameter can have a master copy");
  }
  check_written("master", *parameter.master, state);
}

void check(std::span<const AdamParameter> parameters, const AdamOptions& options) {
  if (options.max_grad_norm && !(*options.max_grad_norm > 0)) {
    fail_value(kOp, "max_grad_norm is ", *options.max_grad_norm, ", expected a positive number");
  }
  if (!(options.grad_scale > 0) || std::isinf(options.grad_scale)) {
    fail_value(kOp, "grad_scale is ", options.grad_scale, ", expected a finite positive number");
  }
  ListOverlapCheck overlap(kOp);
  for (std::int64_t i = 0; i < std::ssize(parameters); ++i) {
    check_settings(parameters[i], i);
    check_tensors(parameters[i], i, overlap);
  }
  overlap.check_outputs();
  for (std::int64_t i = 0; i < std::ssize(parameters); ++i) {
    overlap.check_input({"grad", i}, parameters[i].grad);
  }
}

TensorView parts_of(const TensorView& complex) {
  const DType part = complex.dtype() == DType::complex64 ? DType::float32 : DType::float64;
  Dims shape = complex.shape();
  Dims strides = complex.byte_strides();
  shape.push_back(2);
  strides.push_back(size_of(part));
  return complex.reinterpreted(part, shape, strides);
}

bool has_parts(const AdamParameter& parameter) { return is_complex(parameter.param.dtype()); }

// Views each complex tensor as a real one with a last axis of two.
std::vector<AdamParameter> as_real(std::span<const AdamParameter> parameters) {
  std::vector<AdamParameter> real(parameters.begin(), parameters.end());
  for (AdamParameter& p : real) {
    if (!has_parts(p)) continue;
    for (TensorView* view : {&p.param, &p.grad, &p.exp_avg, &p.exp_avg_sq}) *view = parts_of(*view);
    if (p.max_exp_avg_sq) p.max_exp_avg_sq = parts_of(*p.max_exp_avg_sq);
  }
  return real;
}

AdamResult step_real(std::span<const AdamParameter> parameters, const AdamOptions& options,
                     const Context& context) {
  AdamResult result;
  double clip = 1;
  if (options.max_grad_norm || options.skip_non_finite) {
    const double norm = cpu::gradient_norm(kOp, parameters, context) / options.grad_scale;
    result = {.skipped = !std::isfinite(norm), .grad_norm = norm};
    if (result.skipped) return result;
    if (options.max_grad_norm) clip = std::min(1.0, *options.max_grad_norm / (norm + kClipEpsilon));
  }
  cpu::adam_update(kOp, parameters, clip / options.grad_scale, context);
  return result;
}

}  // namespace

AdamResult adam_step(std::span<AdamParameter> parameters, const AdamOptions& options,
                     const Context& context) {
  const DefaultFloatEnvironment environment;
  check(parameters, options);
  const AdamResult result = std::any_of(parameters.begin(), parameters.end(), has_parts)
                                ? step_real(as_real(parameters), options, context)
                                : step_real(parameters, options, context);
  if (result.skipped) return result;
  for (AdamParameter& parameter : parameters) ++parameter.step;
  return result;
}

}  // namespace lanewise

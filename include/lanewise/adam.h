#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// The hyperparameters have PyTorch's meanings, and the defaults of its AdamW.
struct AdamSettings {
  double lr = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 1e-2;
  /// True shrinks the parameter, as AdamW does. False adds the decay to the gradient, as Adam does.
  bool decoupled_weight_decay = true;
  bool maximize = false;
};

/// Describes one parameter with its gradient and its state. All of its tensors are on the CPU and
/// have one shape. The state is float32 for a 16-bit parameter, and otherwise of its dtype.
struct AdamParameter {
  /// The parameter holds floats or complex numbers, whose two parts count as two parameters.
  TensorView param;
  /// The gradient is only read. It has the dtype of a float64 or complex parameter, and otherwise
  /// it may be float16, bfloat16 or float32.
  TensorView grad;
  /// The two moments start as zeros.
  TensorView exp_avg;
  TensorView exp_avg_sq;
  /// Giving this running maximum, which starts as zeros, selects the AMSGrad variant.
  std::optional<TensorView> max_exp_avg_sq = {};
  /// A 16-bit parameter may have a float32 master copy, which keeps updates that are too small for
  /// 16 bits. An element of the copy that does not round to the parameter's restarts from the
  /// parameter, so the copy may start as zeros.
  std::optional<TensorView> master = {};
  /// This counts the steps that the parameter has taken. adam_step() raises it.
  std::int64_t step = 0;
  AdamSettings settings = {};
};

/// These options apply to all gradients of a step together.
struct AdamOptions {
  /// Clips the gradients to this global L2 norm, and implies `skip_non_finite`.
  std::optional<double> max_grad_norm = {};
  /// Computes the global norm in a first pass, and changes nothing unless it is finite.
  bool skip_non_finite = false;
  /// The gradients are divided by this loss scale before anything else.
  double grad_scale = 1;
};

struct AdamResult {
  bool skipped = false;
  /// This is the global norm before clipping, if the options asked for the first pass.
  std::optional<double> grad_norm = {};
};

/// Takes one step of Adam or AdamW in place, in one parallel pass for each combination of dtypes.
/// No tensor that is written may overlap another tensor, and an error leaves all of them unchanged.
LANEWISE_API AdamResult adam_step(std::span<AdamParameter> parameters,
                                  const AdamOptions& options = {}, const Context& context = {});

}  // namespace lanewise

#pragma once

// These are the two passes of a checked step. Only the CPU has kernels for them.

#include <span>

#include "lanewise/adam.h"

namespace lanewise::detail::cpu {

// Returns the L2 norm of all gradients. The order of its sum depends only on the order, the shapes
// and the strides of the gradients.
double gradient_norm(const char* op, std::span<const AdamParameter> parameters,
                     const Context& context);

// Updates every tensor with its gradient times `grad_factor`. The caller raises the step counts.
void adam_update(const char* op, std::span<const AdamParameter> parameters, double grad_factor,
                 const Context& context);

}  // namespace lanewise::detail::cpu

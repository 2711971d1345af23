#pragma once

// What the operators ask of the CUDA back end, once their arguments have passed the checks. A build
// without CUDA links absent.cpp in its place.

#include <cstdint>
#include <memory>

#include "elementwise/plan.h"
#include "lanewise/context.h"
#include "lanewise/foreach.h"
#include "ops/compare/plan.h"

namespace lanewise::detail::gpu {

// Where a call's work goes.
struct Queue {
  const char* op;
  Device device;
  const Context& context;
};

// Device memory that is allocated and freed in the order of the queue's stream.
std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes);

void swap(const Queue& queue, const TensorView& x, const TensorView& out);

// The plan's operands are the mask, lhs and, unless the test is against a scalar, rhs.
void compare(const Queue& queue, const ElementwisePlan& plan, const Comparison& comparison);

// The plan's operands are out, x1, x2 and x3.
void addcdiv(const Queue& queue, const ElementwisePlan& plan, DType dtype, double scalar,
             Rounding rounding);

}  // namespace lanewise::detail::gpu

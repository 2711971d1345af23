#pragma once

#include <cstdint>
#include <span>

#include "elementwise/plan.h"
#include "tensor_ops/fuse/program.h"

namespace lanewise::detail {

// Runs the program over the operands in `plan`. `scalars` holds the bits of each scalar argument.
void interpret(const Program& program, const ElementwisePlan& plan,
               std::span<const std::uint64_t> scalars, const Context& context);

}  // namespace lanewise::detail

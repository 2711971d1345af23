#pragma once

// The back end gets only calls whose arguments have passed the checks.

#include <cstdint>

#include "core/function_ref.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail::cpu {

// The last `padding` bits of each row of a packed mask do not count.
std::int64_t count_true(const char* op, const TensorView& mask, int padding,
                        const Context& context);

// `reserve` is given the number of kept rows, and returns contiguous memory for them.
void compress(const char* op, const TensorView& mask, const TensorView& x,
              FunctionRef<void*(std::int64_t)> reserve, const Context& context);

}  // namespace lanewise::detail::cpu

#pragma once

// These functions find the lines of a kernel that led to a call, from the stack and the kernel's
// debug information.

#include <vector>

#include "lanewise/ascendc.h"

namespace lanewise::ascendc::detail {

using Stack = std::vector<void*>;

Stack capture_stack();
// Returns the lines that called the function in which `call` lies, innermost first. There are none
// if the kernel has no line tables, or if addr2line is not installed.
std::vector<Line> find_callers(const Stack& stack, const Call& call);

}  // namespace lanewise::ascendc::detail

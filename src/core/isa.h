#pragma once

#include <string_view>

#include "lanewise/context.h"

namespace lanewise::detail {

// Returns the instruction set that a call uses. Refuses one that this machine lacks.
Isa resolve_isa(const char* op, const Context& context);

// Returns the available instruction set with this name, or `automatic` for "auto". `source` names
// the setting in the error.
Isa parse_isa(const char* source, std::string_view name);

// Returns the instruction set that this thread's latest kernel was compiled for. Tests check it.
Isa& last_kernel_isa();

}  // namespace lanewise::detail

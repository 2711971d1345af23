#pragma once

#include <nanobind/nanobind.h>

#include "lanewise/context.h"

namespace lanewise::python {

#ifdef LANEWISE_TEST_HOOKS
// Returns the instruction set that a test has chosen for later calls.
Isa forced_isa();
void bind_test_hooks(nanobind::module_& module);
#else
inline Isa forced_isa() { return Isa::automatic; }
inline void bind_test_hooks(nanobind::module_& /*module*/) {}
#endif

}  // namespace lanewise::python

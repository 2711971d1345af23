#include "bindings/arguments.h"

namespace lanewise::python {

void bind_voxel_map(nb::module_& /*module*/) {}

}  // namespace lanewise::python

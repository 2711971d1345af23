#include "bindings/arguments.h"

namespace lanewise::python {

void bind_sparse(nb::module_& /*module*/) {}

}  // namespace lanewise::python

#include "bindings/arguments.h"

namespace lanewise::python {

void bind_compress(nb::module_& /*module*/) {}

}  // namespace lanewise::python

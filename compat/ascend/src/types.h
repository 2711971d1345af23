#pragma once

// Data types and formats.

#include "acl/acl.h"
#include "lanewise/dtype.h"

namespace lanewise::ascend {

// Fails for an unknown type.
DType to_dtype(aclDataType type);

// The value at `from`, which needs no alignment. `type` is not complex.
double read_real(const void* from, aclDataType type);

// These give the enumerator, such as "ACL_FLOAT16". An unknown value is refused.
const char* spelling(aclDataType type);
const char* spelling(aclFormat format);

}  // namespace lanewise::ascend

#pragma once

// These functions translate ACL's data types and formats.

#include "acl/acl.h"
#include "lanewise/dtype.h"

namespace lanewise::ascend {

// Fails for an unknown type.
DType to_dtype(aclDataType type);

// Reads the value at `from`, which need not be aligned. `type` must not be complex.
double read_real(const void* from, aclDataType type);

// These return the enumerator's name, such as "ACL_FLOAT16", and fail for an unknown value.
const char* spelling(aclDataType type);
const char* spelling(aclFormat format);

}  // namespace lanewise::ascend

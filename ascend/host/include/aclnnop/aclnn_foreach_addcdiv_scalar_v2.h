#pragma once

// These work like the two functions in aclnn_foreach_addcdiv_scalar.h, but take a host scalar of
// any real type.

#include "../aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

aclnnStatus aclnnForeachAddcdivScalarV2GetWorkspaceSize(
    const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,
    const aclScalar* scalar, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);

aclnnStatus aclnnForeachAddcdivScalarV2(void* workspace, uint64_t workspaceSize,
                                        aclOpExecutor* executor, aclrtStream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

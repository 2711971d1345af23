#pragma once

#include "../aclnn/acl_meta.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// Prepares `out[i] = x1[i] + (x2[i] / x3[i]) * scalar` on FLOAT, FLOAT16 or BF16 tensors of rank
/// up to 8. `out` may be `x1`. `scalar` has one real element, which is read when the work runs.
aclnnStatus aclnnForeachAddcdivScalarGetWorkspaceSize(
    const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,
    const aclTensor* scalar, const aclTensorList* out, uint64_t* workspaceSize,
    aclOpExecutor** executor);

/// Queues the work and frees the executor.
aclnnStatus aclnnForeachAddcdivScalar(void* workspace, uint64_t workspaceSize,
                                      aclOpExecutor* executor, aclrtStream stream);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#pragma once

// These descriptors describe the arguments of operators. A descriptor may be destroyed as soon as
// the call that takes it returns. The create calls copy their arguments, and return null on
// failure.

#include "../acl/acl.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef int aclnnStatus;
typedef struct aclOpExecutor aclOpExecutor;
typedef struct aclScalar aclScalar;
typedef struct aclTensor aclTensor;
typedef struct aclTensorList aclTensorList;

static const int ACLNN_SUCCESS = 0;
static const int ACLNN_ERR_PARAM_NULLPTR = 161001;
static const int ACLNN_ERR_PARAM_INVALID = 161002;
static const int ACLNN_ERR_RUNTIME_ERROR = 361001;
static const int ACLNN_ERR_INNER = 561000;

/// `stride` and `offset` count elements and are not negative. A null `stride` means contiguous.
aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData);
aclScalar* aclCreateScalar(void* value, aclDataType dataType);
aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size);

aclnnStatus aclDestroyTensor(const aclTensor* tensor);
aclnnStatus aclDestroyScalar(const aclScalar* scalar);
/// Destroys the list's tensors too.
aclnnStatus aclDestroyTensorList(const aclTensorList* list);

/// The caller frees the arrays from these two with delete[].
aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** viewDims, uint64_t* viewDimsNum);
aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** strides, uint64_t* stridesNum);
aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#pragma once

// This is Lanewise's stand-in for AsdSip's swapLast2Axes.

// Programs written for AsdSip expect this header to include these three.
#include <complex>
#include <cstdio>
#include <cstdlib>

#include "aclnn/acl_meta.h"

#pragma GCC visibility push(default)
namespace AsdSip {

/// A status is 0, or one of the ACL_ERROR_ codes.
using AspbStatus = int;

constexpr AspbStatus NO_ERROR = 0;
namespace ErrorType {
constexpr AspbStatus ACL_SUCCESS = 0;
}

/// Reports a workspace size that is never 0. The first overload also checks the shapes, dtypes and
/// formats.
AspbStatus swapLast2AxesGetWorkspaceSize(const aclTensor* inTensor, aclTensor* outTensor,
                                         size_t* size);
AspbStatus swapLast2AxesGetWorkspaceSize(size_t* size);

/// Queues `out[k, y, x] = in[k, x, y]`. Both tensors are COMPLEX64 in ND format, with rank 2 or 3
/// and at most 3,600,000,000 elements.
AspbStatus swapLast2Axes(const aclTensor* inTensor, aclTensor* outTensor, void* stream,
                         void* workspace = nullptr);

}  // namespace AsdSip
#pragma GCC visibility pop

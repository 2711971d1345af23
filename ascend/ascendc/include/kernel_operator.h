#pragma once

// This is Lanewise's stand-in for Ascend C's vector core. It needs C++17.

#include <cstdio>

#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/copies.h"
#include "lanewise/ascendc/lists.h"
#include "lanewise/ascendc/operators.h"
#include "lanewise/ascendc/pipe.h"
#include "lanewise/ascendc/reductions.h"
#include "lanewise/ascendc/selection.h"
#include "lanewise/ascendc/sorts.h"
#include "lanewise/ascendc/system.h"

// Sources test these to learn that they run on a CPU.
#ifndef ASCENDC_CPU_DEBUG
#define ASCENDC_CPU_DEBUG 1
#endif
#ifndef __CCE_KT_TEST__
#define __CCE_KT_TEST__ 1
#endif
// This number names the architecture of the 910B.
#ifndef __CCE_AICORE__
#define __CCE_AICORE__ 220
#endif

// Kernels compare ORIG_DTYPE_<ARG> and FORMAT_<ARG> with these in #if, where a name that is not
// defined would count as 0. Their values are those of aclDataType and aclFormat.
#define DT_FLOAT 0
#define DT_FLOAT16 1
#define DT_INT8 2
#define DT_INT32 3
#define DT_UINT8 4
#define DT_INT16 6
#define DT_UINT16 7
#define DT_UINT32 8
#define DT_INT64 9
#define DT_UINT64 10
#define DT_DOUBLE 11
#define DT_BOOL 12
#define DT_COMPLEX64 16
#define DT_COMPLEX128 17
#define DT_BF16 27
#define FORMAT_NCHW 0
#define FORMAT_NHWC 1
#define FORMAT_ND 2
#define FORMAT_NC1HWC0 3
#define FORMAT_FRACTAL_NZ 29
#define FORMAT_NCDHW 30
#define FORMAT_NCL 47

#define PRINTF printf

namespace lanewise::ascendc::detail {

template <class T>
constexpr bool kIsShortFloat = std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>;

// The C library's printf cannot take half or bfloat16_t. Argument-dependent lookup finds this
// overload for an argument of either type.
template <class... Values, class = std::enable_if_t<(kIsShortFloat<Values> || ...)>>
int printf(const char* format, Values... values) {
  return std::printf(format, std::conditional_t<kIsShortFloat<Values>, float, Values>(values)...);
}

}  // namespace lanewise::ascendc::detail

namespace AscendC {
using detail::printf;
using std::printf;
}  // namespace AscendC

// This was the namespace's name until 2023.
namespace tik2 = AscendC;  // NOLINT(misc-unused-alias-decls)

// The header that is generated for this entry, which a macro defines, must not take its parameters
// for named structs.

#include "fill_types.h"
#include "kernel_operator.h"

#define DEFINE_FILL(count)                                                                    \
  extern "C" __global__ __aicore__ void fill_##count(GM_ADDR x, Sign sign, Filling filling) { \
    AscendC::GlobalTensor<int32_t> output;                                                    \
    output.SetGlobalBuffer((__gm__ int32_t*)x);                                               \
    output.SetValue(0, sign == Sign::minus ? -filling.value : filling.value);                 \
  }

DEFINE_FILL(one)

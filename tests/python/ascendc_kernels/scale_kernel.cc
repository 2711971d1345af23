#include "kernel_operator.h"

extern "C" __global__ __aicore__ void scale(GM_ADDR x, GM_ADDR y, GM_ADDR workspace,
                                            GM_ADDR tiling) {
  GET_TILING_DATA(data, tiling);
  AscendC::GlobalTensor<DTYPE_X> input, output;
  input.SetGlobalBuffer((__gm__ DTYPE_X*)x);
  output.SetGlobalBuffer((__gm__ DTYPE_Y*)y);
  for (int i = 0; i < data.size && AscendC::GetBlockIdx() == 0; ++i)
    output.SetValue(i, input.GetValue(i) * data.factors[0] * data.factors[1]);
}

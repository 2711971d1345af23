// This kernel is in the style of an operator project. Its build supplies the tiling struct.

#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void scale(GM_ADDR x, /* The output, (of x's size). */ GM_ADDR y,
                                            GM_ADDR tiling) {
  GET_TILING_DATA(data, tiling);
  const ScaleShare share = data.share;
  half factor = data.factors[0];
  if (TILING_KEY_IS(7)) factor = data.factors[1];

  const uint64_t length = share.tiles * share.tileLength;
  GlobalTensor<half> input, output;
  input.SetGlobalBuffer((__gm__ half*)x + GetBlockIdx() * length, length);
  output.SetGlobalBuffer((__gm__ half*)y + GetBlockIdx() * length, length);
  TPipe pipe;
  TQue<TPosition::VECIN, 1> queue;
  pipe.InitBuffer(queue, 2, share.tileLength * sizeof(half));
  for (uint64_t start = 0; start < length; start += share.tileLength) {
    LocalTensor<half> tile = queue.AllocTensor<half>();
    DataCopy(tile, input[start], share.tileLength);
    queue.EnQue(tile);
    tile = queue.DeQue<half>();
    Muls(tile, tile, factor, share.tileLength);
    SetFlag<HardEvent::V_MTE3>(EVENT_ID0);
    WaitFlag<HardEvent::V_MTE3>(EVENT_ID0);
    DataCopy(output[start], tile, share.tileLength);
    SetFlag<HardEvent::MTE3_V>(EVENT_ID0);
    WaitFlag<HardEvent::MTE3_V>(EVENT_ID0);
    queue.FreeTensor(tile);
  }
}

// The build rewrites the three chevrons, but clang-tidy sees them as they are.
#ifndef __clang_analyzer__
void scale_do(uint32_t blocks, void* stream, uint8_t* x, uint8_t* y, uint8_t* tiling) {
  scale<<<blocks, nullptr, stream>>>(x, y, tiling);
}
#endif

// z = x + y for float32, in Ascend C. Each core takes every GetBlockNum()-th tile.

#include "kernel_operator.h"

using namespace AscendC;

extern "C" __global__ __aicore__ void add(__gm__ float* x, __gm__ float* y, __gm__ float* z,
                                          int64_t size) {
  constexpr int64_t TILE = 1024;
  GlobalTensor<float> xs, ys, zs;
  xs.SetGlobalBuffer(x, size);
  ys.SetGlobalBuffer(y, size);
  zs.SetGlobalBuffer(z, size);
  TPipe pipe;
  TQue<TPosition::VECIN, 1> in;
  TQue<TPosition::VECOUT, 1> out;
  pipe.InitBuffer(in, 2, 2 * TILE * sizeof(float));
  pipe.InitBuffer(out, 2, TILE * sizeof(float));
  for (int64_t at = GetBlockIdx() * TILE; at < size; at += GetBlockNum() * TILE) {
    const int64_t count = min(size - at, TILE);
    const DataCopyExtParams burst(1, count * sizeof(float), 0, 0, 0);
    LocalTensor<float> terms = in.AllocTensor<float>();
    DataCopyPad(terms, xs[at], burst, {});
    DataCopyPad(terms[TILE], ys[at], burst, {});
    in.EnQue(terms);
    terms = in.DeQue<float>();
    LocalTensor<float> sums = out.AllocTensor<float>();
    Add(sums, terms, terms[TILE], count);
    out.EnQue(sums);
    in.FreeTensor(terms);
    sums = out.DeQue<float>();
    DataCopyPad(zs[at], sums, burst);
    out.FreeTensor(sums);
  }
}

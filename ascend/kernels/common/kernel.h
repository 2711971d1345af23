#pragma once

// Helpers for all the kernels.

#include "kernel_operator.h"

namespace common {

using namespace AscendC;

// One buffer of a queue is copied while the vector unit works on the other.
constexpr int32_t BUFFERS = 2;

template <class T>
__aicore__ inline T Smaller(T a, T b) {
  return a < b ? a : b;
}

// This core's share of `count` items is [ShareBegin, ShareEnd).
__aicore__ inline int64_t ShareBegin(int64_t count) {
  return count * GetBlockIdx() / GetBlockNum();
}
__aicore__ inline int64_t ShareEnd(int64_t count) {
  return count * (GetBlockIdx() + 1) / GetBlockNum();
}

template <class T>
__aicore__ inline GlobalTensor<T> GlobalAt(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer(reinterpret_cast<__gm__ T*>(address));
  return tensor;
}

// A buffer that lasts until the pipe is reset.
template <class T>
__aicore__ inline LocalTensor<T> NewLocal(int32_t elements) {
  TBuf<TPosition::VECCALC> buffer;
  GetTPipePtr()->InitBuffer(buffer, elements * sizeof(T));
  return buffer.Get<T>();
}

// With HardEvent::A_B, later calls on pipe B wait for the earlier ones on pipe A.
template <HardEvent event>
__aicore__ inline void Order() {
  const TEventID id = GetTPipePtr()->FetchEventID(event);
  SetFlag<event>(id);
  WaitFlag<event>(id);
}

// These two copy exactly `count` elements, and wait for nothing.
template <class T>
__aicore__ inline void Load(const LocalTensor<T>& dst, const GlobalTensor<T>& src, int32_t count) {
  if (count > 0)
    DataCopyPad(dst, src, DataCopyExtParams(1, count * sizeof(T), 0, 0, 0),
                DataCopyPadExtParams<T>());
}

template <class T>
__aicore__ inline void Store(const GlobalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {
  if (count > 0) DataCopyPad(dst, src, DataCopyExtParams(1, count * sizeof(T), 0, 0, 0));
}

template <class T, class Queue>
__aicore__ inline void LoadInto(Queue& queue, const GlobalTensor<T>& src, int32_t count) {
  const LocalTensor<T> tile = queue.template AllocTensor<T>();
  Load(tile, src, count);
  queue.EnQue(tile);
}

template <class T, class Queue>
__aicore__ inline void StoreFrom(Queue& queue, const GlobalTensor<T>& dst, int32_t count) {
  LocalTensor<T> tile = queue.template DeQue<T>();
  Store(dst, tile, count);
  queue.FreeTensor(tile);
}

}  // namespace common

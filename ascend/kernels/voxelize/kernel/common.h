#pragma once

// Types and helpers that the stages of the kernel share.
//
// Outside the queue of tiles, copies are ordered with PIPE_ALL barriers, which are simple and slow.
// The order of vector and scalar instructions is left to the compiler's automatic synchronisation.

#include "kernel_operator.h"
#include "tiling.h"

struct VoxelizationParams {
  VoxelizationTiling tiling;
  GM_ADDR workspace;
  GM_ADDR voxelCount;  // Receives one int32.
};

namespace voxelization {

using namespace AscendC;

// The points of one tile that lie in the grid, in their order.
struct Tile {
  int32_t index;
  int32_t kept;
  LocalTensor<float> points;   // All points of the tile.
  LocalTensor<int32_t> rows;   // The row of each kept point among them.
  LocalTensor<int32_t> cells;  // (z * grid[1] + y) * grid[0] + x.
};

__aicore__ inline int32_t Smaller(int32_t a, int32_t b) { return a < b ? a : b; }

// This core's share of `count` items is [ShareBegin, ShareEnd).
__aicore__ inline int32_t ShareBegin(int64_t count) {
  return count * GetBlockIdx() / GetBlockNum();
}
__aicore__ inline int32_t ShareEnd(int64_t count) {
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

// Starts to copy rows that are adjacent in global memory. In `dst`, each row starts at a multiple
// of 32 bytes.
template <class T>
__aicore__ inline void StartLoad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                                 int32_t rows, int32_t rowLength) {
  const DataCopyExtParams params(rows, rowLength * sizeof(T), 0, 0, 0);
  DataCopyPad(dst, src, params, DataCopyPadExtParams<T>());
}

template <class T>
__aicore__ inline void Load(const LocalTensor<T>& dst, const GlobalTensor<T>& src, int32_t count) {
  if (count == 0) return;
  PipeBarrier<PIPE_ALL>();
  StartLoad(dst, src, 1, count);
  PipeBarrier<PIPE_ALL>();
}

template <class T>
__aicore__ inline void Store(const GlobalTensor<T>& dst, const LocalTensor<T>& src, int32_t count) {
  if (count == 0) return;
  PipeBarrier<PIPE_ALL>();
  DataCopyPad(dst, src, DataCopyExtParams(1, count * sizeof(T), 0, 0, 0));
  PipeBarrier<PIPE_ALL>();
}

// Reads and writes single words of global memory with DataCopyPad. GetValue and SetValue would go
// through the scalar cache, which is not coherent between cores.
class Words {
 public:
  __aicore__ inline Words() : word_(NewLocal<int32_t>(1)) {}

  __aicore__ inline int32_t Read(const GlobalTensor<int32_t>& from) {
    Load(word_, from, 1);
    return word_.GetValue(0);
  }

  __aicore__ inline void Write(const GlobalTensor<int32_t>& to, int32_t value) {
    word_.SetValue(0, value);
    Store(to, word_, 1);
  }

 private:
  LocalTensor<int32_t> word_;
};

// Packs the elements whose bit is set, and returns their number.
__aicore__ inline int32_t Compact(const LocalTensor<int32_t>& dst, const LocalTensor<int32_t>& src,
                                  const LocalTensor<uint16_t>& bits, int32_t count) {
  uint64_t kept = 0;
  GatherMask(dst, src, bits.ReinterpretCast<uint32_t>(), true, count, {1, 1, 8, 8}, kept);
  return kept;
}

// Waits for all cores, and frees the Unified Buffer for the next stage.
__aicore__ inline void EndStage() {
  PipeBarrier<PIPE_ALL>();
  SyncAll();
  GetTPipePtr()->Reset();
}

}  // namespace voxelization

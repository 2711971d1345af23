#pragma once

// Types and helpers that the stages of the kernel share.
//
// The compiler's automatic synchronisation orders scalar accesses against every pipe, and vector
// calls against each other. Flags are needed only between copies and vector calls.

#include "../../common/kernel.h"
#include "../tiling.h"

struct VoxelizationParams {
  VoxelizationTiling tiling;
  GM_ADDR workspace;
  GM_ADDR voxelCount;  // Receives one int32.
};

namespace voxelization {

using namespace common;

// The points of one tile that lie in the grid, in their order.
struct Tile {
  int32_t index;
  int32_t kept;
  LocalTensor<float> points;   // All points of the tile.
  LocalTensor<int32_t> rows;   // The row of each kept point among them.
  LocalTensor<int32_t> cells;  // (z * grid[1] + y) * grid[0] + x.
};

// Reads and writes single words of global memory with DataCopyPad. GetValue and SetValue would go
// through the scalar cache, which is not coherent between cores.
class Words {
 public:
  __aicore__ inline Words() : in_(NewLocal<int32_t>(1)), out_(NewLocal<int32_t>(1)) {}

  __aicore__ inline int32_t Read(const GlobalTensor<int32_t>& from) {
    Load(in_, from, 1);
    return in_.GetValue(0);
  }

  __aicore__ inline void Write(const GlobalTensor<int32_t>& to, int32_t value) {
    out_.SetValue(0, value);
    Store(to, out_, 1);
  }

 private:
  // With a buffer for each direction, a copy in never waits for a copy out.
  LocalTensor<int32_t> in_;
  LocalTensor<int32_t> out_;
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
  SyncAll();
  GetTPipePtr()->Reset();
}

}  // namespace voxelization

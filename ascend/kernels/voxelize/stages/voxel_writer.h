#pragma once

#include "common.h"

namespace voxelization {

// Builds consecutive voxels in the Unified Buffer, and writes each batch of them in three bursts.
class VoxelWriter {
 public:
  struct Outputs {
    GlobalTensor<float> voxels;
    GlobalTensor<int32_t> coors;
    GlobalTensor<int32_t> numPoints;
  };

  __aicore__ inline VoxelWriter(const VoxelizationTiling& tiling, const Outputs& outputs,
                                int32_t firstRow)
      : tiling_(tiling),
        outputs_(outputs),
        firstRow_(firstRow),
        paddedColumns_(AlignUp(tiling.columns, B32_DATA_NUM_PER_BLOCK)) {
    const int32_t points = tiling.batchVoxels * tiling.maxPoints;
    padded_ = NewLocal<float>(points * paddedColumns_);
    packed_ = NewLocal<float>(points * tiling.columns);
    offsets_ = NewLocal<uint32_t>(points * tiling.columns);
    coors_ = NewLocal<int32_t>(tiling.batchVoxels * 3);
    counts_ = NewLocal<int32_t>(tiling.batchVoxels);
    for (int32_t i = 0; i < points * tiling.columns; ++i) {
      offsets_.SetValue(i,
                        (i / tiling.columns * paddedColumns_ + i % tiling.columns) * sizeof(float));
    }
    Clear();
  }

  // The output row of the voxel that is being built.
  __aicore__ inline int32_t Row() const { return firstRow_ + size_; }

  // Copies adjacent points into that voxel, from `slot` on.
  __aicore__ inline void AddPoints(int32_t slot, const GlobalTensor<float>& points, int32_t count) {
    DataCopyPad(padded_[(size_ * tiling_.maxPoints + slot) * paddedColumns_], points,
                DataCopyExtParams(count, tiling_.columns * sizeof(float), 0, 0, 0),
                DataCopyPadExtParams<float>());
  }

  __aicore__ inline void EndVoxel(int32_t cell, int32_t count) {
    coors_.SetValue(3 * size_, cell / tiling_.grid[0] / tiling_.grid[1]);
    coors_.SetValue(3 * size_ + 1, cell / tiling_.grid[0] % tiling_.grid[1]);
    coors_.SetValue(3 * size_ + 2, cell % tiling_.grid[0]);
    counts_.SetValue(size_, count);
    if (++size_ == tiling_.batchVoxels) Flush();
  }

  __aicore__ inline void Flush() {
    if (size_ == 0) return;
    const int32_t voxelFloats = tiling_.maxPoints * tiling_.columns;
    const int64_t row = firstRow_;
    // The last batch has left packed_, since EndVoxel waited for the copy that followed it.
    Order<HardEvent::MTE2_V>();
    Gather(packed_, padded_, offsets_, 0, size_ * voxelFloats);
    Order<HardEvent::V_MTE3>();
    Store(outputs_.voxels[row * voxelFloats], packed_, size_ * voxelFloats);
    Store(outputs_.coors[row * 3], coors_, size_ * 3);
    Store(outputs_.numPoints[row], counts_, size_);
    firstRow_ += size_;
    size_ = 0;
    Clear();
  }

 private:
  __aicore__ inline void Clear() {
    Duplicate(padded_, 0.0F, tiling_.batchVoxels * tiling_.maxPoints * paddedColumns_);
    Order<HardEvent::V_MTE2>();
  }

  const VoxelizationTiling& tiling_;
  Outputs outputs_;
  int32_t firstRow_;
  int32_t paddedColumns_;
  int32_t size_ = 0;
  LocalTensor<float> padded_;  // Points arrive padded, as copies are aligned to 32 bytes.
  LocalTensor<float> packed_;
  LocalTensor<uint32_t> offsets_;  // Where each float of packed_ lies in padded_.
  LocalTensor<int32_t> coors_;
  LocalTensor<int32_t> counts_;
};

}  // namespace voxelization

#pragma once

#include "sorting.h"
#include "voxel_writer.h"

namespace voxelization {

// Turns the sorted records into voxels. Each record stands for a piece of a voxel: points that are
// adjacent in `points`. Its id is start * longest + count - 1. The pre-sorted method's pieces are
// single points of the input, and the hash method's are what a table held when it was flushed.
class SortedPieces {
 public:
  __aicore__ inline SortedPieces(const VoxelizationParams& params, int32_t side,
                                 const GlobalTensor<float>& points, int32_t longest)
      : tiling_(params.tiling),
        runs_(params, side),
        points_(points),
        longest_(longest),
        chunk_(NewLocal<int32_t>(2 * CHUNK_RECORDS)) {
    count_ = words_.Read(runs_.lengths);
  }

  // Marks each voxel's first point in `heads` with the position of its first record plus 1.
  __aicore__ inline void MarkHeads(const GlobalTensor<int32_t>& heads) {
    const int32_t begin = ShareBegin(count_);
    const int32_t end = ShareEnd(count_);
    int32_t previous = begin > 0 && begin < end ? words_.Read(runs_.Record(begin - 1)) : -1;
    for (int32_t first = begin; first < end; first += CHUNK_RECORDS) {
      const int32_t length = Smaller(end - first, CHUNK_RECORDS);
      Load(chunk_, runs_.Record(first), 2 * length);
      for (int32_t i = 0; i < length; ++i) {
        const int32_t cell = chunk_.GetValue(2 * i);
        if (cell != previous)
          words_.Write(heads[chunk_.GetValue(2 * i + 1) / longest_], first + i + 1);
        previous = cell;
      }
    }
  }

  __aicore__ inline void Build(int32_t head, VoxelWriter& writer) {
    static_assert(MAX_BATCH_FLOATS / 8 <= CHUNK_RECORDS, "a voxel's records must fit one chunk");
    const int32_t first = head - 1;
    const int32_t length = Smaller(count_ - first, tiling_.maxPoints);
    Load(chunk_, runs_.Record(first), 2 * length);
    const int32_t cell = chunk_.GetValue(0);
    int32_t filled = 0;
    for (int32_t i = 0; i < length && filled < tiling_.maxPoints && chunk_.GetValue(2 * i) == cell;
         ++i) {
      const int32_t id = chunk_.GetValue(2 * i + 1);
      const int32_t count = Smaller(id % longest_ + 1, tiling_.maxPoints - filled);
      writer.AddPoints(filled, points_[int64_t{id / longest_} * tiling_.columns], count);
      filled += count;
    }
    writer.EndVoxel(cell, filled);
  }

 private:
  const VoxelizationTiling& tiling_;
  Runs runs_;
  GlobalTensor<float> points_;
  int32_t longest_;
  int32_t count_;
  LocalTensor<int32_t> chunk_;
  Words words_;
};

}  // namespace voxelization

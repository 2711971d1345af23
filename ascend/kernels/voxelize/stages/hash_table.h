#pragma once

#include "sorting.h"

namespace voxelization {

// Gathers the points of a core's tiles into voxels in the Unified Buffer. When the table holds a
// tile's worth of points, it is flushed: the points go to the workspace voxel by voxel, with one
// record for each voxel. A cell may thus have a piece in several flushes, which SortedPieces joins.
class HashTable {
 public:
  __aicore__ inline explicit HashTable(const VoxelizationParams& params)
      : tiling_(params.tiling),
        runs_(params),
        staged_(GlobalAt<float>(params.workspace + tiling_.staged)),
        run_(ShareBegin(tiling_.tileCount)) {
    const int32_t capacity = tiling_.tilePoints;
    buckets_ = NewLocal<int32_t>(BUCKETS);
    cells_ = NewLocal<int32_t>(capacity);
    counts_ = NewLocal<int32_t>(capacity);
    ids_ = NewLocal<int32_t>(capacity);
    owners_ = NewLocal<int32_t>(capacity);
    points_ = NewLocal<float>(capacity * tiling_.columns);
    grouped_ = NewLocal<float>(capacity * tiling_.columns);
    Duplicate(buckets_, EMPTY, BUCKETS);
  }

  __aicore__ inline void Add(const Tile& tile) {
    for (int32_t i = 0; i < tile.kept; ++i) {
      const int32_t voxel = FindOrOpen(tile.cells.GetValue(i));
      const int32_t count = counts_.GetValue(voxel);
      if (count == tiling_.maxPoints) continue;
      counts_.SetValue(voxel, count + 1);
      owners_.SetValue(pointCount_, voxel);
      CopyPoint(points_, pointCount_, tile.points, tile.rows.GetValue(i));
      if (++pointCount_ == tiling_.tilePoints) Flush();
    }
  }

  // Writes the remaining runs, some of which may be empty. The core has one run for each of its
  // tiles, and each earlier flush took a tile's worth of points, so it never runs out of runs.
  __aicore__ inline void Finish() {
    while (run_ < ShareEnd(tiling_.tileCount)) Flush();
  }

 private:
  static constexpr int32_t BUCKET_BITS = 11;
  static constexpr int32_t BUCKETS = 1 << BUCKET_BITS;
  static constexpr int32_t EMPTY = -1;
  static_assert(BUCKETS >= 2 * MAX_TILE_POINTS, "probes stay short in a table that is half empty");

  __aicore__ inline int32_t FindOrOpen(int32_t cell) {
    int32_t bucket = static_cast<uint32_t>(cell) * 2654435761U >> (32 - BUCKET_BITS);
    for (;; bucket = (bucket + 1) % BUCKETS) {
      const int32_t voxel = buckets_.GetValue(bucket);
      if (voxel == EMPTY) break;
      if (cells_.GetValue(voxel) == cell) return voxel;
    }
    buckets_.SetValue(bucket, voxelCount_);
    cells_.SetValue(voxelCount_, cell);
    counts_.SetValue(voxelCount_, 0);
    return voxelCount_++;
  }

  __aicore__ inline void CopyPoint(const LocalTensor<float>& dst, int32_t to,
                                   const LocalTensor<float>& src, int32_t from) const {
    const int32_t columns = tiling_.columns;
    for (int32_t c = 0; c < columns; ++c)
      dst.SetValue(to * columns + c, src.GetValue(from * columns + c));
  }

  // Voxels are written in order of creation, so the pieces are in the order of their first points.
  __aicore__ inline void Flush() {
    const int32_t start = run_ * tiling_.tilePoints;
    // From here on, counts_ holds where each voxel's next point goes.
    for (int32_t voxel = 0, place = 0; voxel < voxelCount_; ++voxel) {
      const int32_t count = counts_.GetValue(voxel);
      ids_.SetValue(voxel, (start + place) * tiling_.maxPoints + count - 1);
      counts_.SetValue(voxel, place);
      place += count;
    }
    for (int32_t i = 0; i < pointCount_; ++i) {
      const int32_t voxel = owners_.GetValue(i);
      const int32_t place = counts_.GetValue(voxel);
      counts_.SetValue(voxel, place + 1);
      CopyPoint(grouped_, place, points_, i);
    }
    Store(staged_[int64_t{start} * tiling_.columns], grouped_, pointCount_ * tiling_.columns);
    runs_.Write(run_++, cells_, ids_, voxelCount_);
    Duplicate(buckets_, EMPTY, BUCKETS);
    voxelCount_ = 0;
    pointCount_ = 0;
  }

  const VoxelizationTiling& tiling_;
  RunWriter runs_;
  GlobalTensor<float> staged_;
  int32_t run_;
  int32_t voxelCount_ = 0;
  int32_t pointCount_ = 0;
  LocalTensor<int32_t> buckets_;  // The number of a voxel, or EMPTY.
  LocalTensor<int32_t> cells_;    // These three have an element for each voxel.
  LocalTensor<int32_t> counts_;
  LocalTensor<int32_t> ids_;
  LocalTensor<int32_t> owners_;  // The voxel of each point.
  LocalTensor<float> points_;
  LocalTensor<float> grouped_;
};

}  // namespace voxelization

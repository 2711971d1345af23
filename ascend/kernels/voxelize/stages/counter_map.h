#pragma once

// The atomic method. Each cell of the grid has two words in the workspace.
// - The first counts the cell's points, and so gives each point a slot.
// - The second finds the cell's first point, so that the same voxels survive `maxVoxels` however
//   the cores run. Once the voxel has a row, it holds -1 - row.

#include "voxel_writer.h"

namespace voxelization {

class CounterMap {
 public:
  __aicore__ inline explicit CounterMap(const VoxelizationParams& params)
      : tiling_(params.tiling),
        counters_(reinterpret_cast<__gm__ int32_t*>(params.workspace + tiling_.counters)),
        map_(GlobalAt<int32_t>(params.workspace + tiling_.counters)),
        slots_(GlobalAt<int32_t>(params.workspace + tiling_.records[0])),
        opened_(GlobalAt<int32_t>(params.workspace + tiling_.records[1])),
        openedCounts_(GlobalAt<int32_t>(params.workspace + tiling_.lengths[0])),
        localSlots_(NewLocal<int32_t>(tiling_.tilePoints)),
        localOpened_(NewLocal<int32_t>(tiling_.tilePoints)) {}

  __aicore__ inline void Clear() {
    const int32_t cells = tiling_.grid[0] * tiling_.grid[1] * tiling_.grid[2];
    GlobalTensor<int32_t> share = Entry(ShareBegin(cells));
    InitGlobalMemory(share, int64_t{2} * (ShareEnd(cells) - ShareBegin(cells)), 0);
  }

  // Claims a slot for each point, and records each cell in which this tile claimed slot 0.
  __aicore__ inline void Add(const Tile& tile) {
    const int32_t start = tile.index * tiling_.tilePoints;
    int32_t opened = 0;
    SetAtomicMax<int32_t>();
    for (int32_t i = 0; i < tile.kept; ++i) {
      const int32_t cell = tile.cells.GetValue(i);
      const int32_t slot = AtomicAdd(counters_ + int64_t{2} * cell, 1);
      localSlots_.SetValue(i, slot);
      if (slot == 0) localOpened_.SetValue(opened++, cell);
      // The map starts as zeros, so an atomic minimum of the index would not work. The first point
      // is instead the one whose distance from the end of the cloud is the atomic maximum.
      words_.Write(Entry(cell)[1], tiling_.pointCount - (start + tile.rows.GetValue(i)));
    }
    SetAtomicNone();
    Store(slots_[start], localSlots_, tile.kept);
    Store(opened_[start], localOpened_, opened);
    words_.Write(openedCounts_[tile.index], opened);
  }

  // Marks each voxel's first point in `heads` with its cell number plus 1.
  __aicore__ inline void MarkHeads(const GlobalTensor<int32_t>& heads) {
    for (int32_t tile = ShareBegin(tiling_.tileCount); tile < ShareEnd(tiling_.tileCount); ++tile) {
      const int32_t opened = words_.Read(openedCounts_[tile]);
      Load(localOpened_, opened_[tile * tiling_.tilePoints], opened);
      for (int32_t i = 0; i < opened; ++i) {
        const int32_t cell = localOpened_.GetValue(i);
        words_.Write(heads[tiling_.pointCount - words_.Read(Entry(cell)[1])], cell + 1);
      }
    }
  }

  // Writes the voxel without points. PointPlacer adds them.
  __aicore__ inline void Build(int32_t head, VoxelWriter& writer) {
    const int32_t cell = head - 1;
    words_.Write(Entry(cell)[1], -1 - writer.Row());
    writer.EndVoxel(cell, Smaller(words_.Read(Entry(cell)), tiling_.maxPoints));
  }

  __aicore__ inline const LocalTensor<int32_t>& LoadSlots(const Tile& tile) {
    Load(localSlots_, slots_[tile.index * tiling_.tilePoints], tile.kept);
    return localSlots_;
  }

  // Returns the output row of a cell's voxel. It is negative for a voxel that `maxVoxels` dropped.
  __aicore__ inline int32_t RowOf(int32_t cell) { return -1 - words_.Read(Entry(cell)[1]); }

 private:
  __aicore__ inline GlobalTensor<int32_t> Entry(int64_t cell) const { return map_[2 * cell]; }

  const VoxelizationTiling& tiling_;
  __gm__ int32_t* counters_;
  GlobalTensor<int32_t> map_;
  GlobalTensor<int32_t> slots_;
  GlobalTensor<int32_t> opened_;
  GlobalTensor<int32_t> openedCounts_;
  LocalTensor<int32_t> localSlots_;
  LocalTensor<int32_t> localOpened_;
  Words words_;
};

// Writes each point to the slot that it claimed, unless its voxel was full.
class PointPlacer {
 public:
  __aicore__ inline PointPlacer(const VoxelizationParams& params, const GlobalTensor<float>& voxels)
      : tiling_(params.tiling),
        map_(params),
        voxels_(voxels),
        point_(NewLocal<float>(tiling_.columns)) {}

  __aicore__ inline void Add(const Tile& tile) {
    const int32_t columns = tiling_.columns;
    const LocalTensor<int32_t>& slots = map_.LoadSlots(tile);
    for (int32_t i = 0; i < tile.kept; ++i) {
      const int32_t slot = slots.GetValue(i);
      if (slot >= tiling_.maxPoints) continue;
      const int64_t row = map_.RowOf(tile.cells.GetValue(i));
      if (row < 0) continue;
      const int32_t from = tile.rows.GetValue(i) * columns;
      for (int32_t c = 0; c < columns; ++c) point_.SetValue(c, tile.points.GetValue(from + c));
      Store(voxels_[(row * tiling_.maxPoints + slot) * columns], point_, columns);
    }
  }

 private:
  const VoxelizationTiling& tiling_;
  CounterMap map_;
  GlobalTensor<float> voxels_;
  LocalTensor<float> point_;
};

}  // namespace voxelization

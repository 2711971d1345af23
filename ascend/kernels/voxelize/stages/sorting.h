#pragma once

// Sorts records of (cell, id) across all cores: each tile becomes a sorted run, and the runs are
// then merged four at a time. The sorts take only float keys, but int32 cells that are not negative
// have the same order when they are viewed as floats. Records of one cell stay in the order of
// their points.

#include "common.h"

namespace voxelization {

constexpr int32_t CHUNK_RECORDS = 1024;

// One of the two buffers ("sides") between which the merge passes alternate. Run r starts at record
// r * tilePoints.
struct Runs {
  __aicore__ inline Runs(const VoxelizationParams& params, int32_t side)
      : records(GlobalAt<int32_t>(params.workspace + params.tiling.records[side])),
        lengths(GlobalAt<int32_t>(params.workspace + params.tiling.lengths[side])) {}

  __aicore__ inline GlobalTensor<int32_t> Record(int64_t index) const { return records[2 * index]; }

  GlobalTensor<int32_t> records;
  GlobalTensor<int32_t> lengths;
};

class RunWriter {
 public:
  __aicore__ inline explicit RunWriter(const VoxelizationParams& params)
      : runs_(params, 0),
        tilePoints_(params.tiling.tilePoints),
        sorted_(NewLocal<float>(2 * tilePoints_)),
        scratch_(NewLocal<float>(4 * tilePoints_)) {}

  // The pre-sorted method has a record for each point, whose id is its index.
  __aicore__ inline void Add(const Tile& tile) {
    Adds(tile.rows, tile.rows, tile.index * tilePoints_, tile.kept);
    Write(tile.index, tile.cells, tile.rows, tile.kept);
  }

  __aicore__ inline void Write(int32_t run, const LocalTensor<int32_t>& cells,
                               const LocalTensor<int32_t>& ids, int32_t count) {
    words_.Write(runs_.lengths[run], count);
    if (count == 0) return;
    const int32_t repeats = Ceil(count, 32);
    const LocalTensor<float> keys = cells.ReinterpretCast<float>();
    // The sort is descending, so this padding comes last.
    for (int32_t i = count; i < repeats * 32; ++i) keys.SetValue(i, -1.0F);
    LocalTensor<float> prepared;
    Order<HardEvent::MTE3_V>();
    Concat(prepared, keys, scratch_, repeats);
    Sort<float, true>(sorted_, prepared, ids.ReinterpretCast<uint32_t>(), scratch_, repeats);
    Order<HardEvent::V_MTE3>();
    Store(runs_.Record(run * tilePoints_), sorted_.ReinterpretCast<int32_t>(), 2 * count);
  }

 private:
  Runs runs_;
  int32_t tilePoints_;
  LocalTensor<float> sorted_;
  LocalTensor<float> scratch_;
  Words words_;
};

// Merges four runs of any length through chunks in the Unified Buffer.
class RunMerger {
 public:
  __aicore__ inline RunMerger(const VoxelizationParams& params, int32_t side)
      : tiling_(params.tiling),
        from_(params, side),
        to_(params, 1 - side),
        merged_(NewLocal<int32_t>(4 * 2 * CHUNK_RECORDS)) {
    for (Input& input : inputs_) input.chunk = NewLocal<int32_t>(2 * CHUNK_RECORDS);
  }

  // Merges runs first, first + step, and so on, into run `first` of the other side.
  __aicore__ inline void Merge(int32_t first, int32_t step) {
    int32_t total = 0;
    for (int32_t i = 0; i < 4; ++i) {
      const int32_t run = first + i * step;
      Input& input = inputs_[i];
      input.next = run < tiling_.tileCount ? run * tiling_.tilePoints : 0;
      input.unread = run < tiling_.tileCount ? words_.Read(from_.lengths[run]) : 0;
      total += input.unread;
    }
    words_.Write(to_.lengths[first], total);
    for (int32_t done = 0; done < total;) {
      done += MergeChunks(to_.Record(first * tiling_.tilePoints + done));
    }
  }

 private:
  struct Input {
    LocalTensor<int32_t> chunk;
    int32_t used = 0;  // The records of the chunk that have been merged.
    int32_t left = 0;  // The records of the chunk that have not.
    int32_t next = 0;  // The first record that is not yet in the chunk.
    int32_t unread = 0;
  };

  __aicore__ inline void Refill(Input& input) {
    input.used = 0;
    input.left = Smaller(input.unread, CHUNK_RECORDS);
    Load(input.chunk, from_.Record(input.next), 2 * input.left);
    input.next += input.left;
    input.unread -= input.left;
  }

  // Merges until a chunk runs out, and returns the number of records written.
  __aicore__ inline int32_t MergeChunks(const GlobalTensor<int32_t>& out) {
    Input* active[4] = {};
    LocalTensor<float> sources[4];
    uint16_t lengths[4] = {};
    int32_t count = 0;
    for (Input& input : inputs_) {
      if (input.left == 0) Refill(input);
      if (input.left == 0) continue;
      active[count] = &input;
      sources[count] = input.chunk[2 * input.used].ReinterpretCast<float>();
      lengths[count++] = input.left;
    }
    // MrgSort needs at least two runs, so the last remaining run is merged with an empty one.
    for (int32_t i = count; i < 4; ++i) sources[i] = sources[0];
    const uint16_t validBits = count == 1 ? 3 : (1 << count) - 1;
    Order<HardEvent::MTE2_V>();
    Order<HardEvent::MTE3_V>();
    MrgSort(merged_.ReinterpretCast<float>(),
            MrgSortSrcList<float>(sources[0], sources[1], sources[2], sources[3]),
            MrgSort4Info(lengths, count > 1, validBits, 1));
    // The scalar unit issues every call, so this wait also holds back the next copies.
    Order<HardEvent::V_S>();
    if (count > 1) GetMrgSortResult(lengths[0], lengths[1], lengths[2], lengths[3]);
    int32_t written = 0;
    for (int32_t i = 0; i < count; ++i) {
      active[i]->used += lengths[i];
      active[i]->left -= lengths[i];
      written += lengths[i];
    }
    Store(out, merged_, 2 * written);
    return written;
  }

  const VoxelizationTiling& tiling_;
  Runs from_;
  Runs to_;
  LocalTensor<int32_t> merged_;
  Input inputs_[4];
  Words words_;
};

// All cores call this once the runs are written. Returns the side whose run 0 holds every record.
__aicore__ inline int32_t MergeRuns(const VoxelizationParams& params) {
  const int32_t runs = params.tiling.tileCount;
  int32_t side = 0;
  for (int32_t step = 1; step < runs; step *= 4, side = 1 - side) {
    RunMerger merger(params, side);
    const int32_t groups = Ceil(runs, 4 * step);
    for (int32_t group = ShareBegin(groups); group < ShareEnd(groups); ++group)
      merger.Merge(group * 4 * step, step);
    EndStage();
  }
  return side;
}

}  // namespace voxelization

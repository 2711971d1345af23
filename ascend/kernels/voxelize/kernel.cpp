// Hard voxelization in Ascend C. Every method has the same three steps:
// 1. Vector instructions find the cell of each point, a tile at a time, and the method groups them.
// 2. The method marks each voxel's "head" at the place of its first point.
// 3. Counting the heads in order gives each voxel its row, as a loop over the points would.

#include "stages/hash_table.h"
#include "stages/sorted_pieces.h"

// Only the Ascend 950's compiler has AtomicAdd. Define VOXELIZATION_ATOMIC for it.
#if defined(ASCENDC_CPU_DEBUG) && !defined(VOXELIZATION_ATOMIC)
#define VOXELIZATION_ATOMIC
#endif
#ifdef VOXELIZATION_ATOMIC
#include "stages/counter_map.h"
#endif

using namespace voxelization;

class KernelVoxelization {
 public:
  // points: float [pointCount, columns]. voxels: float [maxVoxels, maxPoints, columns].
  // coors: int32 [maxVoxels, 3] as z, y, x. num_points: int32 [maxVoxels].
  // The outputs and the workspace need no clearing. Rows past the voxel count are not written.
  __aicore__ inline void Init(GM_ADDR points, GM_ADDR voxels, GM_ADDR coors, GM_ADDR num_points,
                              const VoxelizationParams& params) {
    params_ = params;
    points_ = GlobalAt<float>(points);
    outputs_ = {GlobalAt<float>(voxels), GlobalAt<int32_t>(coors), GlobalAt<int32_t>(num_points)};
    heads_ = GlobalAt<int32_t>(params.workspace + params.tiling.heads);
    firstTile_ = ShareBegin(params.tiling.tileCount);
    endTile_ = ShareEnd(params.tiling.tileCount);
  }

  __aicore__ inline void Process() {
    const VoxelizationTiling& tiling = params_.tiling;
    if (tiling.tileCount == 0) return WriteVoxelCount(0);
    if (firstTile_ < endTile_) {
      GlobalTensor<int32_t> share = heads_[firstTile_ * tiling.tilePoints];
      InitGlobalMemory(share, (endTile_ - firstTile_) * tiling.tilePoints, 0);
    }
    if (tiling.method == VoxelizationMethod::PRESORTED) {
      RunWriter runs(params_);
      ForEachTile(runs);
      JoinPieces(points_, 1);
    } else if (tiling.method == VoxelizationMethod::HASH) {
      HashTable table(params_);
      ForEachTile(table);
      table.Finish();
      JoinPieces(GlobalAt<float>(params_.workspace + tiling.staged), tiling.maxPoints);
    } else {
      ProcessAtomic();
    }
  }

 private:
  __aicore__ inline void JoinPieces(const GlobalTensor<float>& points, int32_t longest) {
    EndStage();
    const int32_t side = MergeRuns(params_);
    SortedPieces pieces(params_, side, points, longest);
    WriteVoxels(pieces);
  }

  __aicore__ inline void ProcessAtomic() {
#ifdef VOXELIZATION_ATOMIC
    CounterMap claims(params_);
    claims.Clear();
    SyncAll();
    ForEachTile(claims);
    EndStage();
    CounterMap map(params_);
    WriteVoxels(map);
    EndStage();
    PointPlacer placer(params_, outputs_.voxels);
    ForEachTile(placer);
#else
    ASSERT(false && "the atomic method needs VOXELIZATION_ATOMIC");
#endif
  }

  // Calls method.Add for each of this core's tiles, while the next one is being copied in.
  template <class Method>
  __aicore__ inline void ForEachTile(Method& method) {
    if (firstTile_ == endTile_) return;
    InitTileBuffers();
    CopyIn(firstTile_);
    for (int32_t index = firstTile_; index < endTile_; ++index) {
      if (index + 1 < endTile_) CopyIn(index + 1);
      LocalTensor<float> points = queue_.DeQue<float>();
      method.Add(Compute(index, points));
      queue_.FreeTensor(points);
    }
  }

  __aicore__ inline void InitTileBuffers() {
    const int32_t length = params_.tiling.tilePoints;
    const int32_t pointBytes = params_.tiling.columns * sizeof(float);
    pipe_.InitBuffer(queue_, BUFFERS, length * pointBytes);
    allRows_ = NewLocal<int32_t>(length);
    offsets_ = NewLocal<int32_t>(length);
    coordinates_ = NewLocal<float>(length);
    sizes_ = NewLocal<float>(length);
    allCells_ = NewLocal<int32_t>(length);
    rows_ = NewLocal<int32_t>(length);
    cells_ = NewLocal<int32_t>(length);
    inside_ = NewLocal<uint16_t>(length / 16);
    passed_ = NewLocal<uint16_t>(length / 16);
    CreateVecIndex(allRows_, 0, length);
    Muls(offsets_, allRows_, pointBytes, length);
  }

  __aicore__ inline int32_t PointsIn(int32_t tile) const {
    return Smaller(params_.tiling.pointCount - tile * params_.tiling.tilePoints,
                   params_.tiling.tilePoints);
  }

  __aicore__ inline void CopyIn(int32_t tile) {
    const int32_t columns = params_.tiling.columns;
    LoadInto(queue_, points_[int64_t{tile} * params_.tiling.tilePoints * columns],
             PointsIn(tile) * columns);
  }

  // Finds floor((p - minimum) / voxelSize) on each axis, and keeps the points that are in the grid.
  // It divides, because multiplying by a reciprocal would move some points to another cell.
  __aicore__ inline Tile Compute(int32_t index, const LocalTensor<float>& points) {
    const VoxelizationTiling& tiling = params_.tiling;
    const int32_t count = PointsIn(index);
    Duplicate(allCells_, 0, count);
    Duplicate(inside_, uint16_t{0xFFFF}, tiling.tilePoints / 16);
    for (int32_t axis = 2; axis >= 0; --axis) {
      Gather(coordinates_, points, offsets_.ReinterpretCast<uint32_t>(), axis * sizeof(float),
             count);
      Adds(coordinates_, coordinates_, -tiling.minimum[axis], count);
      Duplicate(sizes_, tiling.voxelSize[axis], count);
      Div(coordinates_, coordinates_, sizes_, count);
      // NaN fails both tests.
      KeepIf(CMPMODE::GE, 0.0F);
      KeepIf(CMPMODE::LT, static_cast<float>(tiling.grid[axis]));
      Cast(cells_, coordinates_, RoundMode::CAST_FLOOR, count);
      Muls(allCells_, allCells_, tiling.grid[axis], count);
      Add(allCells_, allCells_, cells_, count);
    }
    Compact(rows_, allRows_, inside_, count);
    const int32_t kept = Compact(cells_, allCells_, inside_, count);
    return {index, kept, points, rows_, cells_};
  }

  __aicore__ inline void KeepIf(CMPMODE mode, float bound) {
    const int32_t length = params_.tiling.tilePoints;
    CompareScalar(passed_.ReinterpretCast<uint8_t>(), coordinates_, bound, mode, length);
    And(inside_, inside_, passed_, length / 16);
  }

  // Asks the method to mark the heads, and then to build a voxel for each head in this core's
  // tiles.
  template <class Method>
  __aicore__ inline void WriteVoxels(Method& method) {
    const VoxelizationTiling& tiling = params_.tiling;
    method.MarkHeads(heads_);
    SyncAll();

    places_ = NewLocal<int32_t>(tiling.tilePoints);
    found_ = NewLocal<int32_t>(tiling.tilePoints);
    passed_ = NewLocal<uint16_t>(tiling.tilePoints / 16);
    int32_t mine = 0;
    for (int32_t tile = firstTile_; tile < endTile_; ++tile) mine += FindHeads(tile);
    const int32_t firstRow = CountOnEarlierCores(mine);
    WriteVoxelCount(Smaller(firstRow + mine, tiling.maxVoxels));
    if (mine == 0 || firstRow >= tiling.maxVoxels) return;

    VoxelWriter writer(tiling, outputs_, firstRow);
    for (int32_t tile = firstTile_; tile < endTile_ && writer.Row() < tiling.maxVoxels; ++tile) {
      const int32_t count = Smaller(FindHeads(tile), tiling.maxVoxels - writer.Row());
      for (int32_t i = 0; i < count; ++i) method.Build(found_.GetValue(i), writer);
    }
    writer.Flush();
  }

  // Packs a tile's heads into found_, and returns their number.
  __aicore__ inline int32_t FindHeads(int32_t tile) {
    const int32_t length = params_.tiling.tilePoints;
    Order<HardEvent::V_MTE2>();
    Load(places_, heads_[tile * length], length);
    Order<HardEvent::MTE2_V>();
    CompareScalar(passed_.ReinterpretCast<uint8_t>(), places_, 0, CMPMODE::EQ, length);
    Not(passed_, passed_, length / 16);
    return Compact(found_, places_, passed_, length);
  }

  // Returns the sum of `mine` over the cores with a lower index. All cores must call it.
  __aicore__ inline int32_t CountOnEarlierCores(int32_t mine) {
    const GlobalTensor<int32_t> counts =
        GlobalAt<int32_t>(params_.workspace + params_.tiling.coreCounts);
    Words().Write(counts[GetBlockIdx()], mine);
    SyncAll();
    const LocalTensor<int32_t> earlier = NewLocal<int32_t>(GetBlockNum());
    Load(earlier, counts, GetBlockIdx());
    int32_t sum = 0;
    for (int32_t core = 0; core < GetBlockIdx(); ++core) sum += earlier.GetValue(core);
    return sum;
  }

  // Only the last core's count is the total.
  __aicore__ inline void WriteVoxelCount(int32_t count) {
    if (GetBlockIdx() == GetBlockNum() - 1)
      Words().Write(GlobalAt<int32_t>(params_.voxelCount), count);
  }

  TPipe pipe_;
  VoxelizationParams params_;
  GlobalTensor<float> points_;
  VoxelWriter::Outputs outputs_;
  GlobalTensor<int32_t> heads_;
  int32_t firstTile_;
  int32_t endTile_;

  TQue<TPosition::VECIN, 2> queue_;
  LocalTensor<int32_t> allRows_;  // 0, 1, 2, ...
  LocalTensor<int32_t> offsets_;  // The byte at which each point starts.
  LocalTensor<float> coordinates_;
  LocalTensor<float> sizes_;
  LocalTensor<int32_t> allCells_;
  LocalTensor<int32_t> rows_;
  LocalTensor<int32_t> cells_;
  LocalTensor<uint16_t> inside_;  // These two have a bit for each point.
  LocalTensor<uint16_t> passed_;
  LocalTensor<int32_t> places_;
  LocalTensor<int32_t> found_;
};

extern "C" __global__ __aicore__ void voxelize(GM_ADDR points, GM_ADDR voxels, GM_ADDR coors,
                                               GM_ADDR num_points, GM_ADDR voxel_count,
                                               GM_ADDR workspace, VoxelizationTiling tiling) {
  KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0);
  KernelVoxelization op;
  op.Init(points, voxels, coors, num_points, {tiling, workspace, voxel_count});
  op.Process();
}

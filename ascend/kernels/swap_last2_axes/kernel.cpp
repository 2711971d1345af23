// swapLast2Axes for complex64. The vector unit has no 64-bit elements, so a number is two words,
// and Gather transposes each tile through a table of offsets.

#include "../common/kernel.h"

#include "tiling.h"

using namespace common;

class KernelSwap {
 public:
  __aicore__ inline KernelSwap(GM_ADDR x, GM_ADDR y, const SwapTiling& tiling)
      : tiling_(tiling), x_(GlobalAt<int32_t>(x)), y_(GlobalAt<int32_t>(y)) {
    const int32_t words = 2 * tiling.tileRows * tiling.tileColumns;
    pipe_.InitBuffer(in_, BUFFERS, words * sizeof(int32_t));
    pipe_.InitBuffer(out_, BUFFERS, words * sizeof(int32_t));
    offsets_ = NewLocal<int32_t>(words);
  }

  __aicore__ inline void Process() {
    const int64_t down = (tiling_.rows + tiling_.tileRows - 1) / tiling_.tileRows;
    const int64_t across = (tiling_.columns + tiling_.tileColumns - 1) / tiling_.tileColumns;
    const int64_t tiles = tiling_.matrices * down * across;
    FillOffsets();
    for (int64_t tile = ShareBegin(tiles); tile < ShareEnd(tiles); ++tile) {
      const int64_t matrix = tile / across / down * tiling_.rows * tiling_.columns;
      const int64_t row = tile / across % down * tiling_.tileRows;
      const int64_t column = tile % across * tiling_.tileColumns;
      const int32_t rows = Smaller<int64_t>(tiling_.rows - row, tiling_.tileRows);
      const int32_t columns = Smaller<int64_t>(tiling_.columns - column, tiling_.tileColumns);
      CopyIn(matrix + row * tiling_.columns + column, rows, columns);
      Compute(columns);
      CopyOut(matrix + column * tiling_.rows + row, columns, rows);
    }
  }

 private:
  static constexpr int64_t NUMBER_BYTES = 8;

  // Word w of output row j comes from row w / 2 and column j of the tile.
  __aicore__ inline void FillOffsets() {
    const int32_t words = 2 * tiling_.tileRows;
    for (int32_t w = 0; w < words; ++w)
      offsets_.SetValue(w, w / 2 * tiling_.tileColumns * NUMBER_BYTES + w % 2 * 4);
    Order<HardEvent::S_V>();
    for (int32_t j = 1; j < tiling_.tileColumns; ++j)
      Adds(offsets_[j * words], offsets_, static_cast<int32_t>(j * NUMBER_BYTES), words);
    PipeBarrier<PIPE_V>();
  }

  // The gap between bursts has 32 bits, so rows that are further apart take a copy each.
  __aicore__ static inline int32_t RowsPerCopy(int32_t rows, int64_t pitch) {
    return pitch * NUMBER_BYTES <= UINT32_MAX ? rows : 1;
  }

  __aicore__ inline void CopyIn(int64_t first, int32_t rows, int32_t length) {
    const LocalTensor<int32_t> tile = in_.AllocTensor<int32_t>();
    const int32_t step = RowsPerCopy(rows, tiling_.columns);
    const DataCopyExtParams bursts(step, length * NUMBER_BYTES,
                                   (tiling_.columns - length) * NUMBER_BYTES,
                                   (tiling_.tileColumns - length) / 4, 0);
    for (int32_t row = 0; row < rows; row += step) {
      DataCopyPad(tile[2 * row * tiling_.tileColumns], x_[2 * (first + row * tiling_.columns)],
                  bursts, DataCopyPadExtParams<int32_t>());
    }
    in_.EnQue(tile);
  }

  __aicore__ inline void Compute(int32_t columns) {
    LocalTensor<int32_t> tile = in_.DeQue<int32_t>();
    const LocalTensor<int32_t> swapped = out_.AllocTensor<int32_t>();
    Gather(swapped, tile, offsets_.ReinterpretCast<uint32_t>(), 0, 2 * columns * tiling_.tileRows);
    out_.EnQue(swapped);
    in_.FreeTensor(tile);
  }

  __aicore__ inline void CopyOut(int64_t first, int32_t rows, int32_t length) {
    LocalTensor<int32_t> tile = out_.DeQue<int32_t>();
    const int32_t step = RowsPerCopy(rows, tiling_.rows);
    const DataCopyExtParams bursts(step, length * NUMBER_BYTES, (tiling_.tileRows - length) / 4,
                                   (tiling_.rows - length) * NUMBER_BYTES, 0);
    for (int32_t row = 0; row < rows; row += step)
      DataCopyPad(y_[2 * (first + row * tiling_.rows)], tile[2 * row * tiling_.tileRows], bursts);
    out_.FreeTensor(tile);
  }

  TPipe pipe_;
  const SwapTiling& tiling_;
  GlobalTensor<int32_t> x_;
  GlobalTensor<int32_t> y_;
  TQue<TPosition::VECIN, 1> in_;
  TQue<TPosition::VECOUT, 1> out_;
  LocalTensor<int32_t> offsets_;
};

extern "C" __global__ __aicore__ void swap_last2_axes(GM_ADDR x, GM_ADDR y, GM_ADDR /*workspace*/,
                                                      GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(SwapTiling);
  GET_TILING_DATA(plan, tiling);
  KernelSwap(x, y, plan).Process();
}

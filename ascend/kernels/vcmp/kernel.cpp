// Compares a tensor with another one or with a scalar, and writes a bit or a bool for each element.

#include "../common/kernel.h"

#include "tiling.h"

using namespace common;

template <class T>
class KernelVcmp {
 public:
  __aicore__ inline KernelVcmp(GM_ADDR lhs, GM_ADDR rhs, GM_ADDR y, const VcmpTiling& tiling)
      : tiling_(tiling), lhs_(GlobalAt<T>(lhs)), rhs_(GlobalAt<T>(rhs)), y_(GlobalAt<uint8_t>(y)) {
    const int32_t lanes = tiling.tileRows * tiling.tileLength;
    pipe_.InitBuffer(left_, BUFFERS, lanes * sizeof(T));
    if (tiling.hasTensor) pipe_.InitBuffer(right_, BUFFERS, lanes * sizeof(T));
    pipe_.InitBuffer(out_, BUFFERS, lanes);
    if (!tiling.packsBits) {
      bits_ = NewLocal<uint8_t>(lanes / 8);
      ones_ = NewLocal<half>(lanes);
      chosen_ = NewLocal<half>(lanes);
      Duplicate(ones_, static_cast<half>(1), lanes);
    } else if (tiling.length % 8 != 0) {
      FillRowEnds();
    }
  }

  __aicore__ inline void Process() {
    const int64_t across = (tiling_.length + tiling_.tileLength - 1) / tiling_.tileLength;
    const int64_t tiles = (tiling_.rows + tiling_.tileRows - 1) / tiling_.tileRows * across;
    for (int64_t tile = ShareBegin(tiles); tile < ShareEnd(tiles); ++tile) {
      const int64_t row = tile / across * tiling_.tileRows;
      const int64_t column = tile % across * tiling_.tileLength;
      const int32_t rows = Smaller<int64_t>(tiling_.rows - row, tiling_.tileRows);
      const int32_t length = Smaller<int64_t>(tiling_.length - column, tiling_.tileLength);
      CopyIn(left_, lhs_[row * tiling_.length + column], rows, length);
      if (tiling_.hasTensor) CopyIn(right_, rhs_[row * tiling_.length + column], rows, length);
      Compute(rows, length);
      CopyOut(y_[row * Bytes(tiling_.length) + Bytes(column)], rows, length);
    }
  }

 private:
  using InQueue = TQue<TPosition::VECIN, 1>;

  __aicore__ inline int64_t Bytes(int64_t results) const {
    return tiling_.packsBits ? (results + 7) / 8 : results;
  }

  // Makes the mask that clears the bits past the end of each row, in the tiles that hold that end.
  __aicore__ inline void FillRowEnds() {
    const int32_t words = tiling_.tileLength / 16;
    const int32_t length = tiling_.length % tiling_.tileLength;
    rowEnds_ = NewLocal<uint16_t>(tiling_.tileRows * words);
    for (int32_t i = 0; i < tiling_.tileRows * words; ++i)
      rowEnds_.SetValue(i, i % words < length / 16 ? 0xFFFF : (1 << length % 16) - 1);
    Order<HardEvent::S_V>();
  }

  __aicore__ inline void CopyIn(InQueue& queue, const GlobalTensor<T>& src, int32_t rows,
                                int32_t length) {
    const LocalTensor<T> tile = queue.template AllocTensor<T>();
    const uint32_t gap = (tiling_.tileLength - length) * sizeof(T) / ONE_BLK_SIZE;
    DataCopyPad(tile, src, DataCopyExtParams(rows, length * sizeof(T), 0, gap, 0),
                DataCopyPadExtParams<T>());
    queue.EnQue(tile);
  }

  __aicore__ inline void CopyOut(const GlobalTensor<uint8_t>& dst, int32_t rows, int32_t length) {
    LocalTensor<uint8_t> tile = out_.template DeQue<uint8_t>();
    DataCopyPad(dst, tile, DataCopyExtParams(rows, Bytes(length), 0, 0, 0));
    out_.FreeTensor(tile);
  }

  __aicore__ inline void Compute(int32_t rows, int32_t length) {
    const int32_t count = (rows - 1) * tiling_.tileLength + length;
    const LocalTensor<uint8_t> y = out_.template AllocTensor<uint8_t>();
    CompareTile(tiling_.packsBits ? y : bits_, count);
    if (!tiling_.packsBits) {
      // Select has no bytes, so the bools are made as halves.
      PipeBarrier<PIPE_V>();
      Select(chosen_, bits_, ones_, static_cast<half>(0), SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
      PipeBarrier<PIPE_V>();
      Cast(y, chosen_, RoundMode::CAST_NONE, count);
    } else if (length % 8 != 0) {
      const LocalTensor<uint16_t> words = y.ReinterpretCast<uint16_t>();
      PipeBarrier<PIPE_V>();
      And(words, words, rowEnds_, DivCeil(count, 16));
    }
    out_.EnQue(y);
  }

  // A comparison covers whole repeats. The bits past the end of a row are cleared, or never stored.
  __aicore__ inline void CompareTile(const LocalTensor<uint8_t>& bits, int32_t count) {
    constexpr CMPMODE MODES[] = {CMPMODE::LT, CMPMODE::GT, CMPMODE::EQ,
                                 CMPMODE::LE, CMPMODE::GE, CMPMODE::NE};
    const int32_t lanes = AlignUp(count, ONE_REPEAT_BYTE_SIZE / sizeof(T));
    LocalTensor<T> lhs = left_.template DeQue<T>();
    if (tiling_.hasTensor) {
      LocalTensor<T> rhs = right_.template DeQue<T>();
      Compare(bits, lhs, rhs, MODES[tiling_.operation], lanes);
      right_.FreeTensor(rhs);
    } else {
      CompareScalar(bits, lhs, static_cast<T>(tiling_.scalar), MODES[tiling_.operation], lanes);
    }
    left_.FreeTensor(lhs);
  }

  TPipe pipe_;
  const VcmpTiling& tiling_;
  GlobalTensor<T> lhs_;
  GlobalTensor<T> rhs_;
  GlobalTensor<uint8_t> y_;
  InQueue left_;
  InQueue right_;
  TQue<TPosition::VECOUT, 1> out_;
  LocalTensor<uint8_t> bits_;
  LocalTensor<half> ones_;
  LocalTensor<half> chosen_;
  LocalTensor<uint16_t> rowEnds_;
};

extern "C" __global__ __aicore__ void vcmp(GM_ADDR lhs, GM_ADDR rhs, GM_ADDR y,
                                           GM_ADDR /*workspace*/, GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(VcmpTiling);
  GET_TILING_DATA(plan, tiling);
  if (TILING_KEY_IS(VCMP_FLOAT)) {
    KernelVcmp<float>(lhs, rhs, y, plan).Process();
  } else if (TILING_KEY_IS(VCMP_HALF)) {
    KernelVcmp<half>(lhs, rhs, y, plan).Process();
  }
}

// Compares a tensor with another one or with a scalar, and writes a bit or a bool for each element.

#include "../common/kernel.h"

#include "tiling.h"

using namespace common;

template <class T>
class KernelVcmp {
 public:
  __aicore__ inline KernelVcmp(GM_ADDR lhs, GM_ADDR rhs, GM_ADDR y, const VcmpTiling& tiling)
      : tiling_(tiling), lhs_(GlobalAt<T>(lhs)), rhs_(GlobalAt<T>(rhs)), y_(GlobalAt<uint8_t>(y)) {
    pipe_.InitBuffer(left_, BUFFERS, TILE * sizeof(T));
    if (tiling.hasTensor) pipe_.InitBuffer(right_, BUFFERS, TILE * sizeof(T));
    pipe_.InitBuffer(out_, BUFFERS, TILE);
    bits_ = NewLocal<uint8_t>(TILE / 8);
    ones_ = NewLocal<half>(TILE);
    chosen_ = NewLocal<half>(TILE);
  }

  __aicore__ inline void Process() {
    const int64_t units = (tiling_.elements + VCMP_UNIT - 1) / VCMP_UNIT;
    const int64_t begin = ShareBegin(units) * VCMP_UNIT;
    const int64_t end = Smaller(ShareEnd(units) * VCMP_UNIT, tiling_.elements);
    const int32_t perByte = tiling_.packsBits ? 8 : 1;
    if (!tiling_.packsBits)
      Duplicate(ones_, static_cast<half>(1), Smaller<int64_t>(end - begin, TILE));
    for (int64_t at = begin; at < end; at += TILE) {
      const int32_t count = Smaller<int64_t>(end - at, TILE);
      LoadInto(left_, lhs_[at], count);
      if (tiling_.hasTensor) LoadInto(right_, rhs_[at], count);
      Compute(count);
      StoreFrom(out_, y_[at / perByte], count / perByte);
    }
  }

 private:
  static constexpr int32_t TILE = 4096;

  __aicore__ inline void Compute(int32_t count) {
    const LocalTensor<uint8_t> y = out_.template AllocTensor<uint8_t>();
    CompareTile(tiling_.packsBits ? y : bits_, count);
    if (!tiling_.packsBits) {
      // Select has no bytes, so the bools are made as halves.
      PipeBarrier<PIPE_V>();
      Select(chosen_, bits_, ones_, static_cast<half>(0), SELMODE::VSEL_TENSOR_SCALAR_MODE, count);
      PipeBarrier<PIPE_V>();
      Cast(y, chosen_, RoundMode::CAST_NONE, count);
    }
    out_.EnQue(y);
  }

  // A comparison covers whole repeats. The bits past `count` are never stored.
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
  TQue<TPosition::VECIN, 1> left_;
  TQue<TPosition::VECIN, 1> right_;
  TQue<TPosition::VECOUT, 1> out_;
  LocalTensor<uint8_t> bits_;
  LocalTensor<half> ones_;
  LocalTensor<half> chosen_;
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

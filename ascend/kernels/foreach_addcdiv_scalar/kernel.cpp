// y = x1 + (x2 / x3) * scalar on lists of tensors, rounded to the dtype after each step. The lists
// count as one range of elements, which the cores share evenly.

#include "../common/kernel.h"

#include "kernel_operator_list_tensor_intf.h"
#include "tiling.h"

using namespace common;

template <class T>
class KernelForeach {
 public:
  __aicore__ inline KernelForeach(GM_ADDR x1, GM_ADDR x2, GM_ADDR x3, GM_ADDR scalar, GM_ADDR y)
      : lists_{ListTensorDesc(x1), ListTensorDesc(x2), ListTensorDesc(x3), ListTensorDesc(y)},
        scalar_(GlobalAt<float>(scalar).GetValue(0)) {
    for (auto& queue : in_) pipe_.InitBuffer(queue, BUFFERS, TILE * sizeof(T));
    pipe_.InitBuffer(out_, BUFFERS, TILE * sizeof(T));
    if constexpr (!IsSameType<T, float>::value) {
      value_ = NewLocal<float>(TILE);
      other_ = NewLocal<float>(TILE);
      overflows_ = NewLocal<uint8_t>(TILE / 8);
    }
  }

  __aicore__ inline void Process(int64_t elements) {
    const int64_t units = (elements + FOREACH_UNIT - 1) / FOREACH_UNIT;
    const int64_t begin = ShareBegin(units) * FOREACH_UNIT;
    const int64_t end = Smaller(ShareEnd(units) * FOREACH_UNIT, elements);
    int64_t start = 0;  // The place of the tensor in the whole range.
    for (uint32_t index = 0; start < end; ++index) {
      const int64_t size = SizeOf(index);
      const int64_t last = Smaller(size, end - start);
      for (int64_t at = begin > start ? begin - start : 0; at < last; at += TILE) {
        const int32_t count = Smaller<int64_t>(last - at, TILE);
        for (int32_t i = 0; i < 3; ++i) LoadInto(in_[i], Tensor(i, index)[at], count);
        Compute(count);
        StoreFrom(out_, Tensor(3, index)[at], count);
      }
      start += size;
    }
  }

 private:
  static constexpr int32_t TILE = 4096;

  __aicore__ inline int64_t SizeOf(uint32_t index) {
    uint64_t shape[8];
    TensorDesc<T> desc;
    desc.SetShapeAddr(shape);
    lists_[0].GetDesc(desc, index);
    int64_t size = 1;
    for (uint32_t axis = 0; axis < desc.GetDim(); ++axis)
      size *= static_cast<int64_t>(desc.GetShape(axis));
    return size;
  }

  __aicore__ inline GlobalTensor<T> Tensor(int32_t list, uint32_t index) {
    return GlobalAt<T>(lists_[list].template GetDataPtr<uint8_t>(index));
  }

  __aicore__ inline void Compute(int32_t count) {
    LocalTensor<T> x[3];
    for (int32_t i = 0; i < 3; ++i) x[i] = in_[i].template DeQue<T>();
    const LocalTensor<T> y = out_.template AllocTensor<T>();
    if constexpr (IsSameType<T, float>::value) {
      Div(y, x[1], x[2], count);
      PipeBarrier<PIPE_V>();
      Muls(y, y, scalar_, count);
      PipeBarrier<PIPE_V>();
      Add(y, x[0], y, count);
    } else {
      // The chip has no arithmetic on bfloat16, and the scalar is a float.
      Widen(x[1], x[2], count);
      Div(value_, value_, other_, count);
      Narrow(y, count);
      Cast(value_, y, RoundMode::CAST_NONE, count);
      PipeBarrier<PIPE_V>();
      Muls(value_, value_, scalar_, count);
      Narrow(y, count);
      Widen(x[0], y, count);
      Add(value_, value_, other_, count);
      Narrow(y, count);
    }
    out_.EnQue(y);
    for (int32_t i = 0; i < 3; ++i) in_[i].FreeTensor(x[i]);
  }

  __aicore__ inline void Widen(const LocalTensor<T>& first, const LocalTensor<T>& second,
                               int32_t count) {
    Cast(value_, first, RoundMode::CAST_NONE, count);
    Cast(other_, second, RoundMode::CAST_NONE, count);
    PipeBarrier<PIPE_V>();
  }

  // Rounds value_ as IEEE 754 does. Cast saturates, so whatever should overflow is made infinite
  // first.
  __aicore__ inline void Narrow(const LocalTensor<T>& dst, int32_t count) {
    constexpr float LEAST_OVERFLOW = IsSameType<T, half>::value ? 65520.0F : 0x1.FFp127F;
    PipeBarrier<PIPE_V>();
    Abs(other_, value_, count);
    PipeBarrier<PIPE_V>();
    CompareScalar(overflows_, other_, LEAST_OVERFLOW, CMPMODE::GE,
                  AlignUp(count, ONE_REPEAT_FLOAT_SIZE));
    PipeBarrier<PIPE_V>();
    Muls(other_, value_, 0x1p127F, count);
    PipeBarrier<PIPE_V>();
    Select(value_, overflows_, other_, value_, SELMODE::VSEL_TENSOR_TENSOR_MODE, count);
    PipeBarrier<PIPE_V>();
    Cast(dst, value_, RoundMode::CAST_RINT, count);
    PipeBarrier<PIPE_V>();
  }

  TPipe pipe_;
  ListTensorDesc lists_[4];
  float scalar_;
  TQue<TPosition::VECIN, 1> in_[3];
  TQue<TPosition::VECOUT, 1> out_;
  LocalTensor<float> value_;
  LocalTensor<float> other_;
  LocalTensor<uint8_t> overflows_;
};

extern "C" __global__ __aicore__ void foreach_addcdiv_scalar(GM_ADDR x1, GM_ADDR x2, GM_ADDR x3,
                                                             GM_ADDR scalar, GM_ADDR y,
                                                             GM_ADDR /*workspace*/,
                                                             GM_ADDR tiling) {
  REGISTER_TILING_DEFAULT(ForeachTiling);
  GET_TILING_DATA(plan, tiling);
  if (TILING_KEY_IS(FOREACH_FLOAT)) {
    KernelForeach<float>(x1, x2, x3, scalar, y).Process(plan.elements);
  } else if (TILING_KEY_IS(FOREACH_HALF)) {
    KernelForeach<half>(x1, x2, x3, scalar, y).Process(plan.elements);
  } else if (TILING_KEY_IS(FOREACH_BFLOAT16)) {
    KernelForeach<bfloat16_t>(x1, x2, x3, scalar, y).Process(plan.elements);
  }
}

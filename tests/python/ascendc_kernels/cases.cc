// The kernels of test_ascendc.py. They share one file, so that it is compiled once.

#include "kernel_operator.h"

using namespace AscendC;

#define ENTRY extern "C" __global__ __aicore__ void

template <class T = float>
GlobalTensor<T> global(GM_ADDR address) {
  GlobalTensor<T> tensor;
  tensor.SetGlobalBuffer((__gm__ T*)address);
  return tensor;
}

template <class T = float>
LocalTensor<T> local(int count) {
  TBuf<> buffer;
  GetTPipePtr()->InitBuffer(buffer, count * sizeof(T));
  return buffer.Get<T>();
}

template <class T = float>
LocalTensor<T> fetch(GM_ADDR x, int count) {
  const auto tensor = local<T>(count);
  DataCopy(tensor, global<T>(x), count);
  PipeBarrier<PIPE_ALL>();
  return tensor;
}

template <class T>
void put(GM_ADDR z, const LocalTensor<T>& tensor, int count) {
  PipeBarrier<PIPE_ALL>();
  DataCopy(global<T>(z), tensor, count);  // [put]
}

// Runs rows of (step, a, b, c), whose meanings are in the test.
ENTRY program(GM_ADDR memory, __gm__ int32_t* steps, int count) {
  TPipe pipe;
  const auto ub = local(64);
  const auto gm = global(memory);
  Duplicate(ub, 0, 64);
  PipeBarrier<PIPE_ALL>();
  for (int32_t* row = steps; row < steps + 4 * count; row += 4) {
    const int a = row[1], b = row[2], c = row[3];
    if (row[0] == 0) DataCopy(ub[a], gm[b], c);
    if (row[0] == 1) DataCopy(gm[a], ub[b], c);
    if (row[0] == 2) Adds(ub[a], ub[b], 1, c);
    if (row[0] == 3) ub.GetValue(a);
    if (row[0] == 4) ub.SetValue(a, 1);
    if (row[0] == 5) set_flag(pipe_t(a), pipe_t(b), 0);
    if (row[0] == 6) wait_flag(pipe_t(a), pipe_t(b), 0);
    if (row[0] == 7) pipe_barrier(pipe_t(a));
  }
}

template <class Queue>
void through(GM_ADDR x, GM_ADDR z, bool computes) {
  TPipe pipe;
  Queue queue;
  pipe.InitBuffer(queue, 1, 512);
  for (int at = 0; at < 256; at += 128) {
    auto tile = queue.template AllocTensor<float>();
    DataCopy(tile, global(x)[at], 128);
    queue.EnQue(tile);
    tile = queue.template DeQue<float>();
    if (computes) Muls(tile, tile, 2, 128);
    DataCopy(global(z)[at], tile, 128);
    queue.FreeTensor(tile);
  }
}

// x and z hold 256 floats.
ENTRY bound_copy(GM_ADDR x, GM_ADDR z) {
  through<TQueBind<TPosition::VECIN, TPosition::VECOUT, 1>>(x, z, false);
}
ENTRY bound_compute(GM_ADDR x, GM_ADDR z) {
  through<TQueBind<TPosition::VECIN, TPosition::VECOUT, 1>>(x, z, true);
}
ENTRY out_of_vecin(GM_ADDR x, GM_ADDR z) { through<TQue<TPosition::VECIN, 1>>(x, z, false); }
ENTRY into_vecout(GM_ADDR x, GM_ADDR z) { through<TQue<TPosition::VECOUT, 1>>(x, z, true); }

// One queue serves the copy in, the arithmetic and the copy out.
ENTRY bound_in_place(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  TQueBind<TPosition::VECIN, TPosition::VECOUT, 1> queue;
  pipe.InitBuffer(queue, 1, 512);
  for (int at = 0; at < 256; at += 128) {
    auto tile = queue.AllocTensor<float>();
    DataCopy(tile, global(x)[at], 128);
    queue.EnQue<TPosition::GM, TPosition::VECIN>(tile);
    tile = queue.DeQue<TPosition::GM, TPosition::VECIN, float>();
    Muls(tile, tile, 1, 128);
    queue.EnQue<TPosition::VECOUT, TPosition::GM>(tile);
    tile = queue.DeQue<TPosition::VECOUT, TPosition::GM, float>();
    DataCopy(global(z)[at], tile, 128);
    queue.FreeTensor(tile);
  }
}

ENTRY scalar_tail(GM_ADDR x, GM_ADDR z, int end) {
  TPipe pipe;
  const auto a = fetch(x, 256);
  put(z, a, 248);
  for (int i = 248; i < end; ++i) global(z)(i) = a(i % 256);
}

ENTRY one_short(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  const auto b = local(256);
  Abs(b, fetch(x, 256), 254);
  PipeBarrier<PIPE_ALL>();
  DataCopyPad(global(z), b, DataCopyExtParams(1, 255 * sizeof(float), 0, 0, 0));
}

ENTRY overlapping(GM_ADDR x, GM_ADDR z, int shift) {
  TPipe pipe;
  const auto a = fetch(x, 256);
  DataCopy(global(z), a, 136);
  DataCopy(global(z)[128], a[128 - shift], 128);
}

ENTRY overrun_in_place(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  const auto a = local(64), b = local(256);
  DataCopy(a, global(x), 256);
  PipeBarrier<PIPE_ALL>();
  Abs(b, a, 256);
  put(z, b, 256);
}

ENTRY overrun_overwritten(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  const auto a = local(64), b = local(256);
  DataCopy(a, global(x), 256);
  PipeBarrier<PIPE_ALL>();
  Duplicate(b, 0, 256);
  put(z, a, 256);
}

ENTRY rounded_down(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  put(z, fetch(x, 256), 253);  // [rounded_down]
}

ENTRY small_scratch(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  const auto scratch = local(8), a = local(16384);
  Duplicate(a, 1, 16384);
  ReduceSum(a, a, scratch, 16384);
}

ENTRY padded_sum(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  const auto a = fetch(x, 64), sum = local(256);
  WholeReduceSum(sum, a, 64, 1, 1, 1, 8);
  put(z, sum, 256);
}

ENTRY half_done(GM_ADDR x, GM_ADDR z) {
  TPipe pipe;
  put(z, fetch(x, 128), 128);
}

// The C library has a function of this name.
ENTRY hypot(GM_ADDR x, GM_ADDR z) { bound_copy(x, z); }

ENTRY keyed(GM_ADDR x, GM_ADDR z) {
  if (TILING_KEY_IS(1)) bound_copy(x, z);
}

// Core 0 copies x to z, and core 1 then doubles z.
ENTRY relay(GM_ADDR x, GM_ADDR z, GM_ADDR flags, bool sets, bool waits) {
  TPipe pipe;
  if (GetBlockIdx() == 0) {
    put(z, fetch(x, 256), 256);
    if (sets) IBSet(global<int32_t>(flags), local<int32_t>(8), 0, 3);
    return;
  }
  if (waits) IBWait(global<int32_t>(flags), local<int32_t>(8), 0, 3);
  const auto a = fetch(z, 256);
  Muls(a, a, 2, 256);
  put(z, a, 256);
}

ENTRY large(int bytes) {
  TPipe pipe;
  local<uint8_t>(bytes);
}

constexpr CumSumConfig DOWNWARDS{false, false, false};
constexpr half TENTH = 0.1;
static_assert(TENTH == 0x1.998p-4F);

// x holds 16 rows of 16 floats.
ENTRY library(GM_ADDR x, GM_ADDR z, int call) {
  TPipe pipe;
  const auto a = fetch(x, 256), b = local(256), c = local(256);
  Duplicate(b, 1, 256);
  if (call == 0) Erf(b, a, 256);
  if (call == 1) Gelu(b, a, 256);
  if (call == 2) SwiGLU(b, a, a, 1.5F);
  if (call == 3) Power(b, a, 3.0F, 256);
  if (call == 4) Fmod(b, a, b, 256);
  if (call == 5) MulAddDst(b, a, a, 256);
  if (call == 6) SoftMax(b, c, c[128], a, {}, {16, 16, 16, 16});
  if (call == 7) CumSum<float>(b, c, a, {16, 16});
  if (call == 8) CumSum<float, DOWNWARDS>(b, c, a, {16, 16});
  if (call == 9) PairReduceSum(b, a, 4, 64, 1, 1, 8);
  if (call == 10) RepeatReduceSum(b, a, 4, 64, 0, 1, 1, 8);
  if (call == 11) {
    LocalTensor<float> to[16], from[16];
    for (int i = 0; i < 16; ++i) to[i] = b[8 * i], from[i] = a[16 * i];
    TransDataTo5HD(to, from, {false, false, 2, 16, 1});
  }
  if (call == 12) {
    const auto halves = c.ReinterpretCast<half>();
    Cast(halves, a, RoundMode::CAST_NONE, 256);
    Cast(c[128].ReinterpretCast<int4b_t>(), halves, RoundMode::CAST_RINT, 256);
    Cast(halves, c[128].ReinterpretCast<int4b_t>(), RoundMode::CAST_NONE, 256);
    Cast(b, halves, RoundMode::CAST_NONE, 256);
  }
  for (int i = 0; i < 256 && call == 13; ++i)
    b(i) = ScalarCast<float, int32_t, RoundMode::CAST_FLOOR>(global(x)(i));
  if (call == 14) {
    TBufPool<TPosition::VECCALC> pool, same;
    pipe.InitBufPool(pool, 1024);
    pipe.InitBufPool(same, 1024, pool);
    TBuf<> first, second;
    pool.InitBuffer(first, 1024);
    Abs(first.Get<float>(), a, 256);
    pool.Reset();
    same.InitBuffer(second, 1024);
    Adds(b, second.Get<float>(), 1, 256);
  }
  if (call == 15) UnPad(b, a, {0, 3}, {16, 16});
  for (int i = 0; i < 256 && call == 16; ++i) b(i) = sqrt(abs(a(i))) + sbitset0(sbitset1(1, 2), 0);
  if (call == 17) {
    const auto offsets = c.ReinterpretCast<int32_t>();
    CreateVecIndex(offsets, 0, 40, 1, 1, 8);
    Muls(offsets, offsets, 8, 40);
    Gather(b, a, c.ReinterpretCast<uint32_t>(), 4, 40, 1, 8);
  }
  put(z, b, 256);
}

ENTRY dump(GM_ADDR x) {
  TPipe pipe;
  const auto a = local<int16_t>(16);
  Duplicate(a, -7, 2);
  DumpTensor(a, 5, 3);
  a.Print(1);
  DumpTensor(global(x)[1], 6, 2);
}

namespace nested {

enum class Kind : uint8_t { plain, negated };
struct Range {
  int16_t low, high;
};
struct Word {
  union {
    float real;
    int whole;
  };
};
struct Plan {
  struct Unused;
  Kind kind = Kind::plain;
  double factors[2];
  Range range{};
  static constexpr int UNUSED = 1;
  double total() const { return factors[0] + factors[1] + range.high - range.low; }
};

__global__ __aicore__ void arguments(__gm__ double* z, Plan plan, GM_ADDR tiling, half h,
                                     bfloat16_t b, uint8_t n) {
  GET_TILING_DATA_WITH_STRUCT(Plan, other, tiling);
  const double values[] = {plan.kind == Kind::negated ? -plan.total() : plan.total(), other.total(),
                           h, b, 1.0 * n};
  for (int i = 0; i < 5; ++i) global<double>((GM_ADDR)z).SetValue(i, values[i]);
}

}  // namespace nested

// Writes each tensor's number of elements and the list's length to its first element.
ENTRY listed(GM_ADDR list, int extra) {
  ListTensorDesc tensors(list);
  for (int i = tensors.GetSize() + extra - 1; i >= 0; --i) {
    TensorDesc<float> desc;
    tensors.GetDesc(desc, i);
    desc.GetDataObj().SetValue(0, 10 * desc.GetDataObj().GetSize() + tensors.GetSize());
  }
}

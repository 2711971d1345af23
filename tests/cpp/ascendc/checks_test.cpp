// These tests run a faulty kernel for each check. The race checks are in races_test.cpp.

#include "findings.h"

namespace lanewise::test {
namespace {

constexpr ascendc::Options k950{.chip = ascendc::Chip::ascend950};

template <int depth = 1>
TQue<TPosition::VECIN, depth> new_queue(int buffers) {
  TQue<TPosition::VECIN, depth> queue;
  GetTPipePtr()->InitBuffer(queue, buffers, 256);
  return queue;
}

TEST(AscendCChecks, Capacity) {
  run(1, [] { blank<uint8_t>(192 << 10); });
  fails({Check::capacity, "InitBuffer", "Unified Buffer overflows", 4, 2}, [] {
    TQue<TPosition::VECIN, 2> queue;
    const int extra = GetBlockIdx() == 2 ? 1 : 0;
    FAULTY(GetTPipePtr()->InitBuffer(queue, 2, (96 << 10) + extra));
  });
  fails({Check::capacity, "InitBuffer", "at most 64 buffers"}, [] {
    TQue<TPosition::VECIN, 1> queue;
    FAULTY(GetTPipePtr()->InitBuffer(queue, 65, 32));
  });
  fails({Check::capacity, "AllocTensor", "at most 8 queue buffers"}, [] {
    auto queue = new_queue(9);
    for (int i = 0; i < 9; ++i) FAULTY(queue.AllocTensor<float>());
  });
  fails({Check::capacity, "AllocEventID", "all 8 ids"}, [] {
    for (int i = 0; i < 9; ++i) FAULTY(GetTPipePtr()->AllocEventID<HardEvent::V_S>());
  });
  fails({Check::capacity, "Select", "needs 8192 bytes"}, [] {
    const auto x = blank<float>(46 << 10);
    const auto bits = ramp<uint8_t>(32);
    FAULTY(Select(x, bits, x, 0.0F, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64));
  });
}

TEST(AscendCChecks, Alignment) {
  const Gm<float> x(64, 1);
  fails({Check::alignment, "Add", "src1 starts at byte 4"}, [] {
    const auto a = ramp<float>(64);
    FAULTY(Add(a, a, a[1], 8));
  });
  fails({Check::alignment, "DataCopy", "dst starts at byte 16"},
        [&] { FAULTY(DataCopy(blank<float>(64)[4], x[0], 8)); });
  fails({Check::alignment, "DataCopy", "not aligned to its elements"}, [&] {
    GlobalTensor<float> odd;
    odd.SetGlobalBuffer(reinterpret_cast<float*>(reinterpret_cast<char*>(x.data()) + 2));
    FAULTY(DataCopy(blank<float>(8), odd, 8));
  });
  fails({Check::alignment, "CompareScalar", "no multiple of the 64"},
        [] { FAULTY(CompareScalar(blank<uint8_t>(32), ramp<float>(128), 0, CMPMODE::LT, 100)); });
  fails({Check::alignment, "Gather", "splits an element"},
        [] { FAULTY(Gather(blank<float>(8), ramp<float>(8), ramp<uint32_t>(8), 0, 8)); });
  fails({Check::alignment, "Get", "the offset is 8"}, [] {
    TBuf<> buffer;
    GetTPipePtr()->InitBuffer(buffer, 64);
    FAULTY(buffer.GetWithOffset<float>(4, 8));
  });
  warns({Check::alignment, "DataCopy", "only 8 of the 13"},
        [&] { FAULTY(DataCopy(blank<float>(16), x[0], 13)); });
}

TEST(AscendCChecks, BoundsOfGlobalMemory) {
  const Gm<float> x(61, 1);
  const Gm<float> y(61, 1);
  fails({Check::bounds, "DataCopy", "bytes 256 to 320 of an allocation of 244", 5, 4},
        [&] { FAULTY(DataCopy(blank<float>(16), x[16 * GetBlockIdx()], 16)); });
  fails({Check::bounds, "SetValue", "bytes -4 to 0"}, [&] { FAULTY(x[0].SetValue(-1, 0)); });
  const std::int64_t apart =
      (reinterpret_cast<intptr_t>(y.data()) - reinterpret_cast<intptr_t>(x.data())) / 4;
  fails({Check::bounds, "GetValue", "of an allocation of 244"},
        [&] { FAULTY(x[0].GetValue(apart)); });
  fails({Check::bounds, "GetValue", "SetGlobalBuffer was not called"},
        [] { FAULTY(GlobalTensor<float>().GetValue(0)); });
  float on_host = 0;
  float* freed = Gm<float>(8, 1).data();
  for (float* pointer : {&on_host, freed}) {
    fails({Check::bounds, "GetValue", "lies in no allocation"}, [&] {
      GlobalTensor<float> tensor;
      tensor.SetGlobalBuffer(pointer);
      FAULTY(tensor.GetValue(0));
    });
  }
  // The system would place these blocks on adjacent pages.
  const Gm<float> pages[] = {{1000, 1}, {1000, 1}, {1000, 1}, {1000, 1}};
  for (const Gm<float>& page : pages) {
    fails({Check::bounds, "GetValue", "lies in no allocation"}, [&] {
      GlobalTensor<float> tensor;
      tensor.SetGlobalBuffer(page.data() + 1500);
      FAULTY(tensor.GetValue(0));
    });
  }
  warns({Check::bounds, "DataCopy", "allocator's slack"},
        [&] { FAULTY(DataCopy(x[0], ramp<float>(72), 72)); });
  warns({Check::bounds, "GetValue", "SetGlobalBuffer was told of 32"}, [&] {
    GlobalTensor<float> tensor;
    tensor.SetGlobalBuffer(x.data(), 8);
    FAULTY(tensor.GetValue(8));
  });
}

TEST(AscendCChecks, BoundsOfTheUnifiedBuffer) {
  fails({Check::bounds, "Duplicate", "overwrites the data of another buffer"}, [] {
    const auto first = blank<float>(8);
    ramp<float>(8);
    FAULTY(Duplicate(first, 0, 9));
  });
  fails({Check::bounds, "SetValue", "leaves the Unified Buffer"},
        [] { FAULTY(blank<float>(8).SetValue(48 << 10, 0)); });
  fails({Check::bounds, "Duplicate", "has no memory"},
        [] { FAULTY(Duplicate(LocalTensor<float>(), 0, 8)); });
  warns({Check::bounds, "Duplicate", "of a buffer of 256"}, [] {
    auto queue = new_queue(2);
    FAULTY(Duplicate(queue.AllocTensor<float>(), 0, 72));
  });
}

TEST(AscendCChecks, Hangs) {
  fails({Check::hang, "AllocTensor", "is a FreeTensor missing"}, [] {
    auto queue = new_queue(2);
    for (int i = 0; i < 3; ++i) FAULTY(queue.AllocTensor<float>());
  });
  fails({Check::hang, "DeQue", "the queue is empty"}, [] { FAULTY(new_queue(1).DeQue<float>()); });
  warns({Check::hang, "EnQue", "full at its depth of 1"}, [] {
    auto queue = new_queue(2);
    EXPECT_TRUE(queue.EnQue(queue.AllocTensor<float>()));
    const bool queued = FAULTY(queue.EnQue(queue.AllocTensor<float>()));
    EXPECT_FALSE(queued);
    queue.DeQue<float>();
  });
  warns({Check::hang, "EnQue", "no DeQue takes the tensor"}, [] {
    auto queue = new_queue(1);
    FAULTY(queue.EnQue(queue.AllocTensor<float>()));
  });
  fails({Check::hang, "WaitFlag", "no SetFlag comes before"},
        [] { FAULTY(WaitFlag<HardEvent::V_S>(0)); });
  fails({Check::hang, "WaitFlag", "no SetFlag matches"}, [] {
    SetFlag<HardEvent::MTE2_V>(EVENT_ID1);
    wait_flag(PIPE_MTE2, PIPE_V, EVENT_ID1);
    FAULTY(WaitFlag<HardEvent::MTE2_V>(EVENT_ID1));
  });
  warns({Check::hang, "SetFlag", "hang the next kernel"},
        [] { FAULTY(SetFlag<HardEvent::V_MTE3>(0)); });
  fails({Check::hang, "SyncAll", "core 1 ended without", 2}, [] {
    if (GetBlockIdx() == 0) FAULTY(SyncAll());
  });
  fails({Check::hang, "SyncAll", "5 blocks cannot run at once on 4", 5, 0, {.cores = 4}},
        [] { FAULTY(SyncAll()); });
  const Gm<int32_t> flags(32, 0);
  const Report mixed = launch(4, [&] {
    if (GetBlockIdx() % 2 == 0) return SyncAll();
    SyncAll(flags[0], blank<int32_t>(32));
  });
  ASSERT_FALSE(mixed.findings.empty());
  EXPECT_EQ(mixed.findings[0].check, Check::hang);
  EXPECT_NE(mixed.findings[0].message.find("another form of SyncAll"), std::string::npos);
}

TEST(AscendCChecks, MemoryThatWasNeverWritten) {
  const Gm<float> fresh(64);
  const Gm<float> out(64);
  fails({Check::unwritten, "GetValue", "element 3 of the tensor was never written"},
        [] { FAULTY(blank<float>(8).GetValue(3)); });
  fails({Check::unwritten, "GetValue", "byte 20 of an allocation"},
        [&] { FAULTY(fresh[0].GetValue(5)); });
  fails({Check::unwritten, "DataCopy", "never written, which Mul at "}, [&] {
    const auto a = ramp<float>(64);
    Mul(a, a, blank<float>(64), 64);
    Adds(a, a, 1, 64);
    PipeBarrier<PIPE_ALL>();
    FAULTY(DataCopy(out[0], a, 64));
  });
  fails({Check::unwritten, "GetValue", "never written, which DataCopy at "}, [&] {
    const auto a = ramp<float>(64);
    DataCopy(a, fresh[0], 64);
    FAULTY(a.GetValue(0));
  });
  fails({Check::unwritten, "GetValue", "never written"}, [] {
    auto queue = new_queue(1);
    const auto first = queue.AllocTensor<float>();
    Duplicate(first, 1, 64);
    queue.FreeTensor(first);
    FAULTY(queue.AllocTensor<float>().GetValue(0));
  });
  fails({Check::unwritten, "DataCopy", "byte 0 of an allocation"}, [&] {
    SetAtomicAdd<float>();
    FAULTY(DataCopy(fresh[0], ramp<float>(8), 8));
  });
  fails({Check::unwritten, "Gather", "of the offsets"},
        [] { FAULTY(Gather(blank<float>(8), ramp<float>(8), blank<uint32_t>(8), 0, 8)); });
  fails({Check::unwritten, "Sort32", "of the keys"},
        [] { FAULTY(Sort32(blank<float>(64), blank<float>(32), ramp<uint32_t>(32), 1)); });
  warns({Check::unwritten, "DataCopy", "element 13 of src"}, [&] {
    const auto a = blank<float>(16);
    Duplicate(a, 1, 13);
    PipeBarrier<PIPE_ALL>();
    FAULTY(DataCopy(out[0], a, 16));
  });
}

TEST(AscendCChecks, JunkLanesAreFollowedBitByBit) {
  const auto select_from_13 = [](int lane) {
    const auto a = blank<float>(64);
    const auto bits = blank<uint8_t>(32);
    const auto chosen = ramp<float>(64);
    Duplicate(a, 1, 13);
    CompareScalar(bits, a, 0, CMPMODE::GT, 64);
    const auto words = bits.ReinterpretCast<uint16_t>();
    And(words, words, words, 4);
    Select(chosen, bits, chosen, 0, SELMODE::VSEL_TENSOR_SCALAR_MODE, 64);
    FAULTY(chosen.GetValue(lane));
  };
  run(1, [&] { select_from_13(12); });
  fails({Check::unwritten, "GetValue", "which CompareScalar at "}, [&] { select_from_13(13); });
}

TEST(AscendCChecks, WhatTheChipLacks) {
  const Gm<int32_t> x(8, 0);
  fails({Check::unsupported, "Add", "lacks this call for bfloat16_t"}, [] {
    const auto a = ramp<bfloat16_t>(16);
    FAULTY(Add(a, a, a, 16));
  });
  fails({Check::unsupported, "Mul", "for uint8_t"}, [] {
    const auto a = ramp<uint8_t>(32);
    FAULTY(a = a * a);
  });
  fails({Check::unsupported, "Div", "for int32_t; it takes half, float"}, [] {
    const auto a = ramp<int32_t>(8);
    FAULTY(Div(a, a, a, 8));
  });
  fails({Check::unsupported, "Cast", "from float to int32_t in CAST_NONE"},
        [] { FAULTY(Cast(blank<int32_t>(8), ramp<float>(8), RoundMode::CAST_NONE, 8)); });
  fails({Check::unsupported, "Cast", "from int8_t to float"},
        [] { FAULTY(Cast(blank<float>(8), ramp<int8_t>(8), RoundMode::CAST_NONE, 8)); });
  fails({Check::unsupported, "CompareScalar", "only with EQ"},
        [] { FAULTY(CompareScalar(blank<uint8_t>(8), ramp<int32_t>(64), 0, CMPMODE::LT, 64)); });
  fails({Check::unsupported, "AtomicAdd", "the 910B lacks"},
        [&] { FAULTY(AtomicAdd(x.data(), 1)); });
  fails({Check::unsupported, "AtomicCas", "for int32_t", 1, 0, k950},
        [&] { FAULTY(AtomicCas(x.data(), 0, 1)); });
  fails({Check::unsupported, "SetAtomicAdd", "for int64_t"},
        [] { FAULTY(SetAtomicAdd<int64_t>()); });
  fails({Check::unsupported, "PipeBarrier", "PIPE_S"}, [] { FAULTY(PipeBarrier<PIPE_S>()); });
  fails({Check::unsupported, "InitBuffer", "no cube unit"}, [] {
    TQue<TPosition::A1, 1> queue;
    FAULTY(GetTPipePtr()->InitBuffer(queue, 1, 32));
  });
}

TEST(AscendCChecks, ArgumentsThatDisagree) {
  const Gm<int32_t> ones(16, 1);
  const Gm<int32_t> fresh(16);
  fails({Check::usage, "SyncAll", "must start as zeros"},
        [&] { FAULTY(SyncAll(ones[0], blank<int32_t>(8))); });
  fails({Check::unwritten, "GET_TILING_DATA", "the tiling was never written"}, [&] {
    faulty_file = __FILE__;
    faulty_line = __LINE__ + 1;
    GET_TILING_DATA_WITH_STRUCT(int64_t, tiling, fresh.data());
  });
  fails({Check::usage, "DataCopy", "dst holds int32_t, but SetAtomicAdd at "}, [&] {
    SetAtomicAdd<float>();
    FAULTY(DataCopy(ones[0], ramp<int32_t>(8), 8));
  });
  fails({Check::usage, "DataCopyPad", "leftPadding is 9, expected 0 to 8"}, [&] {
    const auto a = blank<int32_t>(32);
    FAULTY(DataCopyPad(a, ones[0], {1, 4, 0, 0, 0}, {true, 9, 0, 0}));
  });
  warns({Check::usage, "DataCopy", "the copy is empty"},
        [&] { FAULTY(DataCopy(blank<int32_t>(8), ones[0], 0)); });
  fails({Check::usage, "Select", "src1 is a scalar in"}, [] {
    const auto a = ramp<float>(64);
    FAULTY(Select(a, ramp<uint8_t>(8), a, 0, SELMODE::VSEL_TENSOR_TENSOR_MODE, 64));
  });
  fails({Check::usage, "MrgSort", "validBit is 0"},
        [] { FAULTY(MrgSort(blank<float>(8), {}, {})); });
  fails({Check::unwritten, "GatherMask", "of the pattern"}, [] {
    const auto a = ramp<float>(64);
    uint64_t kept = 0;
    FAULTY(GatherMask(a, a, blank<uint32_t>(2), true, 64, {1, 1, 8, 8}, kept));
  });
  warns({Check::usage, "SetValue", "after its pipe was reset"}, [] {
    const auto a = blank<float>(8);
    GetTPipePtr()->Reset();
    FAULTY(a.SetValue(0, 1));
  });
}

TEST(AscendCChecks, ARepeatThatReadsAnEarlierOnesResult) {
  const auto widen_from = [](int start) {
    const auto a = ramp<half>(512);
    FAULTY(Cast(a.ReinterpretCast<float>(), a[start], RoundMode::CAST_NONE, 256));
  };
  for (const int start : {0, 64})
    fails({Check::usage, "Cast", "reads what an earlier one wrote"}, [&] { widen_from(start); });
  run(1, [&] { widen_from(256); });
  fails({Check::usage, "Adds", "reads what an earlier one wrote"}, [] {
    const auto a = ramp<float>(192);
    FAULTY(Adds(a[64], a, 1, 64, 2, {}));
  });
  run(1, [] {
    const auto a = ramp<float>(192);
    Add(a, a[64], a, 64, 2, {1, 1, 1, 0, 8, 0});
    EXPECT_EQ(a.GetValue(1), 1 + 65 + 129);
  });
}

TEST(AscendCChecks, OtherRules) {
  fails({Check::usage, "Duplicate", "repeats is 256, expected 0 to 255"},
        [] { FAULTY(Duplicate(blank<float>(64), 0, 64, 256, 1, 0)); });
  fails({Check::usage, "Duplicate", "mask is 128, expected 0 to 64"},
        [] { FAULTY(Duplicate(blank<float>(128), 0, 128, 1, 1, 8)); });
  fails({Check::usage, "AlignUp", "divides by 0"}, [] { FAULTY(AlignUp(5, GetBlockIdx())); });
  warns({Check::usage, "GetSysWorkSpacePtr", "gives null"}, [] { FAULTY(GetSysWorkSpacePtr()); });
  fails({Check::usage, "Cast", "negative value"},
        [] { FAULTY(Cast(blank<uint8_t>(8), ramp<half>(8, -1), RoundMode::CAST_NONE, 8)); });
  fails({Check::usage, "SetFlag", "event id is 8"}, [] { FAULTY(SetFlag<HardEvent::V_S>(8)); });
  fails({Check::usage, "TPipe", "another TPipe is alive"}, [] { FAULTY(TPipe()); });
  fails({Check::usage, "Get", "InitBuffer was not called"}, [] { FAULTY(TBuf<>().Get<float>()); });
  fails({Check::usage, "ASSERT", "GetBlockIdx() != 2 is false", 8, 2}, [] {
    FAULTY(ASSERT(GetBlockIdx() != 2));
    SyncAll();
  });
  fails({Check::usage, "EnQue", "did not come from this queue"},
        [] { FAULTY(new_queue(1).EnQue(blank<float>(8))); });
  fails({Check::usage, "FreeTensor", "already freed"}, [] {
    auto queue = new_queue(1);
    const auto a = queue.AllocTensor<float>();
    for (int i = 0; i < 2; ++i) FAULTY(queue.FreeTensor(a));
  });
  warns({Check::usage, "SetValue", "used after FreeTensor"}, [] {
    auto queue = new_queue(1);
    const auto a = queue.AllocTensor<float>();
    queue.FreeTensor(a);
    FAULTY(a.SetValue(0, 1));
  });
  warns({Check::usage, "AllocTensor", "this is a TBuf"}, [] {
    TBuf<> buffer;
    GetTPipePtr()->InitBuffer(buffer, 32);
    FAULTY(buffer.AllocTensor<float>());
  });
  warns({Check::usage, "SetAtomicMax", "without SetAtomicNone"},
        [] { FAULTY(SetAtomicMax<float>()); });
}

}  // namespace
}  // namespace lanewise::test

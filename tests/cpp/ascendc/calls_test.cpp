// These tests compare the results of the calls with values that are worked out here.

#include <cmath>
#include <limits>
#include <numeric>

#include "core/half.h"
#include "harness.h"

namespace lanewise::test {
namespace {

using Values = std::vector<double>;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class T>
LocalTensor<T> holding(const Values& values) {
  const LocalTensor<T> tensor = blank<T>(static_cast<int>(values.size()));
  for (std::size_t i = 0; i < values.size(); ++i) tensor.SetValue(i, values[i]);
  return tensor;
}

void expect_values(const Values& actual, const Values& expected, int line) {
  EXPECT_EQ(actual, expected) << "on line " << line;
}

// The tensor must start with these values.
template <class T>
void expect(const LocalTensor<T>& tensor, const Values& expected, int line = __builtin_LINE()) {
  Values actual(expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i)
    actual[i] = static_cast<double>(tensor.GetValue(i));
  expect_values(actual, expected, line);
}

Values table(int count, const std::function<double(int)>& value) {
  Values values(count);
  for (int i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

template <class To, class From>
LocalTensor<To> cast(const LocalTensor<From>& from, RoundMode mode, int count) {
  const auto to = blank<To>(count);
  Cast(to, from, mode, count);
  return to;
}

TEST(AscendCCalls, ShortFloatsRoundAsTheCoreDoes) {
  for (std::uint32_t high = 0; high < 0x10000; ++high) {
    for (const std::uint32_t low : {0x0U, 0x1000U, 0x1001U, 0x3000U, 0x8000U, 0x8001U}) {
      const auto value = std::bit_cast<float>(high << 16 | low);
      if (std::isnan(value)) continue;
      ASSERT_EQ(std::bit_cast<uint16_t>(half(value)), lanewise::detail::to_float16(value).bits)
          << value;
      ASSERT_EQ(std::bit_cast<uint16_t>(bfloat16_t(value)),
                lanewise::detail::to_bfloat16(value).bits)
          << value;
    }
  }
}

TEST(AscendCCalls, CopiesFollowTheirGapsAndPadding) {
  const Gm<int32_t> in(64);
  const Gm<int32_t> out(12, -1);
  std::iota(in.data(), in.data() + 64, 100);
  run(1, [&] {
    const auto a = ramp<int32_t>(32, 0, 0);
    DataCopy(a, in[1], {2, 1, 2, 1});
    expect(a, table(32, [](int i) { return i < 8 ? 101 + i : i >= 16 && i < 24 ? 109 + i : 0; }));
    DataCopy(a, a[16], 8);
    expect(a, {125, 126});

    DataCopyPad(a, in[0], DataCopyExtParams{2, 12, 4, 1, 0}, {true, 2, 1, -7});
    expect(a, {-7, -7, 100, 101, 102, -7, -7, -7, 0});
    expect(a[16], {-7, -7, 104, 105, 106, -7, -7, -7});
    DataCopyPad(a, in[3], DataCopyParams{1, 12, 0, 0}, {true, 0, 0, 9});
    expect(a, {103, 104, 105, 103, 103, 103, 103, 103});
    DataCopyPad(out[1], ramp<int32_t>(24), DataCopyExtParams{2, 12, 1, 8, 0});
    InitOutput(out[10], 1, 5);
  });
  EXPECT_EQ(out.values(), (std::vector{-1, 0, 1, 2, -1, -1, 16, 17, 18, -1, 5, -1}));
}

TEST(AscendCCalls, Arithmetic) {
  run(1, [] {
    const auto a = holding<float>({4, -1, 0.25});
    const auto b = holding<float>({8, 2, -1});
    const auto c = blank<float>(3);
    // clang-format off
    Add(c, a, b, 3);        expect(c, {12, 1, -0.75});
    AddRelu(c, a, b, 3);    expect(c, {12, 1, 0});
    Sub(c, a, b, 3);        expect(c, {-4, -3, 1.25});
    Mul(c, a, b, 3);        expect(c, {32, -2, -0.25});
    Div(c, a, b, 3);        expect(c, {0.5, -0.5, -0.25});
    Max(c, a, b, 3);        expect(c, {8, 2, 0.25});
    Min(c, a, b, 3);        expect(c, {4, -1, -1});
    Adds(c, a, 2, 3);       expect(c, {6, 1, 2.25});
    Muls(c, a, 2, 3);       expect(c, {8, -2, 0.5});
    Maxs(c, a, 1, 3);       expect(c, {4, 1, 1});
    Mins(c, a, 1, 3);       expect(c, {1, -1, 0.25});
    Axpy(c, b, 2, 3);       expect(c, {17, 3, -1.75});
    ClampMin(c, a, 0, 3);   expect(c, {4, 0, 0.25});
    ClampMax(c, a, 0, 3);   expect(c, {0, -1, 0});
    Abs(c, a, 3);           expect(c, {4, 1, 0.25});
    Relu(c, a, 3);          expect(c, {4, 0, 0.25});
    LeakyRelu(c, a, .5, 3); expect(c, {4, -0.5, 0.25});
    Reciprocal(c, a, 3);    expect(c, {0.25, -1, 4});
    Sign(c, a, 3);          expect(c, {1, -1, 1});
    Floor(c, a, 3);         expect(c, {4, -1, 0});
    Ceil(c, a, 3);          expect(c, {4, -1, 1});
    Round(c, holding<float>({2.5, 3.5}), 2); expect(c, {2, 4});
    Trunc(c, holding<float>({-2.7}), 1); expect(c, {-2});
    Log(c, a, 1);           expect(c, {1.3862943611F});
    Sqrt(c, a, 1);          expect(c, {2});
    Rsqrt(c, a, 1);         expect(c, {0.5});
    Exp(c, a, 1);           expect(c, {54.598150033F});
    Ln(c, a, 1);            expect(c, {1.3862943611F});
    Sin(c, a, 1);           expect(c, {-0.7568024953F});
    Cos(c, a, 1);           expect(c, {-0.6536436209F});
    Atan(c, a, 1);          expect(c, {1.3258176637F});
    Tanh(c, a, 1);          expect(c, {0.9993292997F});
    Sigmoid(c, a, 1);       expect(c, {0.9820137900F});
    CreateVecIndex(c, 5, 3);        expect(c, {5, 6, 7});
    ArithProgression(c, 1, -.5, 3); expect(c, {1, 0.5, 0});

    const auto h = holding<half>({2048, 2050, 65504});
    Adds(h, h, 1, 3);       expect(h, {2048, 2052, 65504});
    Muls(h, h, 2, 3);       expect(h, {4096, 4104, kInfinity});

    const auto i = holding<int16_t>({0x4001, -0x7FFF, 6});
    const auto j = blank<int16_t>(3);
    ShiftLeft(j, i, 1, 3);  expect(j, {2, -0x7FFE, 12});
    ShiftRight(j, i, 1, 3); expect(j, {0x2000, -0x4000, 3});
    Or(j, j, i, 3);         expect(j, {0x6001, -0x3FFF, 7});
    And(j, j, i, 3);        expect(j, {0x4001, -0x7FFF, 6});
    Not(j, i, 3);           expect(j, {-0x4002, 0x7FFE, -7});
    // clang-format on
  });
}

TEST(AscendCCalls, OperatorsCoverWholeTensors) {
  run(1, [] {
    const auto a = ramp<float>(64);
    const auto b = ramp<float>(64, 2, 0);
    const auto c = blank<float>(64);
    c = a * b;
    c = c - b;
    c(63) += 1;
    expect(c[62], {122, 125});
    const auto bits = blank<uint8_t>(8);
    bits = a <= b;
    expect(bits, {7, 0, 0, 0, 0, 0, 0, 0});
    expect_values({min(3, 2.5), max(3, 2.5)}, {2.5, 3}, __LINE__);
  });
}

TEST(AscendCCalls, MasksRepeatsAndStrides) {
  run(1, [] {
    const auto a = ramp<float>(256);
    const auto c = ramp<float>(256, -1, 0);
    // src0 takes every second block, and src1 rereads one repeat.
    Add(c, a, a, 10, 2, {1, 2, 1, 8, 16, 0});
    expect(c, table(128, [](int i) {
             return i % 64 >= 10 ? -1 : i / 64 * 128 + i % 64 / 8 * 16 + i % 8 + i % 64;
           }));
    // That call left its mask in the register.
    Duplicate<float, false>(c, 7, MASK_PLACEHOLDER, 1, 1, 8);
    expect(c[9], {7, -1});

    const auto h = ramp<half>(128, 0, 0);
    const uint64_t bits[] = {0b101, 0b10};
    Adds(h, h, 1, bits, 1, {});
    expect(h, table(128, [](int i) { return i == 0 || i == 2 || i == 65; }));

    SetMaskCount();
    SetVectorMask<float, MaskMode::COUNTER>(130);
    Muls<float, false>(c, a, 2, MASK_PLACEHOLDER, 1, {});
    expect(c[128], {256, 258, -1});
    SetMaskNorm();
    SetVectorMask<float>(0, 0b10);
    Copy<float, false>(c, a[8], MASK_PLACEHOLDER, 1, {1, 1, 8, 8});
    expect(c, {0, 9, 4});
    ResetMask();
    Cast<float, half, false>(c, ramp<half>(128), RoundMode::CAST_NONE, MASK_PLACEHOLDER, 2,
                             {1, 1, 8, 4});
    expect(c, table(128, [](int i) { return i; }));
  });
}

TEST(AscendCCalls, CastsRoundAndSaturate) {
  run(1, [] {
    using enum RoundMode;
    const auto a = holding<float>({2.5, -2.5, 3.5, -0.7, 1e10, -1e10});
    expect(cast<int32_t>(a, CAST_RINT, 6), {2, -2, 4, -1, INT32_MAX, INT32_MIN});
    expect(cast<int16_t>(a, CAST_FLOOR, 6), {2, -3, 3, -1, INT16_MAX, INT16_MIN});
    expect(cast<int64_t>(a, CAST_CEIL, 6), {3, -2, 4, 0, 1e10, -1e10});
    expect(cast<float>(a, CAST_ROUND, 4), {3, -3, 4, -1});
    expect(cast<int32_t>(a, CAST_TRUNC, 4), {2, -2, 3, 0});

    // At this magnitude, half values are 2 apart, and bfloat16 values are 16 apart.
    const auto b = holding<float>({2049, 2051, -2049, 2052, 1e6, 0x1.8p-25});
    expect(cast<half>(b, CAST_NONE, 6), {2048, 2052, -2048, 2052, 65504, 0x1p-24});
    expect(cast<half>(b, CAST_FLOOR, 6), {2048, 2050, -2050, 2052, 65504, 0});
    expect(cast<half>(b, CAST_ROUND, 4), {2050, 2052, -2050, 2052});
    expect(cast<half>(b, CAST_ODD, 4), {2050, 2050, -2050, 2052});
    expect(cast<bfloat16_t>(b, CAST_CEIL, 3), {2064, 2064, -2048});
    expect(cast<uint8_t>(holding<half>({1.5, 300}), CAST_NONE, 2), {2, 255});
    expect(cast<half>(holding<int8_t>({-128, 5}), CAST_NONE, 2), {-128, 5});
    expect(cast<float>(ramp<half>(200), CAST_NONE, 200), table(200, [](int i) { return i; }));

    // A double cannot hold this, and would round it to a tie.
    const auto wide = blank<int64_t>(1);
    wide.SetValue(0, (int64_t{1} << 60) + (int64_t{1} << 36) + 1);
    expect(cast<float>(wide, CAST_RINT, 1), {0x1p60 + 0x1p37});
    expect(cast<int32_t>(wide, CAST_NONE, 1), {INT32_MAX});
  });
}

TEST(AscendCCalls, CompareAndSelect) {
  run(1, [] {
    using enum CMPMODE;
    const auto a = ramp<float>(128);
    const auto bits = blank<uint8_t>(32);
    for (const auto& [mode, byte] :
         {std::pair(LT, 0x03), {LE, 0x07}, {EQ, 0x04}, {NE, 0xFB}, {GE, 0xFC}, {GT, 0xF8}}) {
      CompareScalar(bits, a, 2, mode, 64);
      expect(bits, {static_cast<double>(byte)});
    }
    // Small integers are subnormal floats.
    CompareScalar(bits, ramp<int32_t>(64).ReinterpretCast<float>(), 0, GT, 64);
    expect(bits, {0xFE, 0xFF});

    // The mask is ignored, and the bits of both repeats lie back to back.
    const auto b = ramp<float>(128, 20, -1);
    Compare(bits, a, b, LT, 1, 2, {});
    expect(bits, table(16, [](int i) { return i == 0 ? 0xFF : i == 1 ? 0x03 : 0; }));
    const auto c = blank<float>(128);
    Select(c, bits, a, b, SELMODE::VSEL_TENSOR_TENSOR_MODE, 128);
    expect(c, table(128, [](int i) { return i < 10 ? i : 20 - i; }));
    Select(c, bits, a, b, SELMODE::VSEL_CMPMASK_SPR, 64, 2, {});
    expect(c, table(128, [](int i) { return i % 64 < 10 ? i : 20 - i; }));
    Select(c, bits, a, -1, SELMODE::VSEL_TENSOR_SCALAR_MODE, 128);
    expect(c, table(128, [](int i) { return i < 10 ? i : -1; }));
  });
}

TEST(AscendCCalls, MovingLanes) {
  run(1, [] {
    const auto a = ramp<float>(128);
    const auto c = blank<float>(128);
    Gather(c, a, holding<uint32_t>({40, 0, 4}), 8, 3);
    expect(c, {12, 2, 3});

    uint64_t kept = 0;
    GatherMask(c, a, holding<uint32_t>({0x80000002, 1, 0xFF}), true, 66, {1, 1, 8, 8}, kept);
    EXPECT_EQ(kept, 5U);
    expect(c, {1, 31, 32, 64, 65});
    GatherMask(c, a, 5, false, 0, {1, 2, 8, 0}, kept);
    EXPECT_EQ(kept, 32U);
    expect(c, table(32, [](int i) { return 4 * i + 2; }));
    GatherMask(c, a, 2, false, 0, {2, 1, 8, 0}, kept);
    expect(c, {1, 3, 5, 7, 17});

    Brcb(c, a, 2, {1, 8});
    expect(c, table(128, [](int i) { return i >> 3; }));
    const uint32_t wide[] = {2, 3}, row[] = {1, 3}, column[] = {2, 1};
    BroadCast<float, 2, 0>(c, a, wide, row);
    expect(c, {0, 1, 2, 0, 1, 2});
    BroadCast<float, 2, 1>(c, a, wide, column);
    expect(c, {0, 0, 0, 1, 1, 1});
    const auto tile = ramp<half>(256);
    Transpose(tile, tile);
    expect(tile[14], {224, 240, 1, 17});
  });
}

TEST(AscendCCalls, Reductions) {
  run(1, [] {
    const auto a = ramp<float>(200);
    const auto c = blank<float>(64);
    ReduceSum(c, a, c, 200);
    expect(c, {19900});
    ReduceSum(c, a, c, 2, 3, 8);
    expect(c, {1 + 129 + 257});
    WholeReduceSum(c, a, 3, 2, 1, 1, 1);
    expect(c, {3, 27});
    BlockReduceSum(c, a, 2, 16, 2, 1, 8);
    expect(c, {28, 92});
    expect(c[16], {540, 604});
    BlockReduceMax(c, a, 1, 12, 1, 1, 8);
    expect(c, {7, 11});
    WholeReduceMax(c, a, 10, 2, 1, 1, 8);
    expect(c[2], {73});
    expect(c.ReinterpretCast<uint32_t>()[3], {9});
    WholeReduceMin(c, a, 10, 2, 1, 1, 8, ReduceOrder::ORDER_ONLY_VALUE);
    expect(c, {0, 64});
    ReduceMax(c, a, c, 130, true);
    expect(c.ReinterpretCast<uint32_t>()[1], {129});
    Sum(c, a, {2, 16, 4});
    expect(c, {6, 70});
    // Added in order, each 1 would be lost.
    ReduceSum(c, holding<float>({0x1p24, 0, 1, 1}), c, 4);
    expect(c, {0x1p24 + 2});
    const auto h = ramp<half>(8, 30000, 0);
    ReduceSum(h, h, h, 8);
    expect(h, {65504});

    const auto b = holding<float>({1, 9, -4, 9});
    ReduceMax(c, b, c, 4, true);
    expect(c, {9});
    expect(c.ReinterpretCast<uint32_t>()[1], {1});
    ReduceMin(c[2], b, c, 4);
    expect(c[2], {-4});
  });
}

TEST(AscendCCalls, SortsAreDescendingAndStable) {
  run(1, [] {
    const Values keys = table(128, [](int i) { return i * 3 % 5 - 2; });
    Values order;
    for (int key = 2; key >= -2; --key) {
      for (int i = 0; i < 128; ++i) {
        if (keys[i] == key) order.push_back(i);
      }
    }
    const auto indices = blank<uint32_t>(128);
    const auto runs = blank<float>(256);
    const auto merged = blank<float>(256);
    const auto sorted_keys = blank<float>(128);
    Sort32(runs, holding<float>(keys), ramp<uint32_t>(128), 4);
    const uint16_t lengths[] = {32, 32, 32, 32};
    const MrgSortSrcList<float> list(runs, runs[64], runs[128], runs[192]);
    MrgSort(merged, list, {lengths, false, 15, 1});
    Extract(sorted_keys, indices, merged, 4);
    expect(indices, order);
    expect(sorted_keys, table(128, [&](int i) { return keys[static_cast<int>(order[i])]; }));

    // The first run ends with its -2s, before the six of the second.
    MrgSort(merged, list, {lengths, true, 3, 1});
    uint16_t taken[4];
    GetMrgSortResult(taken[0], taken[1], taken[2], taken[3]);
    expect_values({taken, taken + 4}, {32, 26, 0, 0}, __LINE__);

    const auto records = blank<half>(GetSortLen<half>(128));
    LocalTensor<half> prepared;
    Concat(prepared, holding<half>(keys), records, 8);
    Sort<half, true>(records, prepared, ramp<uint32_t>(128), records, 4);
    Extract(blank<half>(128), indices, records, 4);
    expect(indices, order);
  });
}

TEST(AscendCCalls, AtomicsLoseNoUpdate) {
  const Gm<float> sums(8, 1);
  const Gm<int16_t> extremes(32, 20);
  const Gm<int64_t> counter(1, 0);
  const Gm<uint32_t> lock(1, 0);
  std::vector<int64_t> tickets(40);
  std::vector<int> winners(40);
  run(40,
      [&] {
        const int core = static_cast<int>(GetBlockIdx());
        SetAtomicAdd<float>();
        DataCopy(sums[0], ramp<float>(8), 8);
        SetAtomicMax<int16_t>();
        DataCopy(extremes[0], ramp<int16_t>(16, core, 0), 16);
        SetAtomicMin<int16_t>();
        DataCopy(extremes[16], ramp<int16_t>(16, -core, 0), 16);
        SetAtomicNone();
        tickets[core] = AtomicAdd(counter.data(), 1);
        winners[core] = AtomicCas(lock.data(), 0, core + 1) == 0 ? core + 1 : 0;
      },
      {.chip = ascendc::Chip::ascend950});
  EXPECT_EQ(sums.values(), (std::vector<float>{1, 41, 81, 121, 161, 201, 241, 281}));
  EXPECT_EQ(extremes.values()[15], 39);
  EXPECT_EQ(extremes.values()[16], -39);
  std::sort(tickets.begin(), tickets.end());
  expect_values({tickets.begin(), tickets.end()}, table(40, [](int i) { return i; }), __LINE__);
  EXPECT_EQ(std::count(winners.begin(), winners.end(), 0), 39);
  EXPECT_EQ(std::accumulate(winners.begin(), winners.end(), 0), static_cast<int>(lock.values()[0]));
}

}  // namespace
}  // namespace lanewise::test

// These tests pin the edge cases of every operation in simd/operations-inl.h, and of the helpers
// beside it, on each target. The reference is plain C++ on one value at a time.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <cstdio>
#include <limits>
#include <numeric>

#include "lanewise/compare.h"
#include "simd/targets.h"
// This includes a header of Highway's, so it follows the choice of targets.
#include "core/simd_checks.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/simd_test.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These need the header above.
#include "simd/compress-inl.h"
#include "simd/float64-inl.h"
#include "simd/fused-inl.h"
#include "simd/masks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class V>
concept HasQuotient = requires(V v) {
  hn::Div(v, v);
};
static_assert(HasQuotient<hn::Vec<hn::ScalableTag<float>>>);
static_assert(!HasQuotient<hn::Vec<hn::ScalableTag<std::int32_t>>>);

template <class T>
void check_floats() {
  const hn::ScalableTag<T> d;
  const Pairs<T> pairs;
  EXPECT_VALUES(hn::Add(a, b), a + b);
  EXPECT_VALUES(hn::Sub(a, b), a - b);
  EXPECT_VALUES(hn::Mul(a, b), a * b);
  EXPECT_VALUES(hn::Div(a, b), a / b);
  EXPECT_VALUES(hn::Sqrt(a), std::sqrt(a));
  EXPECT_MASK(hn::Eq(a, b), a == b);
  EXPECT_MASK(hn::Not(hn::Eq(a, b)), a != b);
  EXPECT_MASK(hn::Lt(a, b), a < b);
  EXPECT_MASK(hn::Le(a, b), a <= b);
  EXPECT_MASK(hn::Ge(a, b), a >= b);
  EXPECT_MASK(hn::And(hn::Le(a, b), hn::Ge(a, b)), a == b);
  EXPECT_MASK(hn::AndNot(hn::Lt(a, b), hn::Eq(a, a)), !(a < b) && !std::isnan(a));
  EXPECT_BITS(hn::Min(a, b), std::min(a, b));
  EXPECT_BITS(hn::Max(a, b), std::max(a, b));
  EXPECT_BITS(hn::IfThenElse(hn::Lt(a, b), a, b), a < b ? a : b);
  EXPECT_BITS(hn::IfThenElseZero(hn::Eq(b, b), a), std::isnan(b) ? 0 : a);
  EXPECT_BITS(hn::Xor(a, hn::Set(d, -T{0})), -a);
  EXPECT_BITS(hn::Or(hn::AndNot(hn::Set(d, -T{0}), a), hn::And(b, hn::Set(d, -T{0}))),
              std::copysign(a, b));
}

template <class T>
void check_integers() {
  const hn::ScalableTag<T> d;
  const Pairs<T> pairs;
  EXPECT_MASK(hn::Eq(a, b), a == b);
  EXPECT_MASK(hn::Lt(a, b), a < b);
  EXPECT_MASK(hn::Not(hn::Lt(b, a)), a <= b);
  EXPECT_BITS(hn::Min(a, b), std::min(a, b));
  EXPECT_BITS(hn::Max(a, b), std::max(a, b));
  EXPECT_BITS(hn::Xor(hn::And(a, b), hn::Or(a, b)), a ^ b);
  EXPECT_BITS(hn::ShiftRight<1>(a), a >> 1);
  if constexpr (std::is_signed_v<T>) {
    EXPECT_BITS(hn::BroadcastSignBit(a), a < 0 ? -1 : 0);
  } else {
    EXPECT_BITS(hn::Add(a, b), a + b);
    EXPECT_BITS(hn::Sub(a, b), a - b);
  }
}

template <class T = std::uint32_t>
void check_keys() {
  const hn::ScalableTag<T> d;
  const Pairs<T> pairs;
  EXPECT_BITS(hn::Mul(a, b), a * b);
  EXPECT_BITS(hn::ShiftLeft<23>(a), a << 23);
  EXPECT_BITS(hn::ShiftLeftSame(a, 0), a);
  EXPECT_BITS(hn::ShiftLeftSame(a, 31), a << 31);
  EXPECT_BITS(hn::Shl(a, hn::And(b, hn::Set(d, 31))), a << (b & 31));
  EXPECT_BITS(hn::Shr(a, hn::And(b, hn::Set(d, 31))), a >> (b & 31));
  for (int i = 0; i < Pairs<T>::kCount; i += kLanes<decltype(d)>) {
    const T* const from = pairs.b + i;
    expect("MaxOfLanes", *from, 0, hn::GetLane(hn::MaxOfLanes(d, hn::LoadU(d, from))),
           *std::max_element(from, from + kLanes<decltype(d)>));
  }
}

template <class T = std::int32_t>
void check_conversions() {
  const hn::ScalableTag<T> d;
  const hn::ScalableTag<float> df;
  const Pairs<T> pairs;
  EXPECT_BITS(hn::BitCast(d, hn::ConvertTo(df, a)), bits_of(static_cast<float>(a)));
  for (const float x : {-0.0F, 0x1p-149F, 0.99999994F, -0.99999994F, 1.5F, -2.5F, 8388607.5F,
                        0x1.fffffep30F, -0x1.fffffep30F}) {
    expect("ConvertTo", bits_of(x), 0, hn::GetLane(hn::ConvertTo(d, hn::Set(df, x))), T(x));
  }
  // The lanes beside one that is NaN or out of range are still right.
  const Pairs<float> floats;
  for (int i = 0; i < Pairs<T>::kCount; i += kLanes<decltype(d)>) {
    T actual[kLanes<decltype(d)>];
    hn::StoreU(hn::ConvertTo(d, hn::LoadU(df, floats.a + i)), d, actual);
    for (int lane = 0; lane < kLanes<decltype(d)>; ++lane) {
      const float x = floats.a[i + lane];
      if (std::abs(x) < 0x1p31F) expect("ConvertTo", bits_of(x), 0, actual[lane], T(x));
    }
  }
}

template <class T>
void check_short_integers() {
  const hn::ScalableTag<std::int32_t> wide;
  const hn::Rebind<T, decltype(wide)> d;
  const Pairs<T> pairs;
  EXPECT_BITS(hn::DemoteTo(d, hn::PromoteTo(wide, a)), a);
  for (const T x : edge_values<T>()) {
    expect("PromoteTo", x, 0, hn::GetLane(hn::PromoteTo(wide, hn::Set(d, x))), x);
  }
}

template <class T = std::uint64_t>
void check_wide_lanes() {
  const hn::ScalableTag<T> d;
  const Pairs<T> pairs;
  EXPECT_BITS(hn::Shl(a, hn::And(b, hn::Set(d, 63))), a << (b & 63));
  EXPECT_BITS(hn::Shr(a, hn::And(b, hn::Set(d, 63))), a >> (b & 63));
  EXPECT_BITS(hn::ShiftLeftSame(a, 63), a << 63);
  EXPECT_BITS(hn::ShiftLeft<52>(a), a << 52);
  const hn::ScalableTag<double> dd;
  const hn::Rebind<std::uint32_t, decltype(d)> du;
  const hn::Rebind<std::int32_t, decltype(d)> di;
  const hn::Rebind<float, decltype(d)> df;
  for (const std::uint32_t x : edge_values<std::uint32_t>()) {
    expect("PromoteTo", x, 0, hn::GetLane(hn::PromoteTo(d, hn::Set(du, x))), x);
  }
  for (const float x : edge_values<float>()) {
    const double wide = hn::GetLane(hn::PromoteTo(dd, hn::Set(df, x)));
    expect("PromoteTo", bits_of(x), 0, bits_or_any_nan(wide), bits_or_any_nan<double>(x));
  }
  for (const std::int32_t x : edge_values<std::int32_t>()) {
    expect("PromoteTo", x, 0, bits_of(hn::GetLane(hn::PromoteTo(dd, hn::Set(di, x)))),
           bits_of<double>(x));
  }
  // These are ties, and values beside the thresholds of overflow and underflow.
  for (const double x : {-0.0, 0x1.000001p0, 0x1.000003p0, 0x1.fffffefp127, 0x1.ffffffp127, -1e300,
                         0x1p-150, 0x1.0001p-150}) {
    expect("round_to_float32", bits_of(x), 0,
           bits_of(hn::GetLane(round_to_float32(df, hn::Set(dd, x)))), bits_of(to_float32(x)));
  }
  for (const double x : {-0.0, 0.9999999999999999, -2.5, 2147483646.5, -2147483647.0}) {
    expect("DemoteTo int32", bits_of(x), 0, hn::GetLane(hn::DemoteTo(di, hn::Set(dd, x))),
           static_cast<std::int32_t>(x));
  }
}

template <class T>
void check_masks() {
  const hn::ScalableTag<T> d;
  constexpr int kCount = kLanes<decltype(d)>;
  constexpr std::uint64_t kAll = ~std::uint64_t{0} >> (64 - kCount);
  std::uint64_t word = ~std::uint64_t{0};
  for (int round = 0; round < 2000; ++round, word = (word + 1) * 0x9E3779B97F4A7C15 + word / 7) {
    const auto mask = hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&word));
    expect("mask_bits", word, kCount, mask_bits(d, mask), word & kAll);
    expect("Not", word, kCount, mask_bits(d, hn::Not(mask)), ~word & kAll);
    expect("CountTrue", word, kCount, hn::CountTrue(d, mask), std::popcount(word & kAll));
    const hn::RebindToSigned<decltype(d)> di;
    expect("RebindMask", word, kCount, mask_bits(di, hn::RebindMask(di, mask)), word & kAll);
    const auto part = [&](std::int64_t first) HWY_ATTR {
      const std::uint64_t rest = word >> first;
      return hn::LoadMaskBits(d, reinterpret_cast<const std::uint8_t*>(&rest));
    };
    expect("mask_word", word, kCount, mask_word(d, part), word);
    T lanes[kCount];
    hn::StoreU(hn::IfThenElse(mask, hn::Iota(d, 1), hn::Zero(d)), d, lanes);
    for (int i = 0; i < kCount; ++i) expect("Iota", word, i, lanes[i], (word >> i & 1) * (i + 1));
    if constexpr (sizeof(T) == 4) {
      hn::StoreU(compress(d, hn::Iota(d, 0), mask_bits(d, mask)), d, lanes);
      for (int i = 0, kept = 0; i < kCount; ++i) {
        if ((word >> i & 1) != 0) expect("compress", word, i, lanes[kept++], i);
      }
    }
  }
  for (int n = 0; n <= kCount; ++n) {
    expect("FirstN", n, kCount, mask_bits(d, hn::FirstN(d, n)), n == 0 ? 0 : kAll >> (kCount - n));
  }
}

template <class T>
void check_shuffles() {
  const hn::ScalableTag<T> d;
  constexpr int kCount = kLanes<decltype(d)>;
  T in[4 * kCount];
  T out[4 * kCount + 1];
  std::iota(in, in + 4 * kCount, T{0});
  const auto plane = [&](int i) HWY_ATTR { return hn::LoadU(d, in + i * kCount); };
  for (int ways = 2; ways <= 4; ++ways) {
    out[ways * kCount] = 99;
    if (ways == 2) hn::StoreInterleaved2(plane(0), plane(1), d, out);
    if (ways == 3) hn::StoreInterleaved3(plane(0), plane(1), plane(2), d, out);
    if (ways == 4) hn::StoreInterleaved4(plane(0), plane(1), plane(2), plane(3), d, out);
    expect("the value after StoreInterleaved", ways, 0, out[ways * kCount], 99);
    for (int i = 0; i < ways * kCount; ++i) {
      expect("StoreInterleaved", ways, i, out[i], i % ways * kCount + i / ways);
    }
    hn::Vec<decltype(d)> v[] = {plane(0), plane(0), plane(0), plane(0)};
    if (ways == 2) hn::LoadInterleaved2(d, in, v[0], v[1]);
    if (ways == 3) hn::LoadInterleaved3(d, in, v[0], v[1], v[2]);
    if (ways == 4) hn::LoadInterleaved4(d, in, v[0], v[1], v[2], v[3]);
    for (int way = 0; way < ways; ++way) {
      hn::StoreU(v[way], d, out);
      for (int i = 0; i < kCount; ++i) expect("LoadInterleaved", ways, i, out[i], i * ways + way);
    }
  }
#if !LANEWISE_PORTABLE
  constexpr int kBlock = 16 / sizeof(T);
  const hn::Half<decltype(d)> half;
  hn::StoreU(hn::InterleaveLower(d, plane(0), plane(1)), d, out);
  hn::StoreU(hn::InterleaveUpper(d, plane(0), plane(1)), d, out + kCount);
  hn::StoreU(hn::Combine(d, hn::LoadU(half, in + kCount / 2), hn::LoadU(half, in)), d,
             out + 2 * kCount);
  for (int i = 0; i < kCount; ++i) {
    const int lower = i % 2 * kCount + i / kBlock * kBlock + i % kBlock / 2;
    expect("InterleaveLower", i, sizeof(T), out[i], lower);
    expect("InterleaveUpper", i, sizeof(T), out[kCount + i], lower + kBlock / 2);
    expect("Combine", i, sizeof(T), out[2 * kCount + i], i);
  }
  if constexpr (sizeof(T) == 1) {
    const auto reversed = hn::AndNot(plane(0), hn::Set(d, 15));
    hn::StoreU(hn::TableLookupBytes(plane(0), reversed), d, out);
    for (int i = 0; i < kCount; ++i) expect("TableLookupBytes", i, sizeof(T), out[i], i ^ 15);
  } else if constexpr (sizeof(T) == 4) {
    std::int32_t order[kCount];
    for (int i = 0; i < kCount; ++i) order[i] = kCount - 1 - i;
    hn::StoreU(hn::TableLookupLanes(plane(0), hn::SetTableIndices(d, order)), d, out);
    for (int i = 0; i < kCount; ++i) expect("TableLookupLanes", i, sizeof(T), out[i], order[i]);
  }
#endif
}

// Takes every value of T, and the floats at and beside every tie between two of them.
template <class T>
void check_half(int fraction_bits) {
  const hn::ScalableTag<float> d;
  const auto widened = [&](int bits) HWY_ATTR {
    T lanes[kLanes<decltype(d)>];
    for (T& lane : lanes) lane.bits = bits;
    return hn::GetLane(load_wide(d, lanes));
  };
  const auto narrowed = [&](float x) HWY_ATTR {
    T lanes[kLanes<decltype(d)>];
    store_narrow(hn::Set(d, x), d, lanes);
    expect("round_to", bits_of(x), 0, bits_or_any_nan(hn::GetLane(round_to<T>(d, hn::Set(d, x)))),
           bits_or_any_nan(widened(lanes[0].bits)));
    return lanes[0].bits;
  };
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const int infinity = 0x7FFF >> fraction_bits << fraction_bits;
  for (int bits = 0; bits <= 0xFFFF && !testing::Test::HasFailure(); ++bits) {
    const int magnitude = bits & 0x7FFF;
    const float sign = bits == magnitude ? 1 : -1;
    if (magnitude > infinity) {
      expect("widening NaN", bits, 0, std::isnan(widened(bits)) ? 1 : 0, 1);
      continue;
    }
    const float value =
        sign * (magnitude == infinity ? kInfinity : decode(magnitude, fraction_bits));
    expect("widening", bits, 0, bits_of(widened(bits)), bits_of(value));
    expect("narrowing", bits, 0, narrowed(value), bits);
    if (magnitude == infinity) continue;
    const int binade = magnitude >> fraction_bits << fraction_bits;
    const float step = decode(binade + 1, fraction_bits) - decode(binade, fraction_bits);
    const float tie = value + sign * step / 2;
    expect("narrowing below a tie", bits, 0, narrowed(std::nextafter(tie, 0.0F)), bits);
    expect("narrowing a tie", bits, 0, narrowed(tie), bits + bits % 2);
    expect("narrowing above a tie", bits, 0, narrowed(std::nextafter(tie, 2 * tie)), bits + 1);
  }
  for (const std::uint32_t nan : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    const int magnitude = narrowed(std::bit_cast<float>(nan)) & 0x7FFF;
    expect("narrowing NaN", nan, 0, magnitude > infinity ? 1 : 0, 1);
  }
}

void check_fused(float a, float b, float c) {
  const hn::ScalableTag<float> d;
  const float actual = hn::GetLane(fused_multiply_add(hn::Set(d, a), hn::Set(d, b), hn::Set(d, c)));
  expect("fused_multiply_add", bits_of(a) << 32 | bits_of(b), bits_of(c), bits_or_any_nan(actual),
         bits_or_any_nan(std::fma(a, b, c)));
}

void check_fused() {
  const Pairs<float> pairs;
  for (const float c : edge_values<float>()) {
    for (int i = 0; i < Pairs<float>::kCount; ++i) check_fused(pairs.a[i], pairs.b[i], c);
  }
  // Each product is just short of half a step of `c`, so a sum in float64 lands on a tie. That is
  // so among the subnormals and at the edge of overflow too.
  for (const float c : {1.F, 0x1.000002p0F, 0x1.000004p-127F, 0x1.000008p-127F, 0x1.fffffep127F}) {
    const float step = c - std::nextafter(c, 0.F);
    for (const float sign : {1.F, -1.F}) {
      const float scale = c < 1 ? 0x1p40F : 1;
      check_fused(step * scale * 0x1.000002p0F, sign * 0x1.fffffcp-2F / scale, c);
      check_fused(step * scale * 0x1.000002p0F, sign * 0x1.fffffcp-2F / scale, -c);
    }
  }
}

}  // namespace

void floats() {
  check_fused();
  check_floats<float>();
  check_floats<double>();
}

void integers() {
  check_integers<std::int8_t>();
  check_integers<std::int16_t>();
  check_integers<std::int32_t>();
  check_integers<std::int64_t>();
  check_integers<std::uint8_t>();
  check_integers<std::uint16_t>();
  check_integers<std::uint32_t>();
  check_integers<std::uint64_t>();
  check_keys();
}

void conversions() {
  check_conversions();
  check_wide_lanes();
  check_short_integers<std::int8_t>();
  check_short_integers<std::uint8_t>();
  check_short_integers<std::int16_t>();
  check_short_integers<std::uint16_t>();
  check_half<Float16>(10);
  check_half<BFloat16>(7);
}

void masks() {
  check_masks<std::uint8_t>();
  check_masks<std::uint16_t>();
  check_masks<std::uint32_t>();
  check_masks<std::uint64_t>();
}

void shuffles() {
  check_shuffles<std::uint8_t>();
  check_shuffles<std::uint16_t>();
  check_shuffles<std::uint32_t>();
  check_shuffles<std::uint64_t>();
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

#define LANEWISE_TEST_ON_EACH_TARGET(name, function)      \
  TEST(Simd, name) {                                      \
    for (const Isa isa : runtime_info().available_isas) { \
      SCOPED_TRACE(name_of(isa));                         \
      LANEWISE_DISPATCH(isa, function)();                 \
      EXPECT_EQ(last_kernel_isa(), isa);                  \
    }                                                     \
  }

LANEWISE_TEST_ON_EACH_TARGET(FloatsFollowIeee754, floats)
LANEWISE_TEST_ON_EACH_TARGET(IntegersWrapAndKeepTheirOrder, integers)
LANEWISE_TEST_ON_EACH_TARGET(ConversionsRoundCorrectly, conversions)
LANEWISE_TEST_ON_EACH_TARGET(MasksHaveOneBitForEachLane, masks)
LANEWISE_TEST_ON_EACH_TARGET(ShufflesMoveTheRightLanes, shuffles)

// The summary of .ci/run repeats the line that this prints.
TEST(Simd, EachInstructionSetRunsItsOwnKernels) {
  const float one = 1;
  std::printf("Kernels ran with Highway %d.%d.%d on:", HWY_MAJOR, HWY_MINOR, HWY_PATCH);
  for (const Isa isa : runtime_info().available_isas) {
    compare(TensorView(&one, {1}), 2, CompareOp::lt, MaskMode::boolean, {.isa = isa});
    EXPECT_EQ(last_kernel_isa(), isa);
    std::printf(" %s", name_of(last_kernel_isa()));
  }
  std::puts("");
}

}  // namespace lanewise::detail
#endif

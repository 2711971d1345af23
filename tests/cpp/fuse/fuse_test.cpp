#include "lanewise/fuse.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/half.h"
#include "lanewise/select.h"
#include "support.h"
#include "tensor_ops/fuse/program.h"

namespace lanewise::test {
namespace {

using detail::Opcode;
using Value = Formula::Value;
using enum DType;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool same(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b) ||
         (std::isnan(a) && std::isnan(b));
}

// The values start with special ones and ties, and go on with bit patterns from the whole range.
std::vector<float> awkward_floats() {
  std::vector<float> x{0.0F, -0.0F, 0.5F,    -0.5F,    1.5F,      2.5F,
                       1,    -1,    0x1p31F, -0x1p31F, kInfinity, -kInfinity};
  for (std::uint32_t i = 0; i < 20000; ++i) x.push_back(std::bit_cast<float>(i * 214741U));
  return x;
}

TEST(Fuse, StaysInsideBuffersOfEveryWidth) {
  const EveryThreadRuns watch;
  Formula f;
  const Value x = f.input(float32);
  const Value h = f.input(float16);
  const Value flag = f.input(boolean);
  const Value bits = f.packed_input();
  const Value product = f.apply(BinaryOp::multiply, x, f.scalar(float32));
  const Value y = f.select(bits, product, f.cast(h, float32));
  const Value mask = f.apply(BinaryOp::logical_xor, flag, f.compare(y, x, CompareOp::gt));
  const FusedKernel kernel(f, {y, f.cast(x, float16), mask, f.pack_bits(mask)});

  const TinyCaches caches;
  for_each_context([&](const Context& context) {
    for (const Edge edge : {Edge::start, Edge::end}) {
      for (const std::int64_t n : {1, 7, 63, 64, 65, 257, 1024, 20011, 20480}) {
        const std::int64_t bytes = (n + 7) / 8;
        const GuardedBuffer in[] = {{4 * n, edge}, {2 * n, edge}, {n, edge}, {bytes, edge}};
        const GuardedBuffer out[] = {{4 * n, edge}, {2 * n, edge}, {n, edge}, {bytes, edge}};
        const auto views = [&](const GuardedBuffer* b) {
          return std::vector<TensorView>{{b[0].data(), float32, {n}},
                                         {b[1].data(), float16, {n}},
                                         {b[2].data(), boolean, {n}},
                                         {b[3].data(), uint8, {bytes}}};
        };
        for (std::int64_t i = 0; i < n; ++i) {
          in[0].data<float>()[i] = static_cast<float>(i % 101 - 50);
          in[1].data<detail::Float16>()[i] = detail::to_float16(static_cast<double>(i % 13));
          in[2].data<bool>()[i] = i % 3 == 0;
          in[3].data<std::uint8_t>()[i / 8] |= (i % 5 < 2) << (i % 8);
        }
        kernel(views(in), {1.5}, views(out), context);
        kernel(views(in), {1.5}, views(in), context);
        for (const GuardedBuffer* result : {out, in}) {
          std::vector<std::uint8_t> packed(bytes);
          for (std::int64_t i = 0; i < n; ++i) {
            const auto old = static_cast<float>(i % 101 - 50);
            const float chosen = i % 5 < 2 ? old * 1.5F : static_cast<float>(i % 13);
            const bool holds = (i % 3 == 0) != (chosen > old);
            packed[i / 8] |= holds << (i % 8);
            ASSERT_EQ(result[0].data<float>()[i], chosen) << i << " of " << n;
            ASSERT_EQ(widen(result[1].data<detail::Float16>()[i]), old) << i << " of " << n;
            ASSERT_EQ(result[2].data<std::uint8_t>()[i], holds) << i << " of " << n;
          }
          ASSERT_EQ(std::memcmp(result[3].data(), packed.data(), bytes), 0) << n;
        }
      }
    }
  });
}

TEST(Fuse, ExactFunctionsEqualTheCLibrary) {
  const std::vector<float> a = awkward_floats();
  std::vector<float> b = a;
  std::swap(b[0], b[1]);
  std::reverse(b.begin() + 2, b.end());
  Formula f;
  const Value x = f.input(float32);
  const Value y = f.input(float32);
  const Value whole = f.cast(x, int32);
  const FusedKernel kernel(
      f, {f.apply(UnaryOp::floor, x), f.apply(UnaryOp::ceil, x), f.apply(UnaryOp::round, x),
          f.apply(UnaryOp::sqrt, x), f.apply(UnaryOp::reciprocal, x),
          f.apply(BinaryOp::minimum, x, y), f.apply(BinaryOp::maximum, x, y),
          f.cast(f.cast(x, float16), float32), f.cast(f.cast(x, bfloat16), float32),
          f.apply(BinaryOp::multiply, whole, f.apply(UnaryOp::abs, whole))});
  for_each_context([&](const Context& context) {
    const auto out =
        kernel({{a.data(), {std::ssize(a)}}, {b.data(), {std::ssize(b)}}}, {}, context);
    for (std::size_t i = 0; i < a.size(); ++i) {
      const float v = a[i];
      const bool unordered = std::isunordered(v, b[i]);
      const bool less = v < b[i] || (v == b[i] && std::signbit(v));
      const float expected[] = {std::floor(v),
                                std::ceil(v),
                                std::nearbyint(v),
                                std::sqrt(v),
                                1 / v,
                                unordered ? NAN
                                : less    ? v
                                          : b[i],
                                unordered ? NAN
                                : less    ? b[i]
                                          : v,
                                widen(detail::to_float16(v)),
                                widen(detail::to_bfloat16(v))};
      for (std::size_t k = 0; k < std::size(expected); ++k) {
        ASSERT_TRUE(same(out[k].data_as<float>()[i], expected[k])) << "output " << k << " of " << v;
      }
      const auto n =
          std::isnan(v) ? 0 : static_cast<std::int64_t>(std::clamp<double>(v, -0x1p31, 0x1p31 - 1));
      ASSERT_EQ(out.back().data_as<std::int32_t>()[i], static_cast<std::int32_t>(n * std::abs(n)));
    }
  });
}

TEST(Fuse, ExpAndLogAreWithinAnUlpAndTheSameEverywhere) {
  const EveryThreadRuns watch;
  const std::vector<float> a = awkward_floats();
  const std::vector<TensorView> in{{a.data(), {std::ssize(a)}}};
  Formula f;
  const Value x = f.input(float32);
  const FusedKernel kernel(f, {f.apply(UnaryOp::exp, x), f.apply(UnaryOp::log, x)});
  const std::vector<Tensor> portable = kernel(in, {}, Context{.isa = Isa::portable});
  for_each_context([&](const Context& context) {
    const std::vector<Tensor> out = kernel(in, {}, context);
    for (std::size_t i = 0; i < a.size(); ++i) {
      const double exact[] = {std::exp(double{a[i]}), std::log(double{a[i]})};
      for (const int k : {0, 1}) {
        const float y = out[k].data_as<float>()[i];
        ASSERT_TRUE(same(y, portable[k].data_as<float>()[i])) << a[i];
        const bool adjacent =
            std::nextafter(y, -kInfinity) < exact[k] && exact[k] < std::nextafter(y, kInfinity);
        ASSERT_TRUE(adjacent || same(y, detail::to_float32(exact[k]))) << a[i];
      }
    }
  });
}

TEST(Fuse, Float64IsAccurateAndTheSameEverywhere) {
  std::vector<double> a{0.0, -0.0, 1, -1, 0x1p-1074, 709.78, -745.1, 0x1p52 - 0.5, kInfinity};
  for (std::uint64_t i = 0; i < 5000; ++i) {
    a.push_back(std::bit_cast<double>(i * 0x9E3779B97F4A7C15));
    a.push_back(static_cast<double>(i) * 0.2913 - 746);
  }
  Formula f;
  const Value x = f.input(float64);
  const FusedKernel kernel(
      f, {f.apply(UnaryOp::exp, x), f.apply(UnaryOp::log, x), f.apply(UnaryOp::floor, x),
          f.cast(f.cast(x, float32), float64), f.cast(f.cast(x, bfloat16), float64),
          f.cast(f.cast(x, int32), float64)});
  const std::vector<TensorView> in{{a.data(), {std::ssize(a)}}};
  const std::vector<Tensor> portable = kernel(in, {}, Context{.isa = Isa::portable});
  for (std::size_t i = 0; i < a.size(); ++i) {
    const auto result = [&](int k) { return portable[k].data_as<double>()[i]; };
    const long double v = a[i];
    for (const int k : {0, 1}) {
      const long double exact = k == 0 ? std::exp(v) : std::log(v);
      const bool adjacent = std::nextafter(result(k), -HUGE_VAL) < exact &&
                            exact < std::nextafter(result(k), HUGE_VAL);
      ASSERT_TRUE(adjacent || same(result(k), static_cast<double>(exact))) << a[i];
    }
    ASSERT_TRUE(same(result(2), std::floor(a[i]))) << a[i];
    ASSERT_TRUE(same(result(3), detail::to_float32(a[i]))) << a[i];
    ASSERT_TRUE(same(result(4), widen(detail::to_bfloat16(a[i])))) << a[i];
    ASSERT_EQ(result(5), std::isnan(a[i]) ? 0 : std::trunc(std::clamp(a[i], -0x1p31, 0x1p31 - 1)));
  }
  for_each_context([&](const Context& context) {
    const std::vector<Tensor> out = kernel(in, {}, context);
    for (std::size_t k = 0; k < out.size(); ++k) {
      for (std::size_t i = 0; i < a.size(); ++i) {
        ASSERT_TRUE(same(out[k].data_as<double>()[i], portable[k].data_as<double>()[i])) << a[i];
      }
    }
  });
}

// The first output is read back by the chain, while the other two may be streamed. At Edge::start,
// only the last is not aligned to a cache line.
template <class T>
void check_streamed_chain() {
  Formula f;
  const Value x = f.input(dtype_of<T>());
  const Value square = f.apply(BinaryOp::multiply, x, x);
  const Value sum = f.apply(BinaryOp::add, square, x);
  const Value small = f.compare(square, f.constant(100, dtype_of<T>()), CompareOp::lt);
  const FusedKernel kernel(f, {square, sum, f.select(small, x, sum)});
  const TinyCaches caches;
  for_each_context([&](const Context& context) {
    for (const Edge edge : {Edge::start, Edge::end}) {
      constexpr std::int64_t kSize = 30011;
      constexpr std::int64_t kBytes = kSize * sizeof(T);
      const GuardedBuffer b[] = {
          {kBytes, edge}, {kBytes, edge}, {kBytes, edge}, {kBytes, Edge::end}};
      for (std::int64_t i = 0; i < kSize; ++i) b[0].data<T>()[i] = static_cast<T>(i % 37 - 18);
      const auto view = [&](int k) { return TensorView(b[k].data<T>(), {kSize}); };
      kernel({view(0)}, {}, {view(1), view(2), view(3)}, context);
      for (std::int64_t i = 0; i < kSize; ++i) {
        const T v = b[0].data<T>()[i];
        ASSERT_EQ(b[1].data<T>()[i], v * v) << i;
        ASSERT_EQ(b[2].data<T>()[i], v * v + v) << i;
        ASSERT_EQ(b[3].data<T>()[i], v * v < 100 ? v : v * v + v) << i;
      }
    }
  });
}

TEST(Fuse, AChainStreamsItsOutputsAtAnyAlignment) {
  check_streamed_chain<float>();
  check_streamed_chain<double>();
}

template <class T>
void check_casts_to() {
  const EveryThreadRuns watch;
  Formula f;
  const Value x = f.input(float32);
  const Value saturated = f.cast(x, dtype_of<T>());
  const FusedKernel kernel(
      f, {saturated, f.cast(f.input(int32), dtype_of<T>()), f.cast(saturated, float32)});
  std::vector<float> in = awkward_floats();
  const auto n = std::ssize(in);
  for_each_context([&](const Context& context) {
    const std::vector<Tensor> out =
        kernel({{in.data(), float32, {n}}, {in.data(), int32, {n}}}, {}, context);
    for (std::int64_t i = 0; i < n; ++i) {
      using Limits = std::numeric_limits<T>;
      const auto expected = static_cast<T>(
          std::isnan(in[i]) ? 0 : std::clamp<float>(in[i], Limits::min(), Limits::max()));
      ASSERT_EQ(static_cast<const T*>(out[0].data())[i], expected) << in[i];
      ASSERT_EQ(static_cast<const T*>(out[1].data())[i],
                static_cast<T>(std::bit_cast<std::int32_t>(in[i])));
      ASSERT_EQ(static_cast<const float*>(out[2].data())[i], static_cast<float>(expected));
    }
  });
}

TEST(Fuse, CastsToShortIntegersSaturateFloatsAndWrapIntegers) {
  check_casts_to<std::int8_t>();
  check_casts_to<std::uint8_t>();
  check_casts_to<std::int16_t>();
  check_casts_to<std::uint16_t>();
}

TEST(Fuse, AStatedRowLengthKeepsThePaddingZero) {
  Formula f;
  const Value bits = f.packed_input();
  const Value flags = f.unpack_bits(bits, f.scalar(int64));
  EXPECT_THROW(f.unpack_bits(bits, f.constant(5, float32)), Error);
  const FusedKernel kernel(f, {f.apply(UnaryOp::logical_not, bits), flags});
  std::uint8_t rows[] = {0b00101, 0b11000};
  const TensorView view(rows, {2, 1});
  const std::vector<Tensor> out = kernel({view}, {5});
  EXPECT_EQ(static_cast<const std::uint8_t*>(out[0].data())[0], 0b11010);
  EXPECT_EQ(static_cast<const std::uint8_t*>(out[0].data())[1], 0b00111);
  EXPECT_EQ(out[1].shape(), (Dims{2, 5}));
  EXPECT_THROW(kernel({view}, {9}), Error);
}

TEST(Fuse, ANumberOutOfRangeRoundsOnlyTheResult) {
  Formula f;
  const Value x = f.input(float16);
  const Value scale = f.scalar(float16);
  const Value quotient = f.apply(BinaryOp::divide, x, scale);
  const Value product = f.apply(BinaryOp::multiply, x, f.constant(0x1p-30, float16));
  const FusedKernel kernel(f, {f.cast(quotient, float32), f.cast(product, float32)});
  const detail::Float16 element = detail::to_float16(1024);
  const TensorView view(&element, float16, {1});
  for (const double number : {0x1p16, 0x1p10}) {
    const std::vector<Tensor> out = kernel({view}, {number});
    EXPECT_EQ(out[0].data_as<float>()[0], 1024 / number);
    EXPECT_EQ(out[1].data_as<float>()[0], 0x1p-20);
  }
  const FusedKernel copy(f, {scale});
  EXPECT_TRUE(refuses("65536 would be stored as float16", [&] { copy({view}, {65536}); }));
}

TEST(Fuse, UpdatesListsInPlace) {
  Formula f;
  const Value x = f.input(int32);
  const Value row = f.input(int32);
  const FusedKernel kernel(f, {f.apply(BinaryOp::subtract, x, row)});
  for_each_context([&](const Context& context) {
    std::vector<std::int32_t> data{10, 20, 30, 40, 50};
    const std::int32_t steps[] = {1, 2};
    const std::vector<TensorView> xs{{data.data(), {2, 2}}, {&data[4], {1}}};
    const std::vector<TensorView> rows{{steps, {2}}, {steps, {}}};
    EXPECT_EQ(kernel.for_each({xs, rows}, {}, context)[0][1].data_as<std::int32_t>()[0], 49);
    kernel.for_each({xs, rows}, {}, {xs}, context);
    EXPECT_EQ(data, (std::vector{9, 18, 29, 38, 49}));
  });
}

TEST(Fuse, SharesSubexpressionsAndDropsDeadCode) {
  Formula f;
  const Value x = f.input(float16);
  const Value y = f.input(float16);
  f.apply(UnaryOp::exp, f.input(float16));
  const Value sum = f.apply(BinaryOp::add, x, y);
  const Value square = f.apply(BinaryOp::multiply, sum, f.apply(BinaryOp::add, y, x));
  const detail::Program program = detail::compile(detail::Graph::of(f), {square}, "");
  ASSERT_EQ(program.steps.size(), 2);
  EXPECT_EQ(program.steps[0].op, Opcode::add);
  EXPECT_EQ(program.operands.size(), 3);
}

TEST(Fuse, KeepsFloat32InRegistersUntilItIsNeededAgain) {
  Formula f;
  const Value x = f.input(float32);
  const Value root = f.apply(UnaryOp::sqrt, f.apply(BinaryOp::multiply, x, x));
  const Value y = f.apply(BinaryOp::divide, root, f.apply(BinaryOp::subtract, root, x));
  const detail::Program program = detail::compile(detail::Graph::of(f), {y}, "");
  ASSERT_EQ(program.steps.size(), 1);
  const std::vector<detail::Link>& links = program.steps[0].chain.links;
  ASSERT_EQ(links.size(), 4);
  for (std::size_t i = 0; i < links.size(); ++i) {
    EXPECT_EQ(links[i].load != detail::kNoSlot, i == 0);
    EXPECT_EQ(links[i].store != detail::kNoSlot, i == 1 || i == 3);  // These are root and y.
  }
}

TEST(Fuse, ASelectOnAComparisonStaysInTheChain) {
  Formula f;
  const Value x = f.input(float64);
  const Value positive = f.compare(x, f.constant(0, float64), CompareOp::gt);
  const Value y = f.select(positive, x, f.apply(BinaryOp::multiply, x, f.scalar(float64)));
  const detail::Program program = detail::compile(detail::Graph::of(f), {y}, "");
  ASSERT_EQ(program.steps.size(), 1);
  const std::vector<detail::Link>& links = program.steps[0].chain.links;
  ASSERT_EQ(links.size(), 2);
  EXPECT_EQ(links[0].store, detail::kNoSlot);
  EXPECT_TRUE(links[1].may_stream);
}

// The chain is so long that a quadratic pass would take minutes, and a recursive one would overflow
// the stack.
TEST(Fuse, ALongChainNeedsOneBuffer) {
  constexpr int kLength = 300000;
  Formula f;
  const Value x = f.input(int32);
  Value sum = x;
  for (int i = 0; i < kLength; ++i) sum = f.apply(BinaryOp::add, sum, x);
  EXPECT_EQ(detail::compile(detail::Graph::of(f), {sum}, "").buffers, 1);
  const std::int32_t three = 3;
  EXPECT_EQ(FusedKernel(f, {sum})({{&three, {1}}})[0].data_as<std::int32_t>()[0],
            3 * (kLength + 1));
}

TEST(Fuse, RefusesMistakes) {
  Formula f;
  Formula other;
  const Value x = f.input(float32, "x");
  const Value n = f.scalar(int32);
  EXPECT_TRUE(refuses("add got float32 and int32", [&] { f.apply(BinaryOp::add, x, n); }));
  EXPECT_TRUE(refuses("another formula", [&] { other.apply(UnaryOp::abs, x); }));
  EXPECT_TRUE(refuses("at least one output", [&] { FusedKernel(f, {}); }));
  const FusedKernel kernel(f, {x, n}, "mine");
  float value = 0;
  const TensorView view(&value, {1});
  const TensorView on_gpu(&value, {1}, {}, {DeviceType::cuda, 0});
  EXPECT_TRUE(refuses("mine: the number of inputs is 0", [&] { kernel({}, {1}); }));
  EXPECT_TRUE(refuses("the number of scalars is 0", [&] { kernel({view}); }));
  EXPECT_TRUE(refuses("scalar 0 is 0.5, which int32", [&] { kernel({view}, {0.5}); }));
  EXPECT_TRUE(
      refuses("x is on cuda:0, but this operator has no GPU", [&] { kernel({on_gpu}, {1}); }));
}

TEST(Select, TakesBoolAndPackedConditions) {
  const bool flags[] = {true, false, true};
  const std::uint8_t bits = 0b110;
  const double zero = 0;
  for_each_context([&](const Context& context) {
    std::vector<double> a{1, 2, 3};
    const TensorView view(a.data(), {3});
    const Tensor chosen = select({flags, {3}}, view, {&zero, {}}, context);
    EXPECT_EQ(std::vector(chosen.data_as<double>(), chosen.data_as<double>() + 3),
              (std::vector{1.0, 0.0, 3.0}));
    EXPECT_TRUE(refuses("pass MaskMode::bit for bits", [&] { select({&bits, {1}}, view, view); }));
    select({&bits, {1}}, MaskMode::boolean, view, {&zero, {}}, view, context);
    EXPECT_EQ(a, (std::vector{1.0, 2.0, 3.0}));
    const std::uint8_t row[] = {0, 1};
    EXPECT_EQ(select({row, {2}}, {a.data(), {9}, {0}}, {&zero, {}}).data_as<double>()[8], 1);
    EXPECT_TRUE(refuses("uint8 for packed", [&] {
      select({flags, {3}}, MaskMode::bit, view, view);
    }));
    select({&bits, {1}}, MaskMode::bit, view, {&zero, {}}, view, context);
    EXPECT_EQ(a, (std::vector{0.0, 2.0, 3.0}));
    EXPECT_TRUE(refuses("condition has dtype float64", [&] { select(view, view, view); }));
    EXPECT_TRUE(refuses("b has dtype bool", [&] { select({flags, {3}}, view, {flags, {3}}); }));
  });
}

}  // namespace
}  // namespace lanewise::test

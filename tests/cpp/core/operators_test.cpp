// These tests compare the operators with plain loops, on seeded random shapes and strides between
// guard pages. Whole buffers are compared, so a write to the gaps of a strided output is found too.

#include <array>

#include "elementwise/plan.h"
#include "elementwise/run.h"
#include "lanewise/lanewise.h"
#include "layouts.h"

namespace lanewise::test {
namespace {

TEST(ElementwisePlan, ReducesToACanonicalForm) {
  std::array<float, 1> unread{};
  const auto lengths = [&](const Dims& shape, const Dims& out_strides, const Dims& in_strides) {
    const TensorView out(unread.data(), shape, out_strides);
    const TensorView in(unread.data(), shape, in_strides);
    detail::ElementwisePlan plan({{4, true}, {4}});
    plan.add(shape, std::array{&out, &in});
    return Dims(plan.lengths(plan.problems()[0]));
  };
  EXPECT_EQ(lengths({2, 3, 4}, {}, {}), Dims());
  EXPECT_EQ(lengths({2, 3, 4}, {1, 2, 6}, {1, 2, 6}), Dims({24}));
  EXPECT_EQ(lengths({2, 1, 3, 4}, {}, {0, 9, 4, 1}), Dims({12, 2}));
  EXPECT_EQ(lengths({2, 3, 4}, {}, {1, 2, 6}), Dims({4, 3, 2}));
}

TEST(Walk, VisitsEveryWholeStepOnce) {
  for (const std::int64_t size : {0, 15, 16, 1000, 16383, 16384, 20479, 100'001}) {
    for (const bool from_memory : {false, true}) {
      std::vector<int> visits(size / 16);
      for (detail::Walk<16> walk(size, from_memory); !walk.done(); walk.step()) {
        ASSERT_EQ(walk.at() % 16, 0);
        ++visits.at(walk.at() / 16);
      }
      EXPECT_EQ(std::ranges::count(visits, 1), size / 16) << size;
    }
  }
}

// Floats of 16 bits are tested against NumPy, on all their bit patterns.
double value_at(DType dtype, const std::byte* address) {
  switch (dtype) {
    case DType::uint8:
      return read<std::uint8_t>(address);
    case DType::int16:
      return read<std::int16_t>(address);
    case DType::bfloat16:
      return std::bit_cast<float>(std::uint32_t{read<std::uint16_t>(address)} << 16);
    case DType::float32:
      return read<float>(address);
    default:
      return read<double>(address);
  }
}

bool holds(CompareOp op, double a, double b) {
  return std::array{a == b, a != b, (a < b), (a > b), a <= b, a >= b}[static_cast<int>(op)];
}

TEST(Compare, MatchesAPlainLoop) {
  using enum DType;
  const TinyCaches caches;
  const EveryThreadRuns watch;
  std::mt19937_64 random(3);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const DType dtype = std::array{uint8, int16, bfloat16, float32, float64}[round % 5];
    const auto op = static_cast<CompareOp>(round % 6);
    const bool packed = pick(random, 0, 1) == 0;
    const bool scalar = pick(random, 0, 2) == 0;
    const Dims shape = pick_shape(random, pick(random, 1, 3), 30'000);
    Dims rhs_shape = shape;
    for (std::int64_t& length : rhs_shape) length = scalar || pick(random, 0, 4) == 0 ? 1 : length;
    const RandomTensor lhs(random, dtype, shape);
    const RandomTensor rhs(random, dtype, rhs_shape);
    const RandomTensor out(random, packed ? uint8 : boolean,
                           packed ? detail::packed_shape(shape) : shape);
    const auto result = [&](std::int64_t i) {
      return static_cast<std::byte>(holds(op, value_at(dtype, element(lhs.view(), i)),
                                          value_at(dtype, element(rhs.view(), i, shape))));
    };
    const auto expected = out.with_elements([&](std::int64_t i, std::byte* to) {
      *to = packed ? std::byte{0} : result(i);
      const std::int64_t row = i / out.view().shape().back();
      const std::int64_t column = i % out.view().shape().back() * 8;
      for (int bit = 0; packed && bit < 8 && column + bit < shape.back(); ++bit) {
        *to |= result(row * shape.back() + column + bit) << bit;
      }
    });
    const MaskMode mode = packed ? MaskMode::bit : MaskMode::boolean;
    for_each_context([&](const Context& context) {
      out.restore();
      if (scalar) {
        compare(lhs.view(), value_at(dtype, element(rhs.view(), 0)), op, mode, out.view(), context);
      } else {
        compare(lhs.view(), rhs.view(), op, mode, out.view(), context);
      }
      ASSERT_TRUE(out.holds(expected));
    });
  }
}

// Does half-precision arithmetic by searching a table of all finite values, which is slow but
// plainly right.
class Format {
 public:
  explicit Format(DType dtype) : dtype_(dtype) {
    const int fraction_bits = dtype == DType::float16 ? 10 : 7;
    const int bias = dtype == DType::float16 ? 15 : 127;
    // The last entry stands for infinity.
    for (int bits = 0; size_of(dtype) == 2 && bits <= (2 * bias + 1) << fraction_bits; ++bits) {
      const int exponent = bits >> fraction_bits;
      const int fraction = bits % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
      table_.push_back(std::ldexp(fraction, std::max(exponent, 1) - bias - fraction_bits));
    }
  }

  double get(const std::byte* from) const {
    if (table_.empty()) return value_at(dtype_, from);
    const auto bits = read<std::uint16_t>(from);
    const std::size_t index = bits & 0x7FFF;
    const double magnitude = index + 1 < table_.size() ? table_[index] : HUGE_VAL;
    return bits > 0x7FFF ? -magnitude : magnitude;
  }

  void put(double value, std::byte* to) const {
    const auto single = static_cast<float>(value);
    if (dtype_ == DType::float64) std::memcpy(to, &value, sizeof value);
    if (dtype_ == DType::float32) std::memcpy(to, &single, sizeof single);
    if (table_.empty()) return;
    const double magnitude = std::abs(value);
    auto index = std::lower_bound(table_.begin() + 1, table_.end() - 1, magnitude) - table_.begin();
    const double middle = (table_[index - 1] + table_[index]) / 2;
    if (magnitude < middle || (magnitude == middle && index % 2 == 1)) --index;
    const auto bits = static_cast<std::uint16_t>(index | (std::signbit(value) ? 0x8000 : 0));
    std::memcpy(to, &bits, sizeof bits);
  }

  double addcdiv(double a, double b, double c, double scalar, Rounding rounding) const {
    if (dtype_ == DType::float64) return a + b / c * scalar;
    const auto step = [&](double value) {
      std::array<std::byte, 8> bytes{};
      put(static_cast<float>(value), bytes.data());
      return rounding == Rounding::stepwise ? get(bytes.data()) : static_cast<float>(value);
    };
    return step(a + step(step(b / c) * static_cast<float>(scalar)));
  }

 private:
  DType dtype_;
  std::vector<double> table_;
};

// Returns a tensor of finite values from 2^-20 to 2^15. NaN payloads would differ from the loop's.
RandomTensor random_floats(std::mt19937_64& random, DType dtype, const Format& format,
                           const Dims& shape) {
  RandomTensor tensor(random, dtype, shape);
  for (std::int64_t i = 0; i < tensor.view().size(); ++i) {
    const auto fraction = static_cast<double>(pick(random, -(1 << 30), 1 << 30) | (1 << 29));
    const double value = std::ldexp(fraction, static_cast<int>(pick(random, -48, -16)));
    format.put(std::abs(value) < 0x1p-20 ? 1 : value, element(tensor.view(), i));
  }
  return tensor;
}

TEST(ForeachAddcdiv, MatchesAPlainLoop) {
  using enum DType;
  const TinyCaches caches;
  const EveryThreadRuns watch;
  std::mt19937_64 random(4);
  for (int round = 0; round < 64 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const DType dtype = std::array{float16, bfloat16, float32, float64}[round % 4];
    const Format format(dtype);
    const auto rounding = static_cast<Rounding>(round / 4 % 2);
    std::vector<RandomTensor> inputs;
    std::vector<RandomTensor> outputs;
    std::array<std::vector<TensorView>, 4> lists;
    std::vector<std::vector<std::byte>> expected;
    for (std::int64_t position = pick(random, 1, 6); position > 0; --position) {
      const Dims shape = pick_shape(random, pick(random, 0, 3), 10'000);
      for (int i = 0; i < 3; ++i) {
        lists[i].push_back(inputs.emplace_back(random_floats(random, dtype, format, shape)).view());
      }
      lists[3].push_back(outputs.emplace_back(random, dtype, shape).view());
      expected.push_back(outputs.back().with_elements([&](std::int64_t i, std::byte* to) {
        const auto x = [&](int list) { return format.get(element(lists[list].back(), i)); };
        format.put(format.addcdiv(x(0), x(1), x(2), 0.37, rounding), to);
      }));
    }
    for_each_context([&](const Context& context) {
      for (const RandomTensor& out : outputs) out.restore();
      foreach_addcdiv(lists[0], lists[1], lists[2], 0.37, rounding, lists[3], context);
      for (std::size_t i = 0; i < outputs.size(); ++i) ASSERT_TRUE(outputs[i].holds(expected[i]));
    });
  }
}

}  // namespace
}  // namespace lanewise::test

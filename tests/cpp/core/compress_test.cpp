// These tests compare compress and count_true with plain loops, on seeded random shapes and strides
// between guard pages.

#include "lanewise/compress.h"

#include <array>

#include "layouts.h"

namespace lanewise::test {
namespace {

// Makes stretches of the mask all false or all true, and leaves the others as random as they are.
void vary_density(std::mt19937_64& random, const TensorView& mask) {
  for (std::int64_t i = 0, kind = 0; i < mask.size(); ++i) {
    if (i % 150 == 0) kind = pick(random, 0, 3);
    std::byte& entry = *element(mask, i);
    if (kind < 2) entry = kind == 0 ? std::byte{0} : std::byte{255};
    if (mask.dtype() == DType::boolean) entry &= std::byte{16};
  }
}

TEST(Compress, MatchesAPlainLoop) {
  using enum DType;
  const TinyCaches caches;
  const EveryThreadRuns watch;
  std::mt19937_64 random(11);
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const DType dtype = std::array{uint8, float16, float32, float64, complex128}[round % 5];
    const bool packed = round % 2 == 0;
    const std::int64_t rows = pick_length(random, 2500);
    Dims shape{rows};
    for (auto axes = pick(random, 0, 2); axes > 0; --axes) shape.push_back(pick(random, 1, 5));
    const RandomTensor x(random, dtype, shape);
    const RandomTensor mask(random, packed ? uint8 : boolean, {packed ? (rows + 7) / 8 : rows});
    vary_density(random, mask.view());

    std::vector<std::byte> expected;
    const std::int64_t columns = x.view().size() / rows;
    shape[0] = 0;
    for (std::int64_t row = 0; row < rows; ++row) {
      const int entry = read<std::uint8_t>(element(mask.view(), packed ? row / 8 : row));
      if ((packed ? entry >> row % 8 & 1 : entry) == 0) continue;
      ++shape[0];
      for (std::int64_t column = 0; column < columns; ++column) {
        const std::byte* const from = element(x.view(), row * columns + column);
        expected.insert(expected.end(), from, from + size_of(dtype));
      }
    }
    for_each_context([&](const Context& context) {
      ASSERT_EQ(count_true(mask.view(), rows, context), shape[0]);
      const Tensor kept = compress(mask.view(), x.view(), context);
      ASSERT_EQ(kept.shape(), shape);
      ASSERT_TRUE(
          std::equal(expected.begin(), expected.end(), static_cast<std::byte*>(kept.data())));
    });
  }
}

TEST(Compress, RefusesGpuTensors) {
  std::array<bool, 4> unread{};
  const TensorView here(unread.data(), {4});
  const TensorView there(unread.data(), {4}, {}, {DeviceType::cuda, 0});
  EXPECT_TRUE(refuses("no GPU kernel", [&] { count_true(there); }));
  EXPECT_TRUE(refuses("mask is on", [&] { compress(there, here); }));
  EXPECT_TRUE(refuses("x is on", [&] { compress(here, there); }));
}

}  // namespace
}  // namespace lanewise::test

#include "lanewise/voxel_map.h"

#include <cmath>
#include <random>

#include "support.h"

namespace lanewise::test {
namespace {

TEST(VoxelMap, HasTheBitsOfOneDownsampleAndReadsOnlyItsPoints) {
  constexpr std::int64_t kPoints = 8192;
  const EveryThreadRuns watch;
  const TinyCaches tiny;  // The map then takes several pages.
  const Pose pose{0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  for (const std::int64_t columns : {3, 5}) {
    const GuardedBuffer memory(kPoints * columns * 4, Edge::end);
    auto* const values = memory.data<float>();
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 1);
    for (std::int64_t i = 0; i < kPoints * columns; ++i) {
      values[i] = i % 997 == 0 && i % columns < 3
                      ? NAN
                      : normal(random) * (i / columns % 4 == 0 ? 0.01F : 4);
    }
    std::vector<float> turned(values, values + kPoints * columns);
    for (std::int64_t i = 0; i < kPoints * columns; i += columns) {
      turned[i] = -values[i + 1];
      turned[i + 1] = values[i];
    }
    const TensorView all(turned.data(), {kPoints, columns});
    const Quantized grid = quantize(all, 0.5);
    const std::vector expected = values_of<float>(downsample(all, 0.5));
    for_each_context([&](const Context& context) {
      VoxelMap map(0.5);
      map.add(TensorView(turned.data(), {1024, columns}), {}, context);
      map = VoxelMap::load(map.save());
      map.add(TensorView(values + 1024 * columns, {kPoints - 1024, columns}), pose, context);
      EXPECT_EQ(values_of<float>(map.points(1, context)), expected);
      EXPECT_EQ(values_of<std::int32_t>(map.cells()), values_of<std::int32_t>(grid.cells));
      EXPECT_EQ(values_of<std::int64_t>(map.find(all, context)),
                values_of<std::int64_t>(grid.inverse));
    });
  }
}

TEST(VoxelMap, KeepsMissingValuesOut) {
  const std::array<double, 12> xyz{0, 0, 0, 5, 0, 0, 0, 0, 0, 0, 0, 0};
  const std::array<std::int64_t, 4> times{7, 8, (1L << 60) + 1, (1L << 60) + 5};
  const std::array missing{true, true, false, false};
  VoxelMap map(1);
  map.add(std::array{MapField{{xyz.data(), {4, 3}}},
                     MapField{{times.data(), {4}}, TensorView(missing.data(), {4})}});
  const MapField result = map.fields()[1];
  EXPECT_EQ(values_of<std::int64_t>({result.values, nullptr}), (std::vector{(1L << 60) + 3, 0L}));
  ASSERT_TRUE(result.missing);
  const bool* const lacks = result.missing->data_as<bool>();
  EXPECT_TRUE(!lacks[0] && lacks[1]);
  EXPECT_TRUE(refuses("call fields()", [&] { map.points(); }));
}

}  // namespace
}  // namespace lanewise::test

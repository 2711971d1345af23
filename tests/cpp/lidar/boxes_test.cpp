#include "lanewise/boxes.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "point_ops/boxes/box_set.h"
#include "support.h"

namespace lanewise::test {
namespace {

constexpr std::int64_t kBoxes = 70;

std::int32_t first_box(const float* point, const float* boxes) {
  for (std::int32_t index = 0; index < kBoxes; ++index, boxes += 7) {
    const auto cos = static_cast<float>(std::cos(double{boxes[6]}));
    const auto sin = static_cast<float>(std::sin(double{boxes[6]}));
    const float x = point[0] - boxes[0];
    const float y = point[1] - boxes[1];
    if (std::abs(x * cos + y * sin) < boxes[3] / 2.0 + 0.25 &&
        std::abs(y * cos - x * sin) < boxes[4] / 2.0 + 0.25 &&
        std::abs(point[2] - boxes[2]) <= boxes[5] / 2) {
      return index;
    }
  }
  return -1;
}

void check_cloud(std::int64_t count, std::int64_t columns, Edge edge) {
  const GuardedBuffer points(count * columns * 4, edge);
  const GuardedBuffer boxes(kBoxes * 7 * 4, edge);
  const GuardedBuffer out(count * 4, edge);
  std::mt19937 random(count);
  std::uniform_real_distribution<float> uniform(0, 4);
  std::generate_n(points.data<float>(), count * columns, [&] { return 2 * uniform(random) - 2; });
  std::generate_n(boxes.data<float>(), kBoxes * 7, [&] { return uniform(random); });
  std::vector<std::int32_t> expected(count);
  for (std::int64_t i = 0; i < count; ++i) {
    expected[i] = first_box(points.data<float>() + i * columns, boxes.data<float>());
  }
  const TensorView point_view(points.data<const float>(), {count, columns});
  const TensorView box_view(boxes.data<const float>(), {kBoxes, 7});
  auto* const found = out.data<std::int32_t>();
  for_each_context([&](const Context& context) {
    points_in_boxes(point_view, box_view, 0.25, TensorView(found, {count}), context);
    EXPECT_TRUE(std::equal(expected.begin(), expected.end(), found));
    points_in_boxes(point_view, box_view, 0.25, TensorView(found + count - 1, {count}, {-1}),
                    context);
    EXPECT_TRUE(std::equal(expected.rbegin(), expected.rend(), found));
  });
}

TEST(PointsInBoxes, MatchesTheDefinitionWithinItsBuffers) {
  const EveryThreadRuns every_thread;
  const TinyCaches caches;
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const std::int64_t count : {1, 16, 33, 4096}) {
      for (const std::int64_t columns : {3, 4, 5}) check_cloud(count, columns, edge);
    }
  }
}

TEST(PointsInBoxes, FarBoxesDoNotCrowdTheOthersIntoOneBin) {
  std::vector<float> boxes;
  for (int i = 0; i < 64; ++i) {
    const float centre = i == 5 ? 1e9f : i == 6 ? -1e5f : 4.0f * static_cast<float>(i);
    boxes.insert(boxes.end(), {centre, centre, 0, 2, 2, 2, 0});
  }
  const TensorView view(boxes.data(), {64, 7});
  const detail::BoxSet<float> set(detail::Rows(view, DType::float32, Isa::portable, 1), 0, 0);
  for (const auto& axis : set.axes) {
    for (const std::uint64_t mask : axis.masks) EXPECT_LE(std::popcount(mask), 1);
  }
}

TEST(PointsInBoxes, RefusesABadOutput) {
  std::array<float, 7> values{};
  std::array<std::int32_t, 2> out{};
  const TensorView row(values.data(), {1, 7});
  const auto into = [&](const TensorView& view) {
    return [&row, view] { points_in_boxes(row, row, 0, view); };
  };
  EXPECT_TRUE(refuses("out has shape", into({out.data(), {2}})));
  EXPECT_TRUE(refuses("out has dtype", into({out.data(), DType::float32, {1}})));
  EXPECT_TRUE(refuses("overlap", into({values.data(), DType::int32, {1}})));
}

// In each chain of three squares the first suppresses the second, which then spares the third.
TEST(NmsRotated, KeepsEveryOtherBoxOfAChain) {
  for (const std::int64_t chains : {0, 1, 11, 70}) {
    const GuardedBuffer boxes(chains * 3 * 5 * 4, Edge::end);
    const GuardedBuffer scores(chains * 3 * 4, Edge::end);
    std::vector<std::int64_t> expected;
    for (std::int64_t row = 3 * chains - 1; row >= 0; --row) {
      const std::int64_t x = row / 3 * 37 % 101 * 9 + row % 3;
      const std::array<float, 5> box{static_cast<float>(x), 0, 2, 2, 0.1f};
      std::ranges::copy(box, boxes.data<float>() + 5 * row);
      scores.data<float>()[row] = static_cast<float>(row);
      if (row % 3 != 1) expected.push_back(row);
    }
    const Tensor kept = nms_rotated({boxes.data<float>(), {3 * chains, 5}},
                                    {scores.data<float>(), {3 * chains}}, 0.2);
    const auto* const rows = kept.data_as<std::int64_t>();
    EXPECT_EQ(std::vector(rows, rows + kept.size()), expected);
  }
}

}  // namespace
}  // namespace lanewise::test

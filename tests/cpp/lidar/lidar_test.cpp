// Inputs end or start at a guard page. Results come from the pool, whose spare bytes ASan poisons.

#include <algorithm>
#include <array>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <map>
#include <random>
#include <vector>

#include "grouping/leaders.h"
#include "lanewise/pack.h"
#include "lanewise/scatter.h"
#include "lanewise/voxelize.h"
#include "support.h"

namespace lanewise::test {
namespace {

using Cell = std::array<std::int32_t, 3>;
using Members = std::vector<std::pair<Cell, std::vector<std::int64_t>>>;

constexpr VoxelSettings kSettings{{.3, .7, 1}, {-3, -7, -1, 3, 7, 2}, 3, 400};

class Cloud {
 public:
  Cloud(std::int64_t count, std::int64_t columns, Edge edge)
      : count_(count), columns_(columns), buffer_(count * columns * 4, edge) {
    std::mt19937 random(count);
    std::normal_distribution<float> normal(0, 1.5);
    std::generate_n(buffer_.data<float>(), count * columns, [&] { return normal(random); });
  }

  TensorView view() const { return {buffer_.data<const float>(), {count_, columns_}}; }
  float at(std::int64_t row, std::int64_t c) const {
    return buffer_.data<float>()[row * columns_ + c];
  }

  // Returns each voxel's cell and rows, by the definition.
  Members members(const VoxelSettings& settings) const {
    Members members;
    std::map<Cell, std::size_t> numbers;
    for (std::int64_t row = 0; row < count_; ++row) {
      Cell cell;
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        const auto min = static_cast<float>(settings.point_range[axis]);
        const auto max = static_cast<float>(settings.point_range[axis + 3]);
        const auto size = static_cast<float>(settings.voxel_size[axis]);
        const float index = std::floor((at(row, axis) - min) / size);
        inside = inside && index >= 0 && index < std::round((max - min) / size);
        cell[2 - axis] = static_cast<std::int32_t>(index);
      }
      if (inside && !numbers.contains(cell) && std::ssize(members) != settings.max_voxels) {
        numbers[cell] = members.size();
        members.push_back({cell, {}});
      }
      if (inside && numbers.contains(cell)) members[numbers[cell]].second.push_back(row);
    }
    if (settings.order == VoxelOrder::sorted) std::sort(members.begin(), members.end());
    return members;
  }

 private:
  std::int64_t count_;
  std::int64_t columns_;
  GuardedBuffer buffer_;
};

void expect_definition(const Cloud& cloud, const VoxelSettings& settings) {
  const TensorView points = cloud.view();
  std::vector<float> voxels;
  std::vector<float> means;
  std::vector<std::int32_t> coors;
  std::vector<std::int32_t> counts;
  std::vector<std::int64_t> ids(points.shape()[0], -1);
  for (const auto& [cell, rows] : cloud.members(settings)) {
    for (const std::int64_t row : rows) ids[row] = std::ssize(counts);
    const std::int64_t kept = std::min(std::ssize(rows), settings.max_points);
    coors.insert(coors.end(), cell.begin(), cell.end());
    counts.push_back(static_cast<std::int32_t>(kept));
    std::vector<float> sum(points.shape()[1]);
    for (std::int64_t slot = 0; slot < settings.max_points; ++slot) {
      for (std::int64_t c = 0; c < std::ssize(sum); ++c) {
        sum[c] += voxels.emplace_back(slot < kept ? cloud.at(rows[slot], c) : 0);
      }
    }
    for (const float total : sum) means.push_back(total / static_cast<float>(kept));
  }
  const Voxelizer voxelizer(settings);
  for_each_context([&](const Context& context) {
    const VoxelsWithIds result = voxelizer.with_ids(points, context);
    EXPECT_EQ(values_of<float>(result.voxels), voxels);
    EXPECT_EQ(values_of<std::int32_t>(result.coors), coors);
    EXPECT_EQ(values_of<std::int32_t>(result.num_points), counts);
    EXPECT_EQ(values_of<std::int64_t>(result.voxel_ids), ids);
    EXPECT_EQ(values_of<float>(voxelizer.mean(points, context).features), means);
  });
}

TEST(Voxelize, StaysInsideThePoints) {
  for (const Edge edge : {Edge::start, Edge::end}) {
    for (const std::int64_t columns : {3, 4, 5, 9}) {
      for (const std::int64_t count : {0, 1, 4, 8, 16, 17, 32, 47}) {
        expect_definition(Cloud(count, columns, edge), kSettings);
      }
    }
  }
}

TEST(Voxelize, EveryStrategyAndOrderInTilesAndThreads) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  VoxelSettings settings = kSettings;
  for (const auto strategy : {VoxelStrategy::grid, VoxelStrategy::hash, VoxelStrategy::sort}) {
    for (const auto order : {VoxelOrder::first_seen, VoxelOrder::sorted}) {
      settings.strategy = strategy;
      settings.order = order;
      settings.max_points = order == VoxelOrder::sorted ? 3 : 40;
      expect_definition(Cloud(15'001, 3 + static_cast<int>(strategy) % 3, Edge::end), settings);
    }
  }
}

TEST(Voxelize, Float64PointsStayInsideToo) {
  constexpr std::int64_t kCount = 40;
  const GuardedBuffer buffer(kCount * 3 * 8, Edge::end);
  std::vector<std::int32_t> expected;
  for (std::int32_t i = 0; i < kCount; ++i) {
    const std::array point{i + 0.999999999, i % 7 == 0 ? -1e-9 : 2e9 + i, 39.5 - i};
    std::copy(point.begin(), point.end(), buffer.data<double>() + 3 * i);
    const Cell cell = i % 7 == 0 ? Cell{-1, -1, -1} : Cell{39 - i, 2'000'000'000 + i, i};
    expected.insert(expected.end(), cell.begin(), cell.end());
  }
  const Voxelizer voxelizer({{1, 1, 1}, {0, 0, 0, 40, 2.1e9, 40}, 1});
  const TensorView points(buffer.data<double>(), {kCount, 3});
  for_each_context([&](const Context& context) {
    EXPECT_EQ(values_of<std::int32_t>(voxelizer.dynamic(points, context)), expected);
  });
}

TEST(Voxelize, SixteenBitPointsStayInsideToo) {
  for (const std::int64_t count : {16, 33}) {
    const GuardedBuffer zeros(count * 3 * 2, Edge::end);
    const TensorView points(zeros.data(), DType::float16, {count, 3});
    for_each_context([&](const Context& context) {
      const Voxelizer voxelizer(kSettings);
      EXPECT_EQ(voxelizer.statistics(points, context).lost_to_max_points, count - 3);
      EXPECT_EQ(voxelizer.pillars(points, {}, context).features.shape(), (Dims{1, 3, 9}));
    });
  }
}

TEST(Voxelize, BatchesAndPillarsAreTheSameInAnyContext) {
  const EveryThreadRuns watch;
  const Cloud large(9000, 4, Edge::end);
  const Cloud small(70, 4, Edge::start);
  const std::array batch{large.view(), small.view()};
  const Voxelizer voxelizer(kSettings);
  const PillarLayout layout{.with_distance = true};
  const auto pillars = values_of<float>(voxelizer.pillars(batch, layout).features);
  const auto cells = values_of<std::int32_t>(voxelizer.dynamic(batch));
  const TinyCaches tiny;
  std::fesetround(FE_UPWARD);
  for_each_context([&](const Context& context) {
    EXPECT_EQ(values_of<float>(voxelizer.pillars(batch, layout, context).features), pillars);
    EXPECT_EQ(values_of<std::int32_t>(voxelizer.dynamic(batch, context)), cells);
  });
  std::fesetround(FE_TONEAREST);
}

TEST(Voxelize, WideKeysAndCrowdedVoxelsInParts) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  expect_definition(Cloud(15'001, 4, Edge::end),
                    {{.3, .7, 1}, {-3, -7, -1, 1e4, 3e4, 2e4}, 3, 400});
  // The sums of these voxels have many blocks, which threads finish at the same time.
  const Cloud cloud(15'001, 5, Edge::end);
  const Voxelizer coarse({{2, 2, 2}, {-4, -4, -4, 4, 4, 4}, 100'000});
  const auto means = values_of<float>(coarse.mean(cloud.view(), {.threads = 1}).features);
  for_each_context([&](const Context& context) {
    EXPECT_EQ(values_of<float>(coarse.mean(cloud.view(), context).features), means);
  });
}

TEST(Voxelize, StaysInsideTheBuffersAndAnUnalignedWorkspace) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  const Cloud cloud(15'001, 4, Edge::end);
  VoxelSettings settings = kSettings;
  settings.max_voxels = 333;
  const VoxelFeatures expected = Voxelizer(settings).pillars(cloud.view());
  const GuardedBuffer coors(333 * 3 * 4, Edge::end);
  const GuardedBuffer pillars(expected.features.size() * 4, Edge::end);
  for (const auto strategy : {VoxelStrategy::grid, VoxelStrategy::hash, VoxelStrategy::sort}) {
    settings.max_voxels.reset();
    settings.strategy = strategy;
    const Voxelizer voxelizer(settings);
    for_each_context([&](const Context& context) {
      VoxelBuffers buffers{.coors = {coors.data<std::int32_t>(), {333, 3}},
                           .pillars = TensorView(pillars.data<float>(), {333, 3, 10})};
      const std::int64_t bytes = voxelizer.workspace_bytes(cloud.view(), buffers, context);
      const GuardedBuffer workspace(bytes + 1, Edge::end);
      std::memset(workspace.data(), 0xA5, bytes);
      buffers.workspace = TensorView(workspace.data<std::uint8_t>(), {bytes - 1});
      EXPECT_TRUE(
          refuses("workspace has", [&] { voxelizer.into(cloud.view(), buffers, context); }));
      buffers.workspace = TensorView(workspace.data<std::uint8_t>(), {bytes});
      std::memset(pillars.data(), 0xA5, expected.features.size() * 4);
      EXPECT_EQ(*voxelizer.into(cloud.view(), buffers, context).data_as<std::int32_t>(), 333);
      EXPECT_EQ(values_of<float>({*buffers.pillars, nullptr}), values_of<float>(expected.features));
      buffers.workspace = TensorView(coors.data<std::uint8_t>(), {100});
      EXPECT_TRUE(
          refuses("workspace overlaps coors", [&] { voxelizer.into(cloud.view(), buffers); }));
    });
  }
}

TEST(Voxelize, AFarGridIsComputedInFloat64) {
  const Voxelizer voxelizer({{.3, .7, 1}, {-3e6, -7, -1, 3, 7, 2}, 3});
  for (const std::int64_t count : {1, 600}) {
    const Cloud cloud(count, 3, Edge::end);
    const auto* const begin = static_cast<const float*>(cloud.view().data());
    const std::vector<double> wide(begin, begin + 3 * count);
    const VoxelFeatures wanted = voxelizer.pillars(TensorView(wide.data(), {count, 3}));
    const std::vector<double> features = values_of<double>(wanted.features);
    for_each_context([&](const Context& context) {
      const VoxelFeatures seen = voxelizer.pillars(cloud.view(), {}, context);
      EXPECT_EQ(values_of<std::int32_t>(seen.coors), values_of<std::int32_t>(wanted.coors));
      EXPECT_EQ(values_of<float>(seen.features),
                std::vector<float>(features.begin(), features.end()));
    });
  }
}

TEST(Voxelize, TinyCloudsShareTheirScratchMemory) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  const Cloud cloud(1024, 1, Edge::end);
  const auto* const data = static_cast<const float*>(cloud.view().data());
  const auto batch = [&](std::size_t clouds, std::int64_t points) {
    return std::vector(clouds, TensorView(data, {points, 4}, {1, 2}));
  };
  const Tensor coors(DType::int32, {9000, 4});
  const Tensor pillars(DType::float16, {9000, 2, 10});
  using enum VoxelStrategy;
  for (const auto strategy : {automatic, grid, hash, sort}) {
    const Voxelizer voxelizer(
        {{.02, .02, 1}, {-4, -4, -4, 4, 4, 4}, 2, {}, VoxelOrder::sorted, strategy});
    for_each_thread_count([&](int threads) {
      VoxelBuffers buffers{.coors = coors, .pillars = pillars};
      const Context context{.threads = threads};
      EXPECT_LT(voxelizer.workspace_bytes(batch(5000, 3), buffers, context), 2'000'000);
      std::int64_t bytes = 0;
      for (const std::int64_t points : {0, 255, 256, 257}) {
        const auto clouds = batch(30, points);
        const std::int64_t needed = voxelizer.workspace_bytes(clouds, buffers, context);
        EXPECT_GE(needed, std::exchange(bytes, needed));
        const GuardedBuffer workspace(bytes, Edge::end);
        buffers.workspace = TensorView(workspace.data<std::uint8_t>(), {bytes});
        EXPECT_EQ(*voxelizer.into(clouds, buffers, context).data_as<std::int32_t>(),
                  30 * voxelizer.statistics(clouds[0], context).voxels);
      }
    });
  }
}

TEST(Voxelize, AWorkspaceServesEverySmallerCloud) {
  const Tensor coors(DType::int32, {50, 3});
  const std::array<float, 3> point{};
  for (const double size : {2.0, 0.3, 0.02, 0.001}) {
    const Voxelizer voxelizer({{size, size, 8}, {-4, -4, -4, 4, 4, 4}, 3});
    std::int64_t before = 0;
    for (std::int64_t count = 0; count < 100'000'000; count += count / 20 + 1) {
      const TensorView points(point.data(), {count, 3}, {0, 1});
      const std::int64_t bytes = voxelizer.workspace_bytes(points, {coors}, {.threads = 7});
      ASSERT_GE(bytes, before) << count << " points in cells of " << size;
      EXPECT_LE(bytes, 64 * count + 30'000);
      before = bytes;
    }
  }
}

TEST(PackPoints, StaysInsideTheRecords) {
  const GuardedBuffer records(70 * 7, Edge::end);
  std::vector<double> expected;
  for (int i = 0; i < 70; ++i) {
    const float x = 0.5F * static_cast<float>(i);
    std::memcpy(records.data<char>() + 7 * i + 3, &x, sizeof x);
    records.data<std::uint8_t>()[7 * i + 1] = i;
    expected.insert(expected.end(), {x, static_cast<double>(i)});
  }
  const std::array fields{PointField{3}, PointField{0, DType::uint16, true}};
  EXPECT_EQ(values_of<double>(pack_points(records.data(), 70, 7, fields, DType::float64)),
            expected);
  EXPECT_EQ(pack_points(records.data(), 70, 7, fields).dtype(), DType::float32);
  const double northing = 4877455.7;
  const std::array wide{PointField{0, DType::float64}};
  EXPECT_EQ(values_of<double>(pack_points(&northing, 1, 8, wide)), std::vector{northing});
  EXPECT_TRUE(
      refuses("outside a record of 6 bytes", [&] { pack_points(records.data(), 70, 6, fields); }));
}

TEST(Voxelize, RefusesBadArguments) {
  const Cloud flat(5, 2, Edge::end);
  EXPECT_TRUE(refuses("at least 3 columns", [&] { voxelize(flat.view(), kSettings); }));
  EXPECT_TRUE(refuses("voxel_size is 0", [&] { voxelize(flat.view(), {}); }));
  EXPECT_TRUE(refuses("unknown preset", [] { Voxelizer::preset("kitti"); }));
}

TEST(Grouping, AutomaticUsesTheGridOnlyWhileItsTableFollowsThePoints) {
  const detail::KeyLayout pillars(std::array<std::int64_t, 3>{1, 496, 432});
  EXPECT_EQ(detail::choose_lookup({pillars, 120'000}), detail::Lookup::table);
  EXPECT_EQ(detail::choose_lookup({pillars, 1000}), detail::Lookup::hash);
}

TEST(Scatter, ReducesAndSpreadsTheGradient) {
  const EveryThreadRuns watch;
  VoxelSettings settings = kSettings;
  settings.max_voxels.reset();
  settings.order = VoxelOrder::sorted;
  const TinyCaches tiny;
  for (const std::int64_t columns : {3, 4, 5, 16, 37}) {
    const Cloud cloud(3001, columns, Edge::end);
    const Tensor coors = Voxelizer(settings).dynamic(cloud.view());
    std::vector<float> maxima;
    std::vector<float> gradient(cloud.view().size());
    for (const auto& [cell, rows] : cloud.members(settings)) {
      for (std::int64_t c = 0; c < columns; ++c) {
        const auto less = [&](auto a, auto b) { return cloud.at(a, c) < cloud.at(b, c); };
        const std::int64_t row = *std::max_element(rows.begin(), rows.end(), less);
        gradient[row * columns + c] = maxima.emplace_back(cloud.at(row, c));
      }
    }
    for_each_context([&](const Context& context) {
      const Scattered result = scatter_reduce(cloud.view(), coors, Reduce::max, context);
      EXPECT_EQ(values_of<float>(result.features), maxima);
      EXPECT_EQ(values_of<float>(scatter_reduce_backward(result.features, cloud.view(),
                                                         result.voxel_ids, Reduce::max, context)),
                gradient);
    });
  }
}

TEST(Scatter, TheGradientsErrorsNameItsOwnArguments) {
  const std::array<double, 8> data{};
  const std::array<std::int64_t, 2> ids{0, 1};
  const auto matrix = [&](Dims shape, DType dtype = DType::float32) {
    return TensorView(data.data(), dtype, std::move(shape));
  };
  const auto backward = [&](const TensorView& grad, std::int64_t rows = 2) {
    scatter_reduce_backward(grad, matrix({2, 4}), TensorView(ids.data(), {rows}));
  };
  EXPECT_TRUE(refuses("voxel_ids[1] is 1", [&] { backward(matrix({1, 4})); }));
  EXPECT_TRUE(refuses("voxel_ids has 1 rows", [&] { backward(matrix({2, 4}), 1); }));
  EXPECT_TRUE(refuses("grad has 3 columns but features", [&] { backward(matrix({2, 3})); }));
  EXPECT_TRUE(refuses("grad has dtype", [&] { backward(matrix({2, 4}, DType::float64)); }));
}

TEST(Scatter, TheCanvasAndGatheringGiveRowsBack) {
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  const Cloud features(900, 7, Edge::end);
  const GuardedBuffer indices(900 * 4 * 4, Edge::end);
  auto* const coors = indices.data<std::int32_t>();
  std::vector<std::int32_t> ids;
  for (std::int32_t row = 0; row < 900; ++row) {
    const std::int32_t cell = 2 * 41 * 37 - 1 - 3 * row;
    std::copy_n(std::array{cell / 37 / 41, 0, cell / 37 % 41, cell % 37}.begin(), 4,
                coors + 4 * row);
    ids.push_back(row);
  }
  const TensorView cells(coors, {900, 4});
  const auto* const begin = static_cast<const float*>(features.view().data());
  const std::vector<float> rows(begin, begin + features.view().size());
  for_each_thread_count([&](int threads) {
    const Context context{.threads = threads};
    const Tensor canvas = bev_canvas(features.view(), cells, 2, {37, 41}, context);
    const std::vector<float> pixels = values_of<float>(canvas);
    EXPECT_EQ(pixels.back(), features.at(0, 6));
    EXPECT_EQ(std::count(pixels.begin(), pixels.end(), 0), canvas.size() - std::ssize(rows));
    EXPECT_EQ(values_of<float>(bev_canvas_backward(canvas, cells, context)), rows);
    EXPECT_EQ(values_of<float>(gather_to_points(features.view(), {ids.data(), {900}}, 0, context)),
              rows);
  });
}

}  // namespace
}  // namespace lanewise::test

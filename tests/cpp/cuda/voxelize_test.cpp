// These tests compare the voxelizer's allocating methods with the CPU path, bit for bit.

#include <deque>

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "point_ops/voxelize/request.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;

Tensor places_of(const VoxelSettings& settings, Voxelizer::Batch clouds, const Context& context) {
  constexpr detail::Product kPlaces = detail::Product::places;
  detail::VoxelRequest request("places", settings, clouds, true, context);
  return *request.allocate_and_fill(std::array{kPlaces})[kPlaces];
}

Tensor places_of(const VoxelSettings& settings, const TensorView& cloud, const Context& context) {
  return places_of(settings, Voxelizer::Batch(&cloud, 1), context);
}

// `cpu` and `gpu` are one cloud or a batch.
template <class Clouds>
void check_strategy(const VoxelSettings& settings, const Clouds& cpu, const Clouds& gpu) {
  const Voxelizer voxelizer(settings);
  const Context context = device_context();
  const auto check = [](const auto& seen, const auto& wanted, bool any_nan) {
    const auto& [features, coors, num_points] = seen;
    const auto& [wanted_features, wanted_coors, wanted_num_points] = wanted;
    EXPECT_TRUE(same(features, wanted_features, any_nan));
    EXPECT_TRUE(same(coors, wanted_coors));
    EXPECT_TRUE(same(num_points, wanted_num_points));
  };
  check(voxelizer(gpu, context), voxelizer(cpu), false);
  check(voxelizer.mean(gpu, context), voxelizer.mean(cpu), true);
  for (const PillarLayout layout :
       {PillarLayout{}, {false, true}, {true, true}, {true, true, false}}) {
    check(voxelizer.pillars(gpu, layout, context), voxelizer.pillars(cpu, layout), true);
  }
  const VoxelsWithIds both = voxelizer.with_ids(gpu, context);
  check(Voxels{both.voxels, both.coors, both.num_points}, voxelizer(cpu), false);
  EXPECT_TRUE(same(both.voxel_ids, voxelizer.voxel_ids(cpu)));
  EXPECT_TRUE(same(voxelizer.voxel_ids(gpu, context), voxelizer.voxel_ids(cpu)));
  EXPECT_TRUE(same(voxelizer.dynamic(gpu, context), voxelizer.dynamic(cpu)));
  EXPECT_TRUE(same(places_of(settings, gpu, context), places_of(settings, cpu, {})));
  using Counts = std::array<std::int64_t, 7>;
  EXPECT_EQ(std::bit_cast<Counts>(voxelizer.statistics(gpu, context)),
            std::bit_cast<Counts>(voxelizer.statistics(cpu)));
}

template <class Clouds>
void check_voxelize(VoxelSettings settings, const Clouds& cpu, const Clouds& gpu) {
  for (const VoxelStrategy strategy : {VoxelStrategy::sort, VoxelStrategy::hash}) {
    SCOPED_TRACE(strategy == VoxelStrategy::sort ? "sort" : "hash");
    settings.strategy = strategy;
    check_strategy(settings, cpu, gpu);
    if (settings.order == VoxelOrder::sorted) break;  // Every strategy sorts then.
  }
}

TEST(Voxelize, DtypesOrdersAndLimits) {
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    Twin cloud = make_cloud(dtype, {{dtype == float32 ? 3000 : 700, 4}}, true);
    for (const VoxelOrder order : {VoxelOrder::first_seen, VoxelOrder::sorted}) {
      SCOPED_TRACE(std::string(name_of(dtype)) + ", order " + std::to_string(int(order)));
      VoxelSettings settings = kSmallGrid;
      settings.order = order;
      check_voxelize(settings, cloud.cpu(), cloud.gpu());
      settings.max_voxels = 100;
      check_voxelize(settings, cloud.cpu(), cloud.gpu());
    }
  }
}

TEST(Voxelize, Layouts) {
  for (const Layout& layout : std::vector<Layout>{{{0, 3}},
                                                  {{1, 3}},
                                                  {{300, 5}, {}, 1},
                                                  {{300, 3}, {-7, 2}},
                                                  {{300, 4}, {1, 300}},
                                                  {{300, 3}, {0, 1}}}) {
    SCOPED_TRACE(describe(float32, layout));
    Twin cloud = make_cloud(float32, layout, false);
    check_voxelize(kSmallGrid, cloud.cpu(), cloud.gpu());
  }
}

TEST(Voxelize, ExtremeGrids) {
  Twin cloud = make_cloud(float64, {{700, 3}}, true);
  const auto check = [&](const VoxelSettings& settings) {
    check_voxelize(settings, cloud.cpu(), cloud.gpu());
  };
  check({{4, 4, 4}, {-2, -2, -2, 2, 2, 2}, 1000});           // The grid has one cell.
  check({{1, 1, 1}, {5, 5, 5, 9, 9, 9}, 2});                 // No point is inside.
  check({{1e-6, 2e-6, 2e-6}, {-2, -2, -2, 2, 2, 2}, 1, 1});  // The keys have 64 bits.
  check({{1e-6, 2e-6, 2e-6}, {-2, -2, -2, 2, 2, 2}, 2, {}, VoxelOrder::sorted});
  check({{0x1p-20, 0x1p-19, 0x1p-19}, {-2, -2, -2, 2, 2, 2}, 1});  // There are 2^64 cells.
}

TEST(Voxelize, AGridThatNeedsFloat64) {
  for (const DType dtype : {float16, bfloat16, float32}) {
    Twin cloud = make_cloud(dtype, {{300, 4}}, true);
    check_voxelize({{.3, .7, 1}, {-3e6, -7, -1, 3, 7, 2}, 70}, cloud.cpu(), cloud.gpu());
  }
}

TEST(Voxelize, BatchWhoseKeysExceed64Bits) {
  Twin first = make_numbers(float64, {{300, 3}}, -2, 3);
  Twin second = make_numbers(float64, {{200, 3}}, -2, 2);
  const std::array cpu{first.cpu(), second.cpu(), first.cpu()};
  const std::array gpu{first.gpu(), second.gpu(), first.gpu()};
  for (const VoxelOrder order : {VoxelOrder::first_seen, VoxelOrder::sorted}) {
    check_voxelize({{1e-6, 2e-6, 2e-6}, {-2, -2, -2, 2, 2, 2}, 3, 50, order}, cpu, gpu);
  }
}

TEST(Voxelize, CollisionsInTheHashTable) {
  // The points lie on a coarse lattice of a fine grid, so cells repeat and no table covers them.
  Twin cloud = make_numbers(float32, {{1024, 3}}, -5, 5);
  check_voxelize({{0.01, 0.01, 0.01}, {-5, -5, -5, 5, 5, 5}, 2}, cloud.cpu(), cloud.gpu());
}

TEST(Voxelize, RunsOfIdenticalPoints) {
  // Padding and a sensor's rings make runs of points in one cell, both shorter and longer than
  // max_points.
  Twin cloud(float32, {{1500, 4}});
  std::int64_t index = 0;
  double coordinate = 0;
  assign(cloud, [&] {
    if (index % 4 == 0 && random_bits() % 5 == 0) coordinate = random_coordinate(true);
    return ++index % 4 == 0 ? static_cast<double>(index) : coordinate;
  });
  for (const std::int64_t max_points : {1, 4, 30}) {
    VoxelSettings settings = kSmallGrid;
    settings.max_points = max_points;
    check_voxelize(settings, cloud.cpu(), cloud.gpu());
  }
}

TEST(Voxelize, Batches) {
  std::deque<Twin> clouds;
  std::vector<TensorView> cpu;
  std::vector<TensorView> gpu;
  for (const std::int64_t count : {0, 900, 0, 41, 600, 0}) {
    cpu.push_back(clouds.emplace_back(make_cloud(float16, {{count, 5}}, true)).cpu());
    gpu.push_back(clouds.back().gpu());
  }
  VoxelSettings settings = kSmallGrid;
  settings.max_voxels = 151;
  check_voxelize(settings, cpu, gpu);
  settings.order = VoxelOrder::sorted;
  check_voxelize(settings, cpu, gpu);

  const Voxelizer voxelizer(settings);
  gpu[2] = cpu[2];
  EXPECT_TRUE(refuses("points[2] is on cpu", [&] { voxelizer(gpu); }));
}

TEST(Voxelize, MoreCloudsThanOneLaunchDescribes) {
  std::deque<Twin> clouds;
  std::vector<TensorView> cpu;
  std::vector<TensorView> gpu;
  for (std::int64_t i = 0; i < 250; ++i) {
    cpu.push_back(
        clouds.emplace_back(make_cloud(float32, {{i % 7, 3}, {3 + i % 2, 1}}, true)).cpu());
    gpu.push_back(clouds.back().gpu());
  }
  check_voxelize(kSmallGrid, cpu, gpu);
}

TEST(Voxelize, SumsOfManyBlocks) {
  for (const DType dtype : {float32, float64}) {
    Twin cloud = make_cloud(dtype, {{3000, 4}}, false);
    for (const std::int64_t max_points : {65, 128, 900}) {
      check_voxelize({{2, 2, 1.5}, {-1.5, -1.5, -1.5, 2.5, 2.5, 1.5}, max_points}, cloud.cpu(),
                     cloud.gpu());
    }
  }
}

}  // namespace
}  // namespace lanewise::test

// These tests compare Voxelizer::into with the CPU path, and check what CUDA graphs rely on.

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;

constexpr std::array kStrategies{VoxelStrategy::automatic, VoxelStrategy::grid,
                                 VoxelStrategy::hash};

Voxelizer small_voxelizer(VoxelStrategy strategy, VoxelOrder order = VoxelOrder::first_seen) {
  VoxelSettings settings = kSmallGrid;
  settings.max_voxels = 180;
  settings.strategy = strategy;
  settings.order = order;
  return Voxelizer(settings);
}

// Holds every buffer of into() for a batch of four columns, filled with random bits.
struct Buffers {
  Buffers(std::int64_t rows, std::int64_t points, DType dtype)
      : twins{Twin(int32, {{rows, 4}}), Twin(int32, {{rows}}),        Twin(dtype, {{rows, 3, 4}}),
              Twin(dtype, {{rows, 4}}), Twin(dtype, {{rows, 3, 10}}), Twin(int64, {{points}}),
              Twin(int32, {{1}})} {}

  template <class Side>
  VoxelBuffers on(Side side) {
    const auto view = [&](int i) { return (twins[i].*side)(); };
    return {view(0), view(1), view(2), view(3), view(4), view(5), view(6)};
  }

  void expect_agreement() const {
    for (int i = 0; i < 7; ++i) EXPECT_TRUE(twins[i].agrees(i >= 2 && i <= 4)) << "buffer " << i;
  }

  std::array<Twin, 7> twins;
};

TEST(Into, FillsEveryBuffer) {
  Twin first = make_cloud(float32, {{600, 4}}, true);
  Twin second = make_cloud(float32, {{200, 4}}, true);
  const std::array cpu{first.cpu(), second.cpu()};
  const std::array gpu{first.gpu(), second.gpu()};
  for (const Voxelizer& voxelizer :
       {small_voxelizer(VoxelStrategy::sort), small_voxelizer(VoxelStrategy::grid),
        small_voxelizer(VoxelStrategy::hash, VoxelOrder::sorted)}) {
    for (const std::int64_t rows : {0, 50, 200, 900}) {
      SCOPED_TRACE(rows);
      Buffers buffers(rows, 803, rows == 200 ? float32 : float16);
      VoxelBuffers given = buffers.on(&Twin::gpu);
      const Twin workspace(uint8, {{voxelizer.workspace_bytes(gpu, given, device_context())}});
      if (rows != 50) given.workspace = workspace.gpu();
      voxelizer.into(gpu, given, device_context());
      voxelizer.into(cpu, buffers.on(&Twin::cpu));
      buffers.expect_agreement();
    }
  }
}

TEST(Into, AWorkspaceServesSmallerClouds) {
  Twin largest(float32, {{2000, 4}});
  for (const VoxelStrategy strategy : kStrategies) {
    const Voxelizer voxelizer = small_voxelizer(strategy);
    Buffers buffers(100, 2000, float16);
    VoxelBuffers given = buffers.on(&Twin::gpu);
    const Twin workspace(
        uint8, {{voxelizer.workspace_bytes(std::array{largest.gpu()}, given, device_context())}});
    given.workspace = workspace.gpu();
    for (const std::int64_t points : {1999, 200, 1, 0}) {
      Twin cloud = make_cloud(float32, {{points, 4}}, true);
      voxelizer.into(std::array{cloud.gpu()}, given, device_context());
      voxelizer.into(std::array{cloud.cpu()}, buffers.on(&Twin::cpu));
      buffers.expect_agreement();
    }
  }
}

// A capture throws on a wait, and counts the allocations.
TEST(Graphs, IntoNeitherWaitsNorAllocates) {
  Twin cloud = make_cloud(float32, {{300, 4}}, true);
  const std::array gpu{cloud.gpu()};
  for (const VoxelStrategy strategy : kStrategies) {
    const Voxelizer voxelizer = small_voxelizer(strategy);
    Buffers buffers(100, 300, float16);
    VoxelBuffers given = buffers.on(&Twin::gpu);
    const auto call = [&] { voxelizer.into(gpu, given, device_context()); };
    EXPECT_EQ(capture(call).allocations, 1);
    const Twin workspace(uint8, {{voxelizer.workspace_bytes(gpu, given, device_context())}});
    given.workspace = workspace.gpu();
    EXPECT_EQ(capture(call).allocations, 0);
  }
}

TEST(Graphs, ReplayIntoAndTheCanvasOnNewPoints) {
  Twin first(float32, {{500, 4}});
  Twin second(float32, {{300, 4}});
  for (const VoxelStrategy strategy : kStrategies) {
    const Voxelizer voxelizer = small_voxelizer(strategy);
    Buffers buffers(400, 800, float16);
    Twin canvas(float16, {{2, 4, 16, 8}});
    const auto frame = [&](auto side, const Context& context) {
      const VoxelBuffers given = buffers.on(side);
      voxelizer.into(std::array{(first.*side)(), (second.*side)()}, given, context);
      bev_canvas(*given.means, given.coors, 2, {8, 16}, UnusedRows::skip, (canvas.*side)(),
                 context);
    };
    const Graph graph = capture([&] { frame(&Twin::gpu, device_context()); });
    EXPECT_TRUE(canvas.agrees()) << "the capture ran its kernels";
    // The frames have many voxels, then a few, then none, so stale rows would show.
    for (const double scale : {1.0, 0.1, double{NAN}}) {
      for (Twin* cloud : {&first, &second}) {
        assign(*cloud, [=] { return scale * random_coordinate(true); });
      }
      graph.replay();
      frame(&Twin::cpu, {});
      buffers.expect_agreement();
      EXPECT_TRUE(canvas.agrees(true));
    }
  }
}

TEST(Graphs, ABatchIsOneSetOfLaunches) {
  Twin small(float32, {{20, 4}});
  Twin large(float32, {{600, 4}});
  std::vector<std::int64_t> steps;
  for (const VoxelStrategy strategy : kStrategies) {
    Buffers buffers(100, 1200, float16);
    const auto steps_for = [&](const std::vector<TensorView>& clouds) {
      return capture([&] {
               small_voxelizer(strategy).into(clouds, buffers.on(&Twin::gpu), device_context());
             })
          .steps;
    };
    steps.push_back(steps_for(std::vector(2, large.gpu())));
    EXPECT_EQ(steps_for(std::vector(60, small.gpu())), steps.back());
  }
  EXPECT_EQ(steps[1], steps[2]) << "grid and hash are one method";
}

TEST(Graphs, RefuseResultsWhoseShapeDependsOnTheData) {
  Twin cloud = make_cloud(float32, {{100, 4}}, true);
  const Voxelizer voxelizer(kSmallGrid);
  const Context context = device_context();
  EXPECT_TRUE(
      refuses("cannot be captured", [&] { capture([&] { voxelizer(cloud.gpu(), context); }); }));
  EXPECT_TRUE(refuses("cannot be captured",
                      [&] { capture([&] { voxelizer.statistics(cloud.gpu(), context); }); }));
  EXPECT_GT(capture([&] { voxelizer.voxel_ids(cloud.gpu(), context); }).steps, 0);
  EXPECT_TRUE(same(voxelizer(cloud.gpu(), context).coors, voxelizer(cloud.cpu()).coors));
}

}  // namespace
}  // namespace lanewise::test

// These tests compare quantize, pick and downsample with the CPU path, bit for bit.

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;

void check_grid(Twin& cloud, const UnboundedGrid& grid) {
  const Context context = device_context();
  for (const VoxelOrder order : {VoxelOrder::first_seen, VoxelOrder::sorted}) {
    const Quantized seen = quantize(cloud.gpu(), grid, order, context);
    const Quantized wanted = quantize(cloud.cpu(), grid, order);
    EXPECT_TRUE(same(seen.cells, wanted.cells));
    EXPECT_TRUE(same(seen.index, wanted.index));
    EXPECT_TRUE(same(seen.inverse, wanted.inverse));
    EXPECT_TRUE(same(seen.counts, wanted.counts));
    Twin k(order == VoxelOrder::sorted ? int32 : int64, {wanted.counts.shape()});
    EXPECT_TRUE(same(seen.pick(k.gpu(), context), wanted.pick(k.cpu())));
    EXPECT_TRUE(same(seen.pick(-5, context), wanted.pick(-5)));
  }
  for (const Downsample reduce : {Downsample::mean, Downsample::first}) {
    for (const std::int64_t min_points : {1, 3}) {
      EXPECT_TRUE(same(downsample(cloud.gpu(), grid, reduce, min_points, context),
                       downsample(cloud.cpu(), grid, reduce, min_points),
                       reduce == Downsample::mean));
    }
  }
}

TEST(Quantize, Dtypes) {
  for (const DType dtype : kFloats) {
    SCOPED_TRACE(name_of(dtype));
    Twin cloud(dtype, {{900, 5}});
    assign(cloud, [] {
      const double value = random_coordinate(true);
      return value == -1e30 ? -INFINITY : value;
    });
    check_grid(cloud, {{0.3, 0.7, 0.4}, {0.1, -0.2, 5}});
  }
}

TEST(Quantize, LayoutsAndCrowdedCells) {
  for (const Layout& layout : std::vector<Layout>{
           {{0, 3}}, {{1, 3}}, {{300, 4}, {}, 1}, {{300, 3}, {-7, 2}}, {{1500, 4}, {1, 1500}}}) {
    SCOPED_TRACE(describe(float32, layout));
    Twin cloud = make_cloud(float32, layout, false);
    check_grid(cloud, {{2.5, 9, 9}, {-1.38, -2, -2}});
  }
  Twin nothing_finite(float32, {{10, 3}});
  assign(nothing_finite, [] { return NAN; });
  check_grid(nothing_finite, 1.0);
}

TEST(Quantize, CellsAcrossAllOfInt32) {
  Twin cloud(float64, {{400, 3}});
  assign(cloud, [] {
    return std::array{-0x1p31, -0.5, 0.0, 7.5, 0x1p31 - 0.5}[random_bits() % 5];
  });
  check_grid(cloud, 1.0);

  std::int64_t index = -1;
  assign(cloud, [&] { return ++index % 500 == 22 ? 0x1p31 : 1.5; });
  EXPECT_TRUE(refuses("points[7] is (1.5, 2147483648, 1.5), whose cell does not fit int32", [&] {
    quantize(cloud.gpu(), 1.0, VoxelOrder::first_seen, device_context());
  }));
}

TEST(Quantize, WaitsButPickDoesNot) {
  Twin cloud = make_cloud(float32, {{100, 3}}, false);
  const Context context = device_context();
  const auto find = [&] { return quantize(cloud.gpu(), 0.5, VoxelOrder::sorted, context); };
  EXPECT_TRUE(refuses("cannot be captured", [&] { capture(find); }));
  const Quantized grid = find();
  EXPECT_GT(capture([&] { grid.pick(1, context); }).steps, 0);
  Twin k(int64, {grid.counts.shape()});
  EXPECT_TRUE(refuses("one device", [&] { grid.pick(k.cpu(), context); }));
  const Twin beyond = zeros_but_one({{100}}, 7, grid.counts.size());
  const Quantized edited{grid.cells, grid.index, {beyond.gpu(), nullptr}, grid.counts};
  EXPECT_TRUE(asserts("an id is not less", [&] { edited.pick(0, context); }));
}

}  // namespace
}  // namespace lanewise::test

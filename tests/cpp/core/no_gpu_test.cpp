#include <array>

#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

// No machine has this device, so a build with CUDA must refuse it as a build without does.
TEST(MissingGpu, IsAnErrorThatNamesIt) {
  std::array<float, 8> data{};
  const Device device{DeviceType::cuda, 9999};
  const std::array x{TensorView(data.data(), {2, 2}, {}, device)};
  const TensorView out(&data[4], {2, 2}, {}, device);
  const TensorView mask(&data[4], DType::boolean, {2, 2}, {}, device);
  const std::string words = "on cuda:9999";
  EXPECT_TRUE(refuses(words, [&] { swap_last2_axes(x[0]); }));
  EXPECT_TRUE(refuses(words, [&] { swap_last2_axes(x[0], out); }));
  EXPECT_TRUE(refuses(words, [&] { compare(x[0], 1, CompareOp::lt, MaskMode::boolean, mask); }));
  EXPECT_TRUE(refuses(words, [&] { foreach_addcdiv(x, x, x, 1, Rounding::once, x); }));
  const TensorView points(data.data(), {2, 4}, {}, device);
  EXPECT_TRUE(refuses(words, [&] { Voxelizer::preset("kitti-pillars")(points); }));
}

}  // namespace
}  // namespace lanewise::test

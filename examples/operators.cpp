// The four operators from C++. Exits with 0 if each result is right.

#include <lanewise/lanewise.h>

#include <cstdint>
#include <cstdio>
#include <span>
#include <vector>

namespace lw = lanewise;

int main() try {
  std::vector<float> values{1, 2, 3, 4, 5, 6};
  const lw::TensorView x(std::span{values}, {values.size() / 3, 3});

  const lw::Tensor transposed = lw::swap_last2_axes(x);
  const lw::Tensor bits = lw::compare(x, 3, lw::CompareOp::le, lw::MaskMode::bit, {.threads = 1});
  const lw::Voxels voxels = lw::Voxelizer::preset("waymo-centerpoint")(x);

  const std::vector list{x};
  lw::foreach_addcdiv(list, list, list, 0.5, lw::Rounding::once, list);  // In place.

  const bool right = transposed.data_as<float>()[1] == 4 &&
                     bits.data_as<std::uint8_t>()[0] == 0b111 &&
                     voxels.coors.shape() == lw::Dims{1, 3} && values[0] == 1.5F;
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

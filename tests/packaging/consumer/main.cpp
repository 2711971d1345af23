// Calls the operators through the public headers, and catches an error from the library.

#include <lanewise/lanewise.h>

#include <array>
#include <cstdio>

namespace lw = lanewise;

namespace {

bool operators_work() {
  const std::array<float, 6> values{0.5F, 0.5F, 0.5F, 1.5F, 0.5F, 0.5F};
  const std::array list{lw::TensorView(values.data(), {2, 3})};
  const lw::TensorView& x = list[0];
  const lw::Voxelizer voxelizer(
      {.voxel_size = {1, 1, 1}, .point_range = {0, 0, 0, 2, 2, 2}, .max_points = 4});
  return lw::swap_last2_axes(x).data_as<float>()[1] == 1.5F &&
         *lw::compare(x, 1, lw::CompareOp::lt, lw::MaskMode::bit).data_as<std::uint8_t>() == 7 &&
         lw::foreach_addcdiv(list, list, list, 2)[0].data_as<float>()[3] == 3.5F &&
         voxelizer(x).coors.shape() == lw::Dims{2, 3};
}

bool errors_arrive() {
  try {
    lw::swap_last2_axes(lw::Tensor(lw::DType::float32, {3}));
  } catch (const lw::Error& error) {
    return error.kind() == lw::ErrorKind::invalid_value;
  }
  return false;
}

}  // namespace

int main() try {
  std::printf("Lanewise %s\n", lw::runtime_info().version);
  return operators_work() && errors_arrive() ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

// Runs the three methods on 40 cores, checks them against Lanewise's Voxelizer, and prints their
// traffic to global memory.
//   ascendc_voxelize [SCAN.bin COLUMNS PRESET]
// A scan holds rows of float32. Without one, the points lie on a spiral.

#include <cinttypes>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <stdexcept>

#include "lanewise/ascendc.h"
#include "lanewise/voxelize.h"
#include "launch.h"

namespace {

std::vector<float> ReadScan(const std::string& path, int64_t columns) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  if (!file) throw std::runtime_error("cannot open " + path);
  const int64_t bytes = file.tellg();
  if (columns < 3 || bytes % (4 * columns) != 0) {
    throw std::runtime_error(path +
                             " does not hold whole rows of COLUMNS floats, with x, y, z first");
  }
  std::vector<float> points(bytes / 4);
  if (!file.seekg(0).read(reinterpret_cast<char*>(points.data()), bytes))
    throw std::runtime_error("cannot read " + path);
  return points;
}

std::vector<float> Spiral() {
  std::vector<float> points;
  for (int i = 0; i < 5000; ++i) {
    const float angle = 0.01F * static_cast<float>(i);
    const float radius = 3 + angle / 10;
    points.insert(points.end(), {radius * std::cos(angle), radius * std::sin(angle), -1, angle});
  }
  return points;
}

template <class T>
bool Same(const std::vector<T>& values, const lanewise::Tensor& expected) {
  return std::ssize(values) == expected.size() &&
         (values.empty() ||
          std::memcmp(values.data(), expected.data_as<T>(), values.size() * sizeof(T)) == 0);
}

void CompareMethods(const std::vector<float>& points, int64_t columns, const char* preset) {
  const auto voxelizer = lanewise::Voxelizer::preset(preset);
  const lanewise::Voxels expected =
      voxelizer(lanewise::TensorView(points.data(), {std::ssize(points) / columns, columns}));

  const lanewise::VoxelSettings& wanted = voxelizer.settings();
  VoxelizationSettings settings{{}, {}, wanted.max_points, wanted.max_voxels.value_or(INT32_MAX),
                                {}, 40};
  for (int i = 0; i < 3; ++i) settings.voxelSize[i] = static_cast<float>(wanted.voxel_size[i]);
  for (int i = 0; i < 6; ++i) settings.pointRange[i] = static_cast<float>(wanted.point_range[i]);

  std::printf("%-12s%14s%14s%12s%10s\n", "method", "bytes read", "bytes written", "transfers",
              "atomics");
  for (const auto& [name, method] : {std::pair("atomic", VoxelizationMethod::ATOMIC),
                                     std::pair("pre-sorted", VoxelizationMethod::PRESORTED),
                                     std::pair("hash", VoxelizationMethod::HASH)}) {
    using lanewise::ascendc::Chip;
    const bool atomic = method == VoxelizationMethod::ATOMIC;
    lanewise::ascendc::set_options(
        {.chip = atomic ? Chip::ascend950 : Chip::ascend910b, .strict = true});
    settings.method = method;
    const VoxelizationResult result = Voxelize(points, columns, settings, nullptr);
    // The atomic method does not fix the order of a voxel's points.
    if (!Same(result.coors, expected.coors) || !Same(result.numPoints, expected.num_points) ||
        (!atomic && !Same(result.voxels, expected.voxels))) {
      throw std::runtime_error(std::string(name) + " differs from Voxelizer");
    }
    const lanewise::ascendc::Traffic traffic = lanewise::ascendc::last_report().traffic;
    std::printf("%-12s%14" PRId64 "%14" PRId64 "%12" PRId64 "%10" PRId64 "\n", name,
                traffic.bytes_read, traffic.bytes_written, traffic.transfers, traffic.atomics);
  }
  std::printf("All methods give Voxelizer's %" PRId64 " voxels.\n", expected.num_points.size());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 1 && argc != 4)
      throw std::runtime_error("usage: ascendc_voxelize [SCAN.bin COLUMNS PRESET]");
    if (aclInit(nullptr) != ACL_SUCCESS || aclrtSetDevice(0) != ACL_SUCCESS)
      throw std::runtime_error(aclGetRecentErrMsg());
    if (argc == 1) {
      CompareMethods(Spiral(), 4, "kitti-pillars");
    } else {
      const int64_t columns = std::atoi(argv[2]);
      CompareMethods(ReadScan(argv[1], columns), columns, argv[3]);
    }
    return aclFinalize() == ACL_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return EXIT_FAILURE;
  }
}

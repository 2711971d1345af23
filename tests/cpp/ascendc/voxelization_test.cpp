// These tests compare the kernel in ascend/kernels with Voxelizer. Any warning fails a launch
// here.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <limits>
#include <map>
#include <random>

#include "lanewise/ascendc.h"
#include "lanewise/voxelize.h"
#include "launch.h"

namespace lanewise::test {
namespace {

using Method = VoxelizationMethod;

constexpr VoxelSettings kSettings{{.3, .7, 1}, {-3, -7, -1, 3, 7, 2}, 5};

struct Cloud {
  std::vector<float> values;
  std::int64_t columns;

  TensorView view() const { return {values.data(), {std::ssize(values) / columns, columns}}; }
};

Cloud random_cloud(int count, int columns, float spread) {
  std::mt19937 random(count);
  std::normal_distribution<float> normal(0.1F, spread);
  Cloud cloud{std::vector<float>(count * columns), columns};
  for (float& value : cloud.values) value = normal(random);
  return cloud;
}

VoxelizationSettings for_kernel(const VoxelSettings& from, Method method, int cores) {
  VoxelizationSettings settings{{},     {},   from.max_points, from.max_voxels.value_or(INT32_MAX),
                                method, cores};
  std::copy_n(from.voxel_size.begin(), 3, settings.voxelSize.begin());
  std::copy_n(from.point_range.begin(), 6, settings.pointRange.begin());
  return settings;
}

template <class T>
std::string bytes_of(const T* data, std::int64_t count) {
  return count == 0 ? "" : std::string(reinterpret_cast<const char*>(data), count * sizeof(T));
}

template <class T>
bool same_bits(const std::vector<T>& actual, const Tensor& expected) {
  return bytes_of(actual.data(), actual.size()) == bytes_of(expected.data_as<T>(), expected.size());
}

// Each voxel must hold points of its own cell, none more often than the cloud has it, then zeros.
void expect_points_of_own_cell(const Cloud& cloud, const Voxelizer& voxelizer,
                               const VoxelizationResult& result) {
  const std::int64_t columns = cloud.columns;
  const std::int64_t slots = voxelizer.settings().max_points;
  const Tensor rows = voxelizer.voxel_ids(cloud.view());
  std::map<std::pair<std::int64_t, std::string>, int> unused;
  for (std::int64_t i = 0; i < rows.size(); ++i)
    ++unused[{rows.data_as<std::int64_t>()[i], bytes_of(&cloud.values[i * columns], columns)}];
  for (std::int64_t i = 0; i < std::ssize(result.voxels) / columns; ++i) {
    const std::string point = bytes_of(&result.voxels[i * columns], columns);
    const bool right = i % slots < result.numPoints[i / slots]
                           ? --unused[{i / slots, point}] >= 0
                           : point.find_first_not_of('\0') == std::string::npos;
    ASSERT_TRUE(right) << "voxel " << i / slots << ", slot " << i % slots;
  }
}

class AscendCVoxelization : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(aclInit(nullptr), ACL_SUCCESS);
    ASSERT_EQ(aclrtSetDevice(0), ACL_SUCCESS);
  }
  void TearDown() override {
    ascendc::set_options({});
    EXPECT_EQ(aclFinalize(), ACL_SUCCESS);
  }

  // Returns the number of voxels.
  static std::int64_t check(const Cloud& cloud, const VoxelSettings& settings,
                            const std::vector<int>& core_counts = {1, 8, 40},
                            const std::vector<Method>& methods = {Method::ATOMIC, Method::PRESORTED,
                                                                  Method::HASH}) {
    const Voxelizer voxelizer(settings);
    const Voxels expected = voxelizer(cloud.view());
    for (const Method method : methods) {
      const bool atomic = method == Method::ATOMIC;
      ascendc::set_options({.chip = atomic ? ascendc::Chip::ascend950 : ascendc::Chip::ascend910b,
                            .cores = 40,
                            .strict = true});
      for (const int cores : core_counts) {
        SCOPED_TRACE(testing::Message()
                     << "method " << static_cast<int>(method) << " on " << cores << " cores");
        const VoxelizationResult result =
            Voxelize(cloud.values, cloud.columns, for_kernel(settings, method, cores), nullptr);
        EXPECT_TRUE(same_bits(result.coors, expected.coors));
        EXPECT_TRUE(same_bits(result.numPoints, expected.num_points));
        if (atomic) {
          expect_points_of_own_cell(cloud, voxelizer, result);
        } else {
          EXPECT_TRUE(same_bits(result.voxels, expected.voxels));
        }
      }
    }
    return expected.num_points.size();
  }
};

TEST_F(AscendCVoxelization, EmptyCloudsAndSinglePoints) {
  EXPECT_EQ(check({{}, 4}, kSettings), 0);
  EXPECT_EQ(check({std::vector<float>(900, 50), 3}, kSettings), 0);
  EXPECT_EQ(check({{1, 2, 0}, 3}, kSettings), 1);
}

TEST_F(AscendCVoxelization, OneFullCell) {
  VoxelSettings settings = kSettings;
  for (const int max_points : {1, 100, 1024}) {
    settings.max_points = max_points;
    EXPECT_EQ(check(random_cloud(2500, 4, 0.01F), settings), 1);
  }
}

// One core flushes its table several times, and merges runs in two passes.
TEST_F(AscendCVoxelization, BothLimits) {
  const Cloud cloud = random_cloud(6001, 5, 1.2F);
  VoxelSettings settings = kSettings;
  const std::int64_t all = check(cloud, settings);
  settings.max_voxels = all / 3;
  const VoxelStatistics statistics = Voxelizer(settings).statistics(cloud.view());
  EXPECT_GT(statistics.lost_to_max_points, 0);
  EXPECT_GT(statistics.lost_to_max_voxels, 0);
  EXPECT_EQ(check(cloud, settings), all / 3);
  settings.max_voxels = 1;
  EXPECT_EQ(check(cloud, settings, {8}), 1);
}

TEST_F(AscendCVoxelization, EdgesOfCellsAndPointsThatAreNotFinite) {
  using Limits = std::numeric_limits<float>;
  Cloud cloud{{}, 3};
  for (int i = -1; i <= 21; ++i) {
    const float edge = -3 + 0.3F * static_cast<float>(i);
    for (const float x : {std::nextafter(edge, -9.0F), edge, std::nextafter(edge, 9.0F)})
      cloud.values.insert(cloud.values.end(), {x, 7 * x / 3, -0.0F});
  }
  for (const float odd :
       {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity(), Limits::max()}) {
    cloud.values.insert(cloud.values.end(), {odd, 0, 0, 0, odd, 0, 0, 0, odd});
  }
  EXPECT_GE(check(cloud, kSettings), 20);
}

TEST_F(AscendCVoxelization, TheWidestPointsAndTheLargestGrid) {
  VoxelSettings settings = kSettings;
  settings.max_points = 102;
  EXPECT_GT(check(random_cloud(300, 80, 0.3F), settings, {1, 8}), 1);
  const VoxelSettings largest{
      {1. / 256, 1. / 256, 1. / 128}, {-4, -4, -2, 4, 4, 510. / 128 - 2}, 2};
  EXPECT_GT(check(random_cloud(2000, 3, 2), largest, {8}, {Method::PRESORTED, Method::HASH}), 1000);
}

TEST_F(AscendCVoxelization, WhatCannotRunIsRefused) {
  const auto plan = [](VoxelSettings settings, std::int64_t columns) {
    PlanVoxelization(for_kernel(settings, Method::HASH, 8), 100, columns);
  };
  EXPECT_THROW(plan(kSettings, 2), std::invalid_argument);
  EXPECT_THROW(plan(kSettings, 81), std::invalid_argument);
  EXPECT_THROW(plan({{1, 1, 1}, {0, 0, 0, 1, 1, 1}, 1025}, 4), std::invalid_argument);
  EXPECT_THROW(plan({{1, 0, 1}, {0, 0, 0, 1, 1, 1}, 1}, 4), std::invalid_argument);
  EXPECT_THROW(plan({{1, 1, 1}, {0, 0, 0, 2048, 2048, 511}, 1}, 4), std::invalid_argument);
  EXPECT_THROW(plan({{0.1, 1, 1}, {5e5, 0, 0, 5e5 + 1, 1, 1}, 1}, 4), std::invalid_argument);

  testing::internal::CaptureStderr();
  EXPECT_THROW(Voxelize({0, 0, 0}, 3, for_kernel(kSettings, Method::ATOMIC, 1), nullptr),
               std::runtime_error);
  EXPECT_NE(testing::internal::GetCapturedStderr().find("the 910B lacks"), std::string::npos);
}

Cloud read_scan(const std::string& path, std::int64_t columns) {
  std::ifstream file(path, std::ios::binary | std::ios::ate);
  Cloud cloud{std::vector<float>(std::max<std::int64_t>(file.tellg(), 0) / 4), columns};
  file.seekg(0).read(reinterpret_cast<char*>(cloud.values.data()), std::ssize(cloud.values) * 4);
  EXPECT_TRUE(file.good()) << path;
  return cloud;
}

// The counts are those of mmcv 2.2.0.
TEST_F(AscendCVoxelization, RealScans) {
  const char* folder = std::getenv("LANEWISE_DATA");
  if (folder == nullptr || *folder == '\0')
    GTEST_SKIP() << "LANEWISE_DATA does not name a folder of real scans";
  const auto preset = [](const char* name) { return Voxelizer::preset(name).settings(); };
  const Cloud kitti = read_scan(std::string(folder) + "/kitti_full_000002.bin", 4);
  const Cloud nuscenes = read_scan(std::string(folder) + "/nuscenes_lidar_top.pcd.bin", 5);
  EXPECT_GT(check(nuscenes, preset("nuscenes-pillars"), {8}), 0);
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return;  // The rest only repeats the same code on more data, which is slow under a sanitizer.
#endif
  EXPECT_EQ(check(kitti, preset("kitti-pillars"), {40}), 5035);
  // The atomic method's map of this grid would take 720 MB.
  EXPECT_EQ(check(kitti, preset("kitti-second"), {8}, {Method::PRESORTED, Method::HASH}), 32807);
  EXPECT_GT(check(nuscenes, preset("nuscenes-pillars"), {1, 40}), 0);
}

}  // namespace
}  // namespace lanewise::test

// A ROS-style callback: from the bytes of a PointCloud2 message to the fixed-size float16 inputs of
// a PointPillars network. All memory is allocated before the first message.

#include <lanewise/lanewise.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace lw = lanewise;
using enum lw::DType;

// The members of sensor_msgs::msg::PointCloud2 that the callback reads.
struct PointCloud2 {
  struct Field {
    std::string name;
    std::uint32_t offset;
    std::uint8_t datatype;  // From 1 to 8: INT8, UINT8, INT16, ..., FLOAT32, FLOAT64.
  };
  std::uint32_t height;
  std::uint32_t width;
  std::vector<Field> fields;
  bool is_bigendian;
  std::uint32_t point_step;
  std::uint32_t row_step;
  std::vector<std::uint8_t> data;
};

lw::PointField find_field(const PointCloud2& message, const char* name) {
  constexpr std::array kTypes{int8, uint8, int16, uint16, int32, uint32, float32, float64};
  for (const PointCloud2::Field& field : message.fields) {
    if (field.name == name) {
      return {field.offset, kTypes.at(field.datatype - 1), message.is_bigendian};
    }
  }
  throw std::runtime_error(std::string("the message has no field ") + name);
}

class PillarNode {
 public:
  static constexpr std::int64_t kMostPoints = 300'000;
  static constexpr std::int64_t kPillars = 40'000;

  // Returns the number of pillars. The rows after them are padding.
  std::int32_t on_cloud(const PointCloud2& message) {
    const std::int64_t count = std::int64_t{message.width} * message.height;
    if (count > kMostPoints) throw std::runtime_error("the message has too many points");
    if (message.row_step != std::int64_t{message.width} * message.point_step ||
        std::ssize(message.data) < count * message.point_step) {
      throw std::runtime_error("the message's rows are padded, or its data is short");
    }
    const std::array fields{find_field(message, "x"), find_field(message, "y"),
                            find_field(message, "z"), find_field(message, "intensity")};
    const lw::TensorView points(points_.data(), float32, {count, 4});
    lw::pack_points(message.data.data(), count, message.point_step, fields, points);

    buffers_.workspace = workspace_;
    return *voxelizer_.into(points, buffers_).data_as<std::int32_t>();
  }

  // The network's inputs. Without the z offset, as in Autoware, a point has C + 5 features.
  const lw::Tensor pillars{float16, {kPillars, 32, 9}};
  const lw::Tensor coors{int32, {kPillars, 3}};
  const lw::Tensor num_points{int32, {kPillars}};

 private:
  const lw::Voxelizer voxelizer_ = lw::Voxelizer::preset("kitti-pillars");
  const lw::Tensor points_{float32, {kMostPoints, 4}};
  const lw::Tensor count_{int32, {1}};
  lw::VoxelBuffers buffers_{.coors = coors,
                            .num_points = num_points,
                            .pillars = pillars,
                            .count = count_,
                            .layout = {.with_z_offset = false}};
  const lw::Tensor workspace_{uint8, {voxelizer_.workspace_bytes(points_, buffers_)}};
};

int main() try {
  // Three records of 32 bytes. The first and the last lie in one pillar.
  const std::array<std::array<float, 8>, 3> records{
      {{10, 0.05F, -1, 0, 0.3F}, {20, 5, 0, 0, 0.9F}, {10.05F, 0.1F, -0.5F, 0, 0.4F}}};
  PointCloud2 message{1, 3, {}, false, 32, 96, std::vector<std::uint8_t>(sizeof records)};
  message.fields = {{"x", 0, 7}, {"y", 4, 7}, {"z", 8, 7}, {"intensity", 16, 7}, {"ring", 20, 4}};
  std::memcpy(message.data.data(), records.data(), sizeof records);

  PillarNode node;
  const std::int32_t count = node.on_cloud(message);
  std::printf("%d pillars\n", count);
  const std::int32_t* const coors = node.coors.data_as<std::int32_t>();
  const bool right = count == 2 && node.num_points.data_as<std::int32_t>()[0] == 2 &&
                     coors[1] == 248 && coors[2] == 62 && coors[2 * 3] == -1;
  return right ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

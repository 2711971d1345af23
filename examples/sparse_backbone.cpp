// Takes a scan through the voxelizer and a small sparse backbone, to a bird's-eye view.
//
// Pass a KITTI file, which has four float32 values for each point, or nothing for a simulated scan.
// The weights are random. Exits with 0 if the features reach the view.

#include <lanewise/lanewise.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

namespace lw = lanewise;

namespace {

using Point = std::array<float, 4>;

std::vector<Point> read_scan(const char* path) {
  std::vector<Point> points(std::filesystem::file_size(path) / sizeof(Point));
  std::ifstream file(path, std::ios::binary);
  file.read(reinterpret_cast<char*>(points.data()), std::span(points).size_bytes());
  if (!file || file.peek() != EOF) throw std::runtime_error("expected a file of whole points");
  return points;
}

// A few beams draw arcs on flat ground.
std::vector<Point> simulate_scan() {
  std::vector<Point> points;
  for (int beam = 0; beam < 4; ++beam) {
    for (int step = -100; step < 100; ++step) {
      const float range = 5 + beam * 0.2F;
      points.push_back({range * std::cos(step * 0.01F), range * std::sin(step * 0.01F), -1.7F, 1});
    }
  }
  return points;
}

// A convolution with a kernel of 3. A trained network would fold its normalization into the
// epilogue's `scale` and `shift`.
class Layer {
 public:
  Layer(std::int64_t inputs, std::int64_t outputs) : weight_(random_weight(inputs, outputs)) {}

  lw::Tensor operator()(const lw::Tensor& features, const lw::KernelMap& pairs) const {
    return lw::sparse_conv(features, weight_, pairs, {.relu = true});
  }

 private:
  static lw::Tensor random_weight(std::int64_t inputs, std::int64_t outputs) {
    lw::Tensor weight(lw::DType::float32, {outputs, 3, 3, 3, inputs});
    std::mt19937 random(outputs);
    std::normal_distribution<float> normal(0, 0.1F);
    for (float& value : std::span(weight.data_as<float>(), weight.size())) value = normal(random);
    return weight;
  }

  lw::PackedWeight weight_;
};

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<Point> points = argc > 1 ? read_scan(argv[1]) : simulate_scan();
  const lw::Voxelizer voxelizer = lw::Voxelizer::preset("kitti-second");
  const std::vector batch{lw::TensorView(points.data(), lw::DType::float32, {points.size(), 4})};
  auto [features, coors, num_points] = voxelizer.mean(batch);
  const auto [nx, ny, nz] = voxelizer.grid_size();
  lw::Dims shape{nz, ny, nx};

  for (const std::int64_t channels : {8, 16, 32}) {
    const lw::KernelMap same = lw::kernel_map(coors, {.size = {3}, .submanifold = true}, shape);
    const lw::KernelMap down =
        lw::kernel_map(coors, {.size = {3}, .stride = {2}, .padding = {1}}, shape);
    features = Layer(features.shape()[1], channels)(features, same);
    features = Layer(channels, channels)(features, down);
    std::printf("%lld cells become %lld, with %lld channels\n",
                static_cast<long long>(coors.shape()[0]),
                static_cast<long long>(features.shape()[0]), static_cast<long long>(channels));
    coors = down.coors;
    shape = down.spatial_shape;
  }

  const lw::Tensor view = lw::to_dense(features, coors, 1, shape);
  const auto positives = [](const lw::Tensor& tensor) {
    const std::span values(tensor.data_as<float>(), tensor.size());
    return std::count_if(values.begin(), values.end(), [](float value) { return value > 0; });
  };
  std::printf("The view has %td positive features\n", positives(view));
  return positives(view) > 0 && positives(view) == positives(features) ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}

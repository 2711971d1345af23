// The operators without Python, for a profiler. LANEWISE_ISA and LANEWISE_NUM_THREADS apply.

#include <benchmark/benchmark.h>

#include <array>
#include <cmath>
#include <random>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

using namespace lanewise;

// Read as any float type, these bits are normal numbers.
Tensor random_tensor(DType dtype, const Dims& shape) {
  Tensor tensor(dtype, shape);
  std::minstd_rand random;
  auto* halves = static_cast<std::uint16_t*>(tensor.data());
  for (std::int64_t i = 0; i < tensor.size() * size_of(dtype) / 2; ++i) {
    halves[i] = 0x3C00 + random() % 0x800;
  }
  return tensor;
}

template <class Call>
void measure(benchmark::State& state, std::int64_t bytes, const Call& call) {
  for ([[maybe_unused]] const auto iteration : state) call();
  state.SetBytesProcessed(state.iterations() * bytes);
}

void swap_matrices(benchmark::State& state) {
  const Tensor x =
      random_tensor(DType::complex64, {state.range(0), state.range(1), state.range(2)});
  const Tensor out = swap_last2_axes(x);
  measure(state, 16 * x.size(), [&] { swap_last2_axes(x, out); });
}
BENCHMARK(swap_matrices)
    ->Args({1, 8192, 8192})
    ->Args({1, 4099, 4097})
    ->Args({65536, 16, 16})
    ->Args({1, 8'000'000, 3})
    ->Args({1, 256, 256})
    ->UseRealTime();

void compare_tensors(benchmark::State& state, DType dtype, MaskMode mode) {
  const Tensor lhs = random_tensor(dtype, {state.range(0)});
  const Tensor rhs = random_tensor(dtype, {state.range(0)});
  const Tensor out = compare(lhs, rhs, CompareOp::lt, mode);
  measure(state, 2 * lhs.size() * size_of(dtype) + out.size(),
          [&] { compare(lhs, rhs, CompareOp::lt, mode, out); });
}
BENCHMARK_CAPTURE(compare_tensors, float16_bit, DType::float16, MaskMode::bit)
    ->Arg(64 << 20)
    ->UseRealTime();
BENCHMARK_CAPTURE(compare_tensors, float32_bool, DType::float32, MaskMode::boolean)
    ->Arg(64 << 20)
    ->UseRealTime();

void addcdiv_lists(benchmark::State& state, DType dtype) {
  std::vector<Tensor> owners;
  std::array<std::vector<TensorView>, 4> lists;
  for (std::int64_t i = 0; i < 4 * state.range(0); ++i) {
    lists[i % 4].push_back(owners.emplace_back(random_tensor(dtype, {state.range(1)})));
  }
  measure(state, 4 * state.range(0) * state.range(1) * size_of(dtype),
          [&] { foreach_addcdiv(lists[0], lists[1], lists[2], 0.37, Rounding::once, lists[3]); });
}
BENCHMARK_CAPTURE(addcdiv_lists, float32, DType::float32)
    ->Args({32, 1 << 20})
    ->Args({1000, 1024})
    ->UseRealTime();
BENCHMARK_CAPTURE(addcdiv_lists, bfloat16, DType::bfloat16)->Args({32, 1 << 20})->UseRealTime();

// Points are dense near the sensor and in no order, as after a training shuffle.
void voxelize_cloud(benchmark::State& state, const char* preset) {
  const Tensor points(DType::float32, {state.range(0), 4});
  std::minstd_rand random;
  std::normal_distribution<float> normal;
  for (std::int64_t i = 0; i < points.size(); ++i) {
    points.data_as<float>()[i] = normal(random) * (i % 4 < 2 ? 10.0F : 0.5F);
  }
  const Voxelizer voxelizer = Voxelizer::preset(preset);
  measure(state, 4 * points.size(), [&] { voxelizer(points); });
}
BENCHMARK_CAPTURE(voxelize_cloud, pillars, "nuscenes-pillars")->Arg(250'000)->UseRealTime();
BENCHMARK_CAPTURE(voxelize_cloud, centerpoint, "nuscenes-centerpoint")->Arg(250'000)->UseRealTime();

// These are the inputs of the other calls, which run on a few rows and on many.
struct Rows {
  explicit Rows(std::int64_t count)
      : points(DType::float32, {count, 5}),
        ids(DType::int64, {count}),
        coors(DType::int32, {count, 3}),
        side(3 * static_cast<std::int64_t>(std::sqrt(count))) {
    std::minstd_rand random;
    std::normal_distribution<float> normal;
    const auto below = [&](std::int64_t end) { return static_cast<std::int32_t>(random() % end); };
    for (std::int64_t i = 0; i < points.size(); ++i) points.data_as<float>()[i] = normal(random);
    for (std::int64_t i = 0; i < count; ++i) ids.data_as<std::int64_t>()[i] = below(count / 7);
    for (std::int64_t i = 0; i < coors.size(); ++i) {
      coors.data_as<std::int32_t>()[i] = i % 3 == 0 ? 0 : below(side);
    }
    mask = compare(ids, count / 70);
    flags = compare(points, 0);
    pairs = kernel_map(coors, {.size = {3}, .submanifold = true}, {side, side});
  }

  Tensor points, ids, coors, mask, flags;
  Tensor boxes = random_tensor(DType::float32, {3, 7});
  PackedWeight weight{random_tensor(DType::float32, {24, 3, 3, 5})};
  Voxelizer voxelizer{{{0.3, 0.3, 0.5}, {-3, -3, -2, 3, 3, 2}, 9}};
  KernelMap pairs;
  std::int64_t side;
};

template <class Call>
void call(benchmark::State& state, const Call& body) {
  const Rows rows(state.range(0));
  for ([[maybe_unused]] const auto iteration : state) body(rows);
}
#define LANEWISE_TIME(name, ...)                                    \
  BENCHMARK_CAPTURE(call, name, [](const Rows& r) { __VA_ARGS__; }) \
      ->Arg(35)                                                     \
      ->Arg(420'035)                                                \
      ->UseRealTime()

LANEWISE_TIME(swap_last2_axes, swap_last2_axes(r.points));
LANEWISE_TIME(compare, compare(r.points, 0.5));
LANEWISE_TIME(count_true, count_true(r.flags));
LANEWISE_TIME(compress, compress(r.mask, r.points));
LANEWISE_TIME(select, select(r.flags, r.points, r.points));
LANEWISE_TIME(foreach_addcdiv, const std::vector<TensorView> x(2, r.points);
              foreach_addcdiv(x, x, x, 0.3));
LANEWISE_TIME(voxelize, r.voxelizer(r.points));
LANEWISE_TIME(pillars, r.voxelizer.pillars(r.points));
LANEWISE_TIME(quantize, quantize(r.points, 0.25));
LANEWISE_TIME(downsample, downsample(r.points, 0.25));
LANEWISE_TIME(voxel_map, VoxelMap(0.25).add(r.points));
LANEWISE_TIME(segment_reduce, segment_reduce(r.points, r.ids, r.ids.size() / 7));
LANEWISE_TIME(scatter_reduce, scatter_reduce(r.points, r.coors));
LANEWISE_TIME(gather_to_points, gather_to_points(r.points, r.ids));
LANEWISE_TIME(points_in_boxes, points_in_boxes(r.points, r.boxes));
LANEWISE_TIME(kernel_map, kernel_map(r.coors, {.size = {3}, .stride = {2}}, {r.side, r.side}));
LANEWISE_TIME(sparse_conv, sparse_conv(r.points, r.weight, r.pairs));
LANEWISE_TIME(sparse_max_pool, sparse_max_pool(r.points, r.pairs));
LANEWISE_TIME(to_dense, to_dense(r.points, r.coors, 1, {r.side, r.side}));

}  // namespace

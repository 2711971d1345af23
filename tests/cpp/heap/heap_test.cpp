// These tests count heap allocations, or make them fail. They are a program of their own, since
// they replace operator new.

#include <array>
#include <atomic>
#include <cstdlib>
#include <new>
#include <random>
#include <vector>

#include "lanewise/lanewise.h"
#include "lanewise/voxel_map.h"
#include "support.h"

namespace {
std::atomic<std::int64_t> allocations{0};
std::atomic<std::int64_t> failing_allocation{-1};
}  // namespace

// The library's blocks, pooled or not, each have a shared_ptr, whose count comes from here.
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  if (allocations++ == failing_allocation) throw std::bad_alloc();
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes);
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t /*bytes*/) noexcept {
  std::free(memory);
}

namespace lanewise::test {
namespace {

using enum DType;

template <class Call>
std::int64_t allocations_of(const Call& call) {
  const std::int64_t before = allocations;
  call();
  return allocations - before;
}

TEST(SteadyLoop, AllocatesNothing) {
  constexpr std::int64_t kPoints = 15'000;
  constexpr std::int64_t kRows = 700;
  const EveryThreadRuns watch;
  const TinyCaches tiny;
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 1);
  std::vector<float> records(kPoints * 8);
  for (float& value : records) value = normal(random);
  const std::array fields{PointField{0}, PointField{4}, PointField{8}, PointField{16}};
  const Tensor packed(float32, {kPoints, 4});
  const std::array<Tensor, 7> owned{Tensor(int32, {kRows, 4}),
                                    Tensor(int32, {kRows}),
                                    Tensor(float16, {kRows, 70, 4}),
                                    Tensor(float16, {kRows, 4}),
                                    Tensor(float16, {kRows, 70, 10}),
                                    Tensor(int64, {2 * kPoints}),
                                    Tensor(int32, {1})};

  for (const auto strategy : {VoxelStrategy::grid, VoxelStrategy::hash, VoxelStrategy::sort}) {
    const auto order =
        strategy == VoxelStrategy::hash ? VoxelOrder::sorted : VoxelOrder::first_seen;
    const Voxelizer voxelizer({{.5, .5, 4}, {-4, -4, -2, 4, 4, 2}, 70, {}, order, strategy});
    for_each_thread_count([&](int threads) {
      const Context context{.threads = threads};
      VoxelBuffers buffers{owned[0], owned[1], owned[2], owned[3], owned[4], owned[5], owned[6]};
      const auto frame = [&](std::int64_t count) {
        const TensorView points(packed.data(), float32, {count, 4});
        pack_points(records.data(), count, 32, fields, points, context);
        const TensorView by_columns(records.data(), {count / 2, 4}, {1, kPoints});
        voxelizer.into(std::array{points, by_columns}, buffers, context);
      };
      EXPECT_GT(allocations_of([&] { frame(kPoints); }), 0);  // This also starts the threads.
      const std::array<TensorView, 2> largest{packed,
                                              {records.data(), {kPoints / 2, 4}, {1, kPoints}}};
      const Tensor workspace(uint8, {voxelizer.workspace_bytes(largest, buffers, context)});
      buffers.workspace = workspace;
      for (const std::int64_t count : {kPoints, 0L, 77L, 9001L}) {
        EXPECT_EQ(allocations_of([&] { frame(count); }), 0);
        EXPECT_EQ(*owned[6].data_as<std::int32_t>() > 0, count > 0);
      }
    });
  }
}

// Each allocation of a call fails in turn, until the call succeeds.
TEST(VoxelMap, IsAsItWasAfterRunningOutOfMemory) {
  constexpr std::int64_t kPoints = 1500;
  const TinyCaches tiny;
  std::mt19937 random(2);
  std::vector<float> values(2 * kPoints * 7);
  std::array<bool, 2 * kPoints * 7> missing{};
  for (std::size_t i = 0; i < values.size(); ++i) {
    const bool late = i >= kPoints * 7;
    values[i] = static_cast<float>(random() % (i % 7 >= 3 ? 9 : i % 21 < 7 ? 2 : late ? 16 : 9));
    missing[i] = late && i % 7 >= 4 && random() % 3 == 0;
  }
  const auto add = [&](VoxelMap& map, std::int64_t first) {
    map.add(std::array{MapField{{&values[first * 7], {kPoints, 7}},
                                TensorView(&missing[first * 7], {kPoints, 7})}},
            {}, {.threads = 1});
  };
  const auto remove = [](VoxelMap& map) { map.remove_far({0, 0, 0}, 8); };
  const auto results = [](const VoxelMap& map) {
    return std::pair(values_of<float>({map.fields()[0].values, nullptr}),
                     values_of<std::int64_t>(map.counts()));
  };
  using enum MapReduce;
  VoxelMap map(1, {mean, mean, max, mode, sum, first, mode});
  add(map, 0);
  VoxelMap spared = VoxelMap::load(map.save());
  const auto try_until_it_works = [&](const auto& call) {
    const auto before = results(map);
    for (std::int64_t allowed = 0;; ++allowed) {
      failing_allocation = allocations + allowed;
      try {
        call(map);
        failing_allocation = -1;
        EXPECT_GT(allowed, 5);
        break;
      } catch (const std::bad_alloc&) {
        ASSERT_EQ(results(map), before);
      }
    }
    call(spared);
    EXPECT_EQ(results(map), results(spared));
  };
  try_until_it_works([&](VoxelMap& own) { add(own, kPoints); });
  try_until_it_works(remove);
}

}  // namespace
}  // namespace lanewise::test

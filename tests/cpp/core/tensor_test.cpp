// These tests cover views, overlap and pooled memory.

#include "lanewise/tensor.h"

#include <cstring>
#include <functional>
#include <random>
#include <set>
#include <vector>

#include "core/memory.h"
#include "core/overlap.h"
#include "lanewise/quantize.h"
#include "lanewise/scatter.h"
#include "layouts.h"

namespace lanewise::test {
namespace {

TEST(Dims, GrowsPastItsInlineStorage) {
  Dims dims;
  for (int i = 0; i < 9; ++i) dims.push_back(i);
  EXPECT_EQ(dims, Dims({0, 1, 2, 3, 4, 5, 6, 7, 8}));
  EXPECT_NE(dims, Dims({0, 1, 2, 3}));
}

TEST(TensorView, DescribesItsMemory) {
  std::vector<float> values(24);
  const TensorView dense(values.data(), {2, 3, 4});
  EXPECT_EQ(dense.dtype(), DType::float32);
  EXPECT_EQ(dense.byte_strides(), Dims({48, 16, 4}));
  EXPECT_EQ(dense.size(), 24);
  EXPECT_TRUE(dense.contiguous() && dense.writable());
  EXPECT_FALSE(TensorView(values.data(), {2, 3}, {1, 2}).contiguous());
  EXPECT_TRUE(TensorView(values.data(), {1, 3}, {INT64_MAX, 1}).contiguous());
  EXPECT_FALSE(TensorView(std::as_const(values).data(), {24}).writable());
}

TEST(TensorView, RefusesWhatCannotExist) {
  float value = 0;
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  EXPECT_TRUE(refuses("negative length", [&] { return TensorView(&value, {2, -1}); }));
  EXPECT_TRUE(refuses("overflows", [&] { return TensorView(&value, {kHuge, kHuge}); }));
  EXPECT_TRUE(refuses("overflows", [&] { return TensorView(&value, {kHuge, 0, kHuge}); }));
  EXPECT_TRUE(refuses("overflows", [&] { return TensorView(&value, {kHuge}, {kHuge}); }));
  EXPECT_TRUE(refuses("overflows", [&] { return TensorView(&value, {2}, {INT64_MIN / 4}); }));
  EXPECT_TRUE(refuses("one entry for each axis", [&] { return TensorView(&value, {1}, {1, 1}); }));
  EXPECT_TRUE(
      refuses("data is null", [] { return TensorView(static_cast<float*>(nullptr), {1}); }));
  EXPECT_TRUE(refuses("not int32", [] { return Tensor(DType::float32, {1}).data_as<int>(); }));
}

TEST(TensorView, TakesSpansAndUnsignedLengths) {
  std::vector<float> values(24);
  const TensorView rows(std::span{values}, {values.size() / 4, 4});
  EXPECT_EQ(rows.shape(), Dims(std::vector<std::size_t>{6, 4}));
  EXPECT_EQ(rows.data_as<float>(), values.data());
  const TensorView line(std::span{std::as_const(values)}.first<5>());
  EXPECT_EQ(line.shape(), Dims(std::array{5U}));
  EXPECT_EQ(line.data_as<const float>(), values.data());
  EXPECT_TRUE(refuses("read-only", [&] { return line.data_as<float>(); }));
  EXPECT_TRUE(refuses("the span has 24", [&] { return TensorView(std::span(values), {5, 4}); }));
}

TEST(TensorView, KeepsATensorAlive) {
  const auto make = [] { return Tensor(DType::uint8, {1 << 20}); };
  const TensorView view = make();
  const VoxelBuffers buffers{.coors = make(), .voxels = make().read_only()};
  const std::vector<TensorView> list{make(), make().reinterpreted(DType::int8, {1}, {1})};
  const Tensor rewrapped(make(), std::make_shared<int>());
  std::set<void*> blocks{make().data(), rewrapped.data()};
  for (const TensorView& each : {view, buffers.coors, *buffers.voxels, list[0], list[1]}) {
    blocks.insert(each.data());
  }
  EXPECT_EQ(blocks.size(), 7);
  static_assert(std::is_same_v<decltype(make().shape()), Dims>);
}

TEST(Tensor, IsEmptyUntilItIsAssigned) {
  static_assert(std::is_default_constructible_v<
                std::tuple<Voxels, VoxelsWithIds, VoxelFeatures, Quantized, Scattered>>);
  Tensor tensor;
  EXPECT_EQ(tensor.shape(), Dims{0});
  tensor = Tensor(DType::int8, {3});
  EXPECT_EQ(tensor.size(), 3);
}

TEST(Overlap, AgreesWithASetOfBytes) {
  std::mt19937_64 random(1);
  std::vector<std::byte> memory(4096);
  const auto make_view = [&] {
    Dims shape;
    Dims strides;
    for (std::int64_t axes = pick(random, 0, 3); axes > 0; --axes) {
      shape.push_back(pick(random, 1, 6));
      strides.push_back(pick(random, -40, 40));
    }
    const DType dtype = pick(random, 0, 1) == 0 ? DType::uint8 : DType::float32;
    return TensorView::from_byte_strides(&memory[pick(random, 2000, 2060)], dtype, shape, strides);
  };
  const auto bytes_of = [](const TensorView& view) {
    std::set<std::byte*> bytes;
    for (std::int64_t i = 0; i < view.size() * size_of(view.dtype()); ++i) {
      bytes.insert(element(view, i / size_of(view.dtype())) + i % size_of(view.dtype()));
    }
    return bytes;
  };
  for (int round = 0; round < 3000; ++round) {
    const TensorView a = make_view();
    const TensorView b = make_view();
    std::set<std::byte*> both = bytes_of(a);
    if (std::ssize(both) < a.size() * size_of(a.dtype())) {
      ASSERT_TRUE(detail::may_overlap_itself(a));
    }
    std::set<std::byte*> shared = bytes_of(b);
    both.merge(shared);
    ASSERT_EQ(detail::may_overlap(a, b), !shared.empty()) << "round " << round;
  }
}

TEST(Overlap, DecidesLargeInterleavedViews) {
  std::array<float, 4> memory{};  // Only addresses are compared.
  constexpr std::int64_t kLong = 1'000'000'000;
  const TensorView even(memory.data(), {kLong}, {2});
  EXPECT_FALSE(detail::may_overlap(even, TensorView(&memory[1], {kLong / 3}, {6})));
  EXPECT_TRUE(detail::may_overlap(even, TensorView(&memory[1], {kLong / 3}, {3})));
  EXPECT_FALSE(detail::may_overlap(TensorView(memory.data(), {kLong, 2}, {4, 1}),
                                   TensorView(&memory[2], {kLong, 2}, {4, 1})));
}

// Returns the index of the views, and counts the pairs that it asks to compare.
detail::ViewIndex index_of(const std::vector<TensorView>& views, std::int64_t& pairs) {
  detail::ViewIndex index;
  for (const TensorView& view : views) index.add({&view, {"x", &view - views.data()}});
  index.build([&](const auto&, const auto&) { ++pairs; });
  return index;
}

TEST(ViewIndex, MissesNoOverlap) {
  std::mt19937_64 random(2);
  std::vector<std::byte> memory(1 << 14);
  for (int round = 0; round < 200; ++round) {
    const std::int64_t row = pick(random, 8, 60);
    const auto make_view = [&] {
      const std::array<std::int64_t, 7> steps{1, 3, row, row, -row, 2 * row, 6 * row};
      const Dims strides{steps[pick(random, 2, 6)], steps[pick(random, round % 2 * 2, 6)]};
      return TensorView::from_byte_strides(&memory[pick(random, 4000, 4600)], DType::uint16,
                                           {pick(random, 1, 6), pick(random, 1, 3)}, strides);
    };
    std::vector<TensorView> views;
    std::generate_n(std::back_inserter(views), pick(random, 1, 40), make_view);
    std::int64_t pairs = 0;
    const detail::ViewIndex index = index_of(views, pairs);
    for (int query = 0; query < 10; ++query) {
      const TensorView view = make_view();
      std::set<const TensorView*> found;
      index.find(view, [&](const auto& item) { found.insert(item.view); });
      for (const TensorView& other : views) {
        ASSERT_TRUE(found.contains(&other) || !detail::may_overlap(other, view)) << round;
      }
    }
  }
}

TEST(ViewIndex, SeparatesTheSlicesOfOneArray) {
  constexpr std::int64_t kSide = 40;
  constexpr std::int64_t kCount = kSide * kSide;
  std::vector<float> memory(3 * kCount * 4 + 7);
  float* const x = &memory[7];
  using Slice = std::function<TensorView(std::int64_t)>;
  for (const Slice& slice : std::initializer_list<Slice>{
           [&](auto i) { return TensorView(x + i, {3}, {kCount}); },
           [&](auto i) { return TensorView(x + i + 2 * kCount, {3}, {-kCount}); },
           [&](auto i) {
             return TensorView(x + 4 * i, {4, 3}, {1, 4 * kCount});
           },
           [&](auto i) {
             return TensorView(x + i, {3, 2}, {4 * kCount, kCount});
           },
           [&](auto i) { return TensorView(x + i, {i % 2 + 2}, {(2 - i % 2) * kCount}); },
           [&](auto i) {  // These are tiles of 2 by 2, in each of three planes.
             return TensorView(x + i / kSide * 4 * kSide + i % kSide * 2, {3, 2, 2},
                               {4 * kCount, 2 * kSide, 1});
           }}) {
    std::vector<TensorView> views;
    views.reserve(kCount);
    for (std::int64_t i = 0; i < kCount; ++i) views.push_back(slice(i));
    std::int64_t work = 0;
    const detail::ViewIndex index = index_of(views, work);
    for (const TensorView& view : views) index.find(view, [&](const auto&) { ++work; });
    EXPECT_LE(work, 4 * kCount);
  }
}

TEST(Memory, RecyclesOnlyWhatWasDropped) {
  release_memory();
  const Dims shape{3 << 20};
  void* first = Tensor(DType::uint8, shape).data();
  const Tensor second(DType::uint8, shape);
  EXPECT_EQ(second.data(), first);
  EXPECT_NE(Tensor(DType::uint8, shape).data(), first);
  EXPECT_GE(release_memory(), shape[0]);
  EXPECT_EQ(release_memory(), 0);
  std::memset(second.data(), 1, shape[0]);
}

TEST(Memory, IdleBlocksStayInProportionToUse) {
  release_memory();
  for (std::int64_t bytes = 16 << 20; bytes > 0; bytes -= 100'000) {
    EXPECT_EQ(detail::bytes_to_line_start(detail::allocate(bytes).get()), 0);
  }
  EXPECT_LE(release_memory(), 32 << 20);
}

TEST(Memory, FailureIsAnException) {
  EXPECT_THROW(Tensor(DType::uint8, {std::int64_t{1} << 58}), std::bad_alloc);
}

}  // namespace
}  // namespace lanewise::test

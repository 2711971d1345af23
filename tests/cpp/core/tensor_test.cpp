// These tests cover views, overlap and pooled memory.

#include "lanewise/tensor.h"

#include <cstring>
#include <random>
#include <set>
#include <vector>

#include "core/memory.h"
#include "core/overlap.h"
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

// These tests check the planners alone, and then the operators against a plain loop, on seeded
// random shapes and strides between guard pages. Whole buffers are compared, so a write to a gap is
// found too.

#include <array>
#include <complex>
#include <set>

#include "lanewise/swap.h"
#include "layouts.h"
#include "tensor_ops/permute/plan.h"
#include "tensor_ops/permute/request.h"

namespace lanewise::test {
namespace {

using detail::PermuteLayout;
using detail::SwapMethod;
using detail::SwapPlan;
using enum DType;

constexpr std::array kOneOfEachWidth{uint8, float16, float32, complex64, complex128};
constexpr detail::CacheSizes kCaches{32 << 10, 1 << 20, 16 << 20};

Dims reordered(const Dims& dims, const Dims& axes) {
  Dims result;
  for (const std::int64_t axis : axes) result.push_back(dims[axis]);
  return result;
}

TensorView permuted_view(const TensorView& x, const Dims& axes) {
  return TensorView::from_byte_strides(x.data(), x.dtype(), reordered(x.shape(), axes),
                                       reordered(x.byte_strides(), axes));
}

// Plans a permutation into a contiguous output. No memory is touched.
PermuteLayout layout_of(DType dtype, const Dims& shape, const Dims& axes,
                        const Dims& strides = {}) {
  static std::array<std::byte, 1> unread;
  const TensorView from = permuted_view({unread.data(), dtype, shape, strides}, axes);
  return detail::plan_layout(from, {unread.data(), dtype, from.shape()});
}

TEST(PermuteLayout, MergesAxesThatStayNeighbours) {
  const PermuteLayout to_nhwc = layout_of(uint8, {2, 3, 5, 7}, {0, 2, 3, 1});
  EXPECT_TRUE(to_nhwc.transposes);
  EXPECT_EQ(to_nhwc.lengths, (Dims{3, 35, 2}));
  EXPECT_EQ(to_nhwc.from_strides, (Dims{35, 1, 105}));
  EXPECT_EQ(to_nhwc.to_strides, (Dims{1, 3, 105}));
  EXPECT_EQ(layout_of(uint8, {2, 5, 7, 3}, {0, 3, 1, 2}).lengths, (Dims{35, 3, 2}));
  EXPECT_EQ(layout_of(uint8, {4, 5, 6}, {1, 2, 0}).lengths, (Dims{4, 30}));
  EXPECT_EQ(layout_of(uint8, {1, 4, 1, 6, 1}, {4, 3, 0, 1, 2}).lengths, (Dims{4, 6}));
  // Padding between the rows of the input keeps its axes apart.
  EXPECT_EQ(layout_of(uint8, {4, 5, 6}, {1, 2, 0}, {40, 8, 1}).lengths, (Dims{4, 6, 5}));
}

TEST(PermuteLayout, FindsTheDenseAxisOfEachSide) {
  const PermuteLayout reversed = layout_of(float32, {2, 3, 5, 7}, {3, 2, 1, 0});
  EXPECT_EQ(reversed.lengths, (Dims{2, 7, 3, 5}));
  EXPECT_EQ(reversed.from_strides, (Dims{420, 4, 140, 28}));
  EXPECT_EQ(reversed.to_strides, (Dims{4, 120, 8, 24}));
  // In this view, the first axis is the dense one.
  const PermuteLayout view = layout_of(uint8, {4, 5, 6}, {0, 2, 1}, {1, 24, 4});
  EXPECT_TRUE(view.transposes);
  EXPECT_EQ(view.lengths, (Dims{5, 4, 6}));
  // A broadcast axis has the smallest stride, but it is not dense.
  EXPECT_EQ(layout_of(uint8, {4, 5, 6}, {2, 1, 0}, {6, 0, 1}).lengths, (Dims{4, 6, 5}));
}

TEST(PermuteLayout, MovesAnAxisThatIsDenseOnBothSidesAsOneElement) {
  const PermuteLayout pairs = layout_of(float32, {4, 5, 2}, {1, 0, 2});
  EXPECT_EQ(pairs.width, 8);
  EXPECT_EQ(pairs.lengths, (Dims{4, 5}));
  EXPECT_TRUE(pairs.transposes && pairs.has_word_width());
  EXPECT_FALSE(layout_of(uint8, {4, 5, 3}, {1, 0, 2}).has_word_width());
  const PermuteLayout undone = layout_of(float32, {4, 5}, {1, 0}, {1, 4});
  EXPECT_EQ(undone.width, 80);
  EXPECT_EQ(undone.rank(), 0);
  EXPECT_FALSE(undone.transposes);
  EXPECT_EQ(layout_of(float32, {4, 0}, {1, 0}).bytes(), 0);
}

TEST(PermuteLayout, WalksTheOutputForwards) {
  std::array<std::uint8_t, 12> x{};
  std::array<std::uint8_t, 12> out{};
  const PermuteLayout layout =
      detail::plan_layout({&x[3], {4, 3}, {-1, 4}}, {&out[9], {4, 3}, {-3, 1}});
  EXPECT_EQ(static_cast<const void*>(layout.from), x.data());
  EXPECT_EQ(static_cast<void*>(layout.to), out.data());
  EXPECT_EQ(layout.from_strides, (Dims{4, 1}));
  EXPECT_EQ(layout.to_strides, (Dims{1, 3}));
}

TEST(SwapPlan, FollowsShapeAndCaches) {
  const auto plan = [](std::int64_t rows, std::int64_t columns, std::int64_t l1 = 32 << 10) {
    return detail::plan_swap(layout_of(complex64, {rows, columns}, {1, 0}), Isa::avx2,
                             {l1, kCaches.l2, kCaches.last_level});
  };
  EXPECT_EQ(plan(1, 1 << 24).method, SwapMethod::copy);
  EXPECT_EQ(plan(256, 256).method, SwapMethod::direct);
  EXPECT_EQ(plan(3, 1 << 24).method, SwapMethod::units);
  EXPECT_EQ(plan(1 << 24, 3).method, SwapMethod::units);
  const SwapPlan huge = plan(60'000, 60'000);
  EXPECT_EQ(huge.method, SwapMethod::bands);
  EXPECT_GT(plan(60'000, 60'000, 64 << 10).tile.column, huge.tile.column);
  std::int64_t covered = 0;
  for (std::int64_t i = 0; i < huge.tiles; ++i) {
    covered += huge.tile_at(i).size.row * huge.tile_at(i).size.column;
  }
  EXPECT_EQ(covered, 3'600'000'000);
}

TEST(SwapPlan, UsesPanelsOnlyWithAvx2AndASmallL2) {
  const auto method = [](Isa isa, std::int64_t l2) {
    return detail::plan_swap(layout_of(complex64, {4099, 4097}, {1, 0}), isa,
                             {kCaches.l1, l2, kCaches.last_level})
        .method;
  };
  EXPECT_EQ(method(Isa::avx2, 512 << 10), SwapMethod::panels);
  EXPECT_EQ(method(Isa::avx2, 1 << 20), SwapMethod::bands);
  for (const Isa isa : {Isa::avx512, Isa::neon, Isa::portable}) {
    EXPECT_EQ(method(isa, 512 << 10), SwapMethod::bands);
  }
}

// Leaves out the first `count` elements of the last axis.
TensorView trimmed(const TensorView& x, std::int64_t count) {
  Dims shape = x.shape();
  shape.back() -= count;
  return TensorView::from_byte_strides(element(x, count), x.dtype(), shape, x.byte_strides());
}

// Checks one permutation in every context, and returns the plan that `isa` has for it. If `axes`
// swaps the last two, `trim` leaves out that many of the first rows and columns.
SwapPlan check(std::mt19937_64& random, DType dtype, const Dims& shape, const Dims& axes,
               bool conjugate, Isa isa = Isa::portable, std::int64_t trim = 0) {
  const RandomTensor whole_x(random, dtype, shape);
  const TensorView whole_from = permuted_view(whole_x.view(), axes);
  const RandomTensor whole_out(random, dtype, whole_from.shape());
  const auto trim_both = [&](const TensorView& view) {
    if (trim == 0) return view;
    return permuted_view(trimmed(permuted_view(trimmed(view, trim), axes), trim), axes);
  };
  const TensorView x = trim_both(whole_x.view());
  const TensorView out = trim_both(whole_out.view());
  const auto expected = whole_out.with_elements([&](std::int64_t i, std::byte* to) {
    const std::int64_t rows = whole_from.shape().back();
    if (i % rows < trim || i / rows % shape.back() < trim) return;
    std::memcpy(to, element(whole_from, i), size_of(dtype));
    if (conjugate) to[size_of(dtype) - 1] ^= std::byte{0x80};
  });
  for_each_context([&](const Context& context) {
    whole_out.restore();
    if (conjugate) {
      auto request = detail::PermuteRequest::any_order(x, axes);
      request.conjugate();
      request.run(out, context);
    } else {
      permute(x.read_only(), axes, out, context);
    }
    ASSERT_TRUE(whole_out.holds(expected));
  });
  const PermuteLayout layout = detail::plan_layout(permuted_view(x, axes), out, conjugate);
  return detail::plan_swap(layout, isa, detail::cache_sizes());
}

TEST(Permute, MatchesAPlainLoop) {
  const TinyCaches caches;
  const EveryThreadRuns watch;
  std::mt19937_64 random(2);
  std::set<std::pair<SwapMethod, int>> reached;
  for (int round = 0; round < 800 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int kind = round % 8;  // The last three kinds are conjugated.
    const DType dtype = kOneOfEachWidth[kind < 5 ? kind : kind - 3];
    const std::int64_t rank = std::max<std::int64_t>(2, pick(random, 0, 5));
    const Dims shape = pick_shape(random, rank, 200'000 / size_of(dtype));
    Dims axes;
    for (std::int64_t axis = rank; axis-- > 0;) axes.push_back(axis);
    if (rank > 2) std::shuffle(axes.begin(), axes.end(), random);
    const SwapMethod method = check(random, dtype, shape, axes, kind >= 5).method;
    if (method != SwapMethod::gathered) reached.emplace(method, kind);
  }
  EXPECT_EQ(reached.size(), 4 * 8)
      << "copy, direct, bands and units each must be reached with each kind of element";
}

TEST(Permute, PanelsMatchAPlainLoop) {
  const TinyCaches caches;
  detail::set_cache_sizes({8 << 10, 32 << 10, 4 << 10});  // A dense panel needs room in L1.
  const EveryThreadRuns watch;
  std::mt19937_64 random(4);
  std::set<std::pair<int, int>> reached;
  int dense_inputs = 0;
  int skewed = 0;
  int shifted = 0;
  for (int round = 0; round < 640 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int kind = round % 8;
    const DType dtype = kOneOfEachWidth[kind < 5 ? kind : kind - 3];
    const std::int64_t width = size_of(dtype);
    // Rows of whole cache lines can be aligned, and need no carries.
    const auto length = [&](std::int64_t fewest_lines, std::int64_t most_lines) {
      const std::int64_t rest = pick(random, 0, 1) * pick(random, 0, 63);
      return (64 * pick(random, fewest_lines, most_lines) + rest) / width;
    };
    const bool short_columns = round % 16 < 8;
    const std::int64_t lines = width < 4 ? 32 : 8;
    const std::int64_t widest = short_columns ? 40 : round % 32 < 16 ? 3 : 3 * width + 2;
    const Dims shape{pick(random, 1, 2),
                     short_columns ? pick(random, detail::panel_row_step(width),
                                          std::min<std::int64_t>(64, 256 / width))
                                   : length(lines, lines + 8),
                     length(1, widest)};
    const std::int64_t trim = pick(random, 0, 1) * pick(random, 0, 3);
    const SwapPlan plan = check(random, dtype, shape, {0, 2, 1}, kind >= 5, Isa::avx2, trim);
    if (plan.method != SwapMethod::panels) continue;
    reached.emplace(kind, plan.dense_output ? 0 : plan.carries ? 1 : 2);
    dense_inputs += plan.dense_input;
    skewed += plan.panel_skew > 0;
    shifted += plan.shift > 0;
  }
  EXPECT_EQ(reached.size(), 8 * 3)
      << "each kind of element needs dense, carried and aligned output";
  EXPECT_GE(dense_inputs, 8);
  EXPECT_GE(skewed, 8);
  EXPECT_GE(shifted, 8);
}

TEST(Permute, ReversesCubesWithAShortSide) {
  const TinyCaches caches;
  std::mt19937_64 random(5);
  int gathered = 0;
  for (int round = 0; round < 80 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int kind = round % 8;
    const DType dtype = kOneOfEachWidth[kind < 5 ? kind : kind - 3];
    Dims shape{pick(random, 2, 7), pick(random, 2, 70), pick(random, 64, 600) / size_of(dtype)};
    if (round % 16 < 8) std::swap(shape[0], shape[2]);
    gathered += check(random, dtype, shape, {2, 1, 0}, kind >= 5).method == SwapMethod::gathered;
  }
  EXPECT_GE(gathered, 16);
}

TEST(Permute, MovesRunsOfEveryLength) {
  const TinyCaches caches;
  std::mt19937_64 random(3);
  for (std::int64_t bytes = 1; bytes < 1100 && !HasFailure(); bytes += bytes < 70 ? 1 : 127) {
    SCOPED_TRACE(bytes);
    for (int round = 0; round < 3; ++round) check(random, uint8, {9, 13, bytes}, {1, 0, 2}, false);
    check(random, uint8, {50, 3, bytes}, {1, 0, 2}, false);
  }
}

TEST(Permute, AllocatesAContiguousResult) {
  const std::array<std::int16_t, 6> values{0, 1, 2, 3, 4, 5};
  const TensorView x(values.data(), {1, 2, 3});
  for (const Tensor& y : {permute(x, {-3, 2, -2}), swap_last2_axes(x)}) {
    EXPECT_EQ(y.shape(), (Dims{1, 3, 2}));
    EXPECT_EQ(std::vector(y.data_as<std::int16_t>(), y.data_as<std::int16_t>() + 6),
              (std::vector<std::int16_t>{0, 3, 1, 4, 2, 5}));
  }
  EXPECT_EQ(*permute({&values[4], {}}, {}).data_as<std::int16_t>(), 4);
}

TEST(Permute, RefusesAxesThatAreNoPermutation) {
  const Tensor x(float32, {2, 3});
  EXPECT_TRUE(refuses("one entry for each axis", [&] { permute(x, {0}); }));
  EXPECT_TRUE(refuses("expected entries from -2 to 1", [&] { permute(x, {0, 2}); }));
  EXPECT_TRUE(refuses("names axis 1 twice", [&] { permute(x, {1, -1}); }));
}

}  // namespace
}  // namespace lanewise::test

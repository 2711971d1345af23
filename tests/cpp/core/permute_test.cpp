// These tests check the planners alone, and then the operators against a plain loop, on seeded
// random shapes and strides between guard pages. Whole buffers are compared, so a write to a gap is
// found too.

#include <array>
#include <cmath>
#include <complex>
#include <map>
#include <set>

#include "lanewise/swap.h"
#include "layouts.h"
#include "tensor_ops/permute/plan.h"
#include "tensor_ops/permute/request.h"

namespace lanewise::test {
namespace {

using detail::BandPlan;
using detail::PermuteLayout;
using detail::PermutePlan;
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
  EXPECT_EQ(layout_of(float32, {4, 0}, {1, 0}).bytes, 0);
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

PermutePlan plan_of(DType dtype, const Dims& shape, const Dims& axes,
                    const detail::CacheSizes& caches = kCaches) {
  return detail::plan_permute(layout_of(dtype, shape, axes), caches);
}

TEST(PermutePlan, FollowsShapeAndCaches) {
  using std::holds_alternative;
  EXPECT_TRUE(holds_alternative<detail::CopyPlan>(plan_of(complex64, {1, 1 << 24}, {1, 0})));
  EXPECT_TRUE(holds_alternative<detail::TilePlan>(plan_of(complex64, {256, 256}, {1, 0})));
  EXPECT_TRUE(holds_alternative<detail::UnitPlan>(plan_of(complex64, {3, 1 << 24}, {1, 0})));
  EXPECT_TRUE(holds_alternative<detail::UnitPlan>(plan_of(complex64, {1 << 24, 3}, {1, 0})));
  EXPECT_TRUE(holds_alternative<detail::UnitPlan>(plan_of(float32, {1 << 20, 16, 16}, {0, 2, 1})));
  EXPECT_TRUE(holds_alternative<detail::TilePlan>(plan_of(uint8, {480, 640, 3}, {1, 0, 2})));
  EXPECT_TRUE(holds_alternative<BandPlan>(plan_of(uint8, {3000, 4000, 3}, {1, 0, 2})));
  EXPECT_TRUE(holds_alternative<BandPlan>(plan_of(float32, {16, 64, 256}, {2, 1, 0})));
  EXPECT_TRUE(holds_alternative<detail::TilePlan>(plan_of(float32, {16, 65, 250}, {2, 1, 0})));
  // Streaming would write 12 or 16 bytes at a time, and a band would hold 512.
  EXPECT_TRUE(holds_alternative<detail::TilePlan>(plan_of(float32, {3, 1 << 20, 3}, {2, 1, 0})));
  EXPECT_TRUE(
      holds_alternative<detail::TilePlan>(plan_of(uint8, {1 << 20, 9, 4, 4}, {3, 1, 0, 2})));
  EXPECT_FALSE(holds_alternative<BandPlan>(plan_of(complex128, {1 << 17, 4, 4, 2}, {3, 0, 2, 1})));
  const auto crumbs = plan_of(complex64, {12'000, 5, 7, 3}, {2, 0, 3, 1});
  EXPECT_EQ(std::get<detail::TilePlan>(crumbs).whole.size.batch, 12'000);
  const auto huge = [](std::int64_t l1, std::int64_t l2) {
    return std::get<BandPlan>(plan_of(complex64, {60'000, 60'000}, {1, 0}, {l1, l2, 16 << 20}));
  };
  EXPECT_EQ(huge(32 << 10, 1 << 20).band_rows, 32);
  EXPECT_EQ(huge(64 << 10, 1 << 20).band_rows, 64);
  EXPECT_GT(huge(32 << 10, 512 << 10).tiles, huge(32 << 10, 1 << 20).tiles);
}

TEST(PermutePlan, BandsJoinShortAxesAndLoopInTheInputsOrder) {
  const auto plan =
      std::get<BandPlan>(plan_of(float32, {9, 40, 30, 7, 50, 32}, {3, 5, 0, 4, 2, 1}));
  EXPECT_EQ(plan.rows.size, 40 * 30);
  EXPECT_EQ(plan.columns.size, 32 * 50);
  ASSERT_EQ(plan.loops.size(), 4);
  EXPECT_EQ(plan.loops[1].length, 7);
  EXPECT_EQ(plan.band_loop, 2);
  EXPECT_EQ(plan.loops[3].length, 9);
  EXPECT_EQ(plan.successor_axis, 1);
}

// Checks one permutation in every context, and returns its plan.
PermutePlan check(const RandomTensor& x, const Dims& axes, const RandomTensor& out,
                  bool conjugate) {
  const TensorView from = permuted_view(x.view(), axes);
  const int width = size_of(from.dtype());
  const auto expected = out.with_elements([&](std::int64_t i, std::byte* to) {
    std::memcpy(to, element(from, i), width);
    if (conjugate) to[width - 1] ^= std::byte{0x80};
  });
  for_each_context([&](const Context& context) {
    out.restore();
    auto request = detail::PermuteRequest::any_order(x.view(), axes);
    request.conjugate = conjugate;
    request.run(out.view(), context);
    ASSERT_TRUE(out.holds(expected));
  });
  return detail::plan_permute(detail::plan_layout(from, out.view(), conjugate),
                              detail::cache_sizes());
}

PermutePlan check(std::mt19937_64& random, DType dtype, const Dims& shape, const Dims& axes,
                  bool conjugate) {
  const RandomTensor x(random, dtype, shape);
  return check(x, axes, RandomTensor(random, dtype, reordered(shape, axes)), conjugate);
}

TEST(Permute, MatchesAPlainLoop) {
  const TinyCaches caches;
  const EveryThreadRuns watch;
  std::mt19937_64 random(2);
  std::set<std::pair<std::size_t, int>> reached;
  for (int round = 0; round < 800 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int kind = round % 8;  // The last three kinds are conjugated.
    const DType dtype = kOneOfEachWidth[kind < 5 ? kind : kind - 3];
    const std::int64_t rank = std::max<std::int64_t>(2, pick(random, 0, 5));
    const Dims shape = pick_shape(random, rank, 100'000 / size_of(dtype));
    Dims axes;
    for (std::int64_t axis = rank; axis-- > 0;) axes.push_back(axis);
    if (rank > 2) std::shuffle(axes.begin(), axes.end(), random);
    reached.emplace(check(random, dtype, shape, axes, kind >= 5).index(), kind);
  }
  EXPECT_EQ(reached.size(), 4 * 8) << "each method must be reached with each kind of element";
}

// Draws a permutation of about 100 KB that moves the last axis. Half of the long axes are whole
// cache lines.
struct DenseCase {
  DenseCase(std::mt19937_64& random, std::int64_t width) {
    const std::int64_t line = detail::ceil_div(64, width);
    const std::int64_t rank = pick(random, 2, 5);
    std::int64_t room = 150'000 / width;
    for (std::int64_t axis = 0; axis < rank; ++axis) {
      const std::int64_t most =
          std::max<std::int64_t>(2, std::llround(1.5 * std::pow(room, 1.0 / (rank - axis))));
      std::int64_t length = pick(random, 0, 3) == 0 ? pick(random, 2, 5) : pick(random, 2, most);
      if (length > line && pick(random, 0, 1) == 0) length -= length % line;
      shape.push_back(length);
      axes.push_back(axis);
      room = std::max<std::int64_t>(1, room / length);
      bytes *= length;
    }
    std::shuffle(shape.begin(), shape.end(), random);
    while (axes.back() == rank - 1) std::shuffle(axes.begin(), axes.end(), random);
    bytes *= width;
  }

  Dims shape;
  Dims axes;
  std::int64_t bytes = 1;
};

TEST(Permute, BandsMatchAPlainLoopAtAnyWidthAndAlignment) {
  const TinyCaches restore;
  const EveryThreadRuns watch;
  std::mt19937_64 random(4);
  constexpr std::array kWidths{1, 2, 3, 4, 5, 6, 8, 12, 13, 16, 24, 32, 63, 64, 65, 200};
  std::map<std::string, std::set<int>> reached;
  std::vector<std::uint64_t> noise(1 << 18);
  std::ranges::generate(noise, std::ref(random));
  for (int round = 0; round < 64 * std::ssize(kWidths) && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const int width = kWidths[round % kWidths.size()];
    const std::int64_t offset = round / std::ssize(kWidths);
    detail::set_cache_sizes({pick(random, 0, 1) == 0 ? 8 << 10 : 32 << 10, 32 << 10,
                             pick(random, 0, 3) == 0 ? 2 << 20 : 1 << 10});
    DenseCase dense(random, width);
    const std::int64_t unread = pick(random, 0, 1) * pick(random, 0, 63);
    const GuardedBuffer input(unread + dense.bytes,
                              pick(random, 0, 2) > 0 ? Edge::start : Edge::end);
    const GuardedBuffer output(offset + dense.bytes, Edge::start);
    ASSERT_LE(dense.bytes, 1 << 20);
    std::memcpy(input.data<std::uint8_t>() + unread, &noise[round], dense.bytes);
    dense.axes.push_back(std::ssize(dense.shape));
    dense.shape.push_back(width);
    const TensorView x(input.data<const std::uint8_t>() + unread, dense.shape);
    const TensorView from = permuted_view(x, dense.axes);
    const TensorView out(output.data<std::uint8_t>() + offset, from.shape());
    // The output's page is zero after its end, where no byte may be written either.
    std::vector<std::byte> expected(detail::round_up(offset + dense.bytes, 64));
    for (std::int64_t i = 0; i < dense.bytes; i += width) {
      std::memcpy(&expected[offset + i], element(from, i), width);
    }
    for (const Isa isa : runtime_info().available_isas) {
      const int threads = std::array{1, 2, 7}[(round + static_cast<int>(isa)) % 3];
      std::memset(output.data(), 0, expected.size());
      permute(x, dense.axes, out, {.threads = threads, .isa = isa});
      EveryThreadRuns::record(threads);
      ASSERT_EQ(std::memcmp(output.data(), expected.data(), expected.size()), 0)
          << name_of(isa) << " on " << threads << " threads";
    }

    const PermutePlan plan =
        detail::plan_permute(detail::plan_layout(from, out), detail::cache_sizes());
    const auto* bands = std::get_if<BandPlan>(&plan);
    if (bands == nullptr) continue;
    for (const auto& [name, holds] : {std::pair{"bands", true},
                                      {"dense", bands->dense},
                                      {"keeps", bands->keeps},
                                      {"same skew", bands->same_skew},
                                      {"skewed panels", bands->panel_skew > 0},
                                      {"cached", !bands->stream},
                                      {"successor in a loop", bands->successor_loop >= 0},
                                      {"successor in the columns", bands->successor_axis > 0}}) {
      if (holds) reached[name].insert(width);
    }
  }
  EXPECT_EQ(reached["bands"].size(), kWidths.size());
  for (const char* name : {"dense", "keeps", "same skew", "skewed panels", "cached",
                           "successor in a loop", "successor in the columns"}) {
    EXPECT_GE(reached[name].size(), 2) << name;
  }
}

TEST(Permute, MovesRunsOfEveryLength) {
  const TinyCaches caches;
  std::mt19937_64 random(3);
  for (std::int64_t bytes = 1; bytes < 1100 && !HasFailure(); bytes += bytes < 70 ? 1 : 127) {
    SCOPED_TRACE(bytes);
    for (int round = 0; round < 3; ++round) check(random, uint8, {19, 23, bytes}, {1, 0, 2}, false);
    check(random, uint8, {50, 3, bytes}, {1, 0, 2}, false);
  }
  for (const std::int64_t bytes : {4095, 4096, 4133})
    check(random, uint8, {5, 3, bytes}, {1, 0, 2}, false);
}

TEST(Permute, MovesRowsThatFillNoVector) {
  std::mt19937_64 random(6);
  for (int round = 0; round < 300 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    const DType dtype = kOneOfEachWidth[round % 2];
    const std::int64_t columns = pick(random, 3, 15 / size_of(dtype));
    check(random, dtype, {pick(random, 1, 3), pick(random, 14, 110), columns}, {0, 2, 1}, false);
  }
}

TEST(Permute, MovesPixelsInCacheAtAnySize) {
  const TinyCaches restore;
  std::mt19937_64 random(5);
  for (int round = 0; round < 120 && !HasFailure(); ++round) {
    SCOPED_TRACE(round);
    detail::set_cache_sizes({round % 2 == 0 ? 1 << 10 : 32 << 10, 32 << 10, 32 << 20});
    const std::int64_t rows = round < 12 ? pick(random, 577, 800) : pick(random, 1, 30);
    check(random, kOneOfEachWidth[round % 3], {pick(random, 1, 2), rows, pick(random, 2, 40), 3},
          {0, 2, 1, 3}, false);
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

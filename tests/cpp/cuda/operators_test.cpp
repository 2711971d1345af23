// These tests compare swap, compare and addcdiv with the CPU path, bit for bit.

#include <cmath>
#include <deque>

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;

void check_swap(DType dtype, const Layout& in, Layout out = {}) {
  SCOPED_TRACE(describe(dtype, in));
  out.shape = in.shape;
  std::swap(out.shape.back(), out.shape[out.shape.size() - 2]);
  Twin x(dtype, in);
  Twin y(dtype, out);
  swap_last2_axes(x.cpu(), y.cpu());
  swap_last2_axes(x.gpu(), y.gpu(), device_context());
  EXPECT_TRUE(y.agrees());
}

constexpr std::array kOneOfEachWidth{uint8, float16, float32, complex64, complex128};

TEST(Swap, LargeMatrices) {
  for (const DType dtype : kOneOfEachWidth) {
    check_swap(dtype, {{144, 136}});
    check_swap(dtype, {{2, 131, 67}});
    check_swap(dtype, {{72, 80}, {}, size_of(dtype)});
    check_swap(dtype, {{2, 24, 40}, {4096, -64, 1}}, {{}, {-2048, 32, 1}});
  }
}

TEST(Swap, NarrowAndSmallMatrices) {
  for (const DType dtype : kOneOfEachWidth) {
    for (const std::int64_t length : {6000, 1501}) {
      check_swap(dtype, {{length, 3}});
      check_swap(dtype, {{3, length}});
    }
    check_swap(dtype, {{2, 592, 31}});
    check_swap(dtype, {{2, 16, 1040}, {20000, 1056, 1}});
    check_swap(dtype, {{70, 16, 16}});
    check_swap(dtype, {{1200, 3, 5}});
    check_swap(dtype, {{2, 301, 2, 7}, {5000, 14, 7, 1}});
  }
}

TEST(Swap, OtherLayouts) {
  for (const DType dtype : kOneOfEachWidth) {
    check_swap(dtype, {{1, 1}});
    check_swap(dtype, {{3, 0, 2}});
    check_swap(dtype, {{1, 2048}});
    check_swap(dtype, {{48, 33}, {1, 64}});
    check_swap(dtype, {{500, 3}, {4, 1}});
    check_swap(dtype, {{40, 50}, {}, 1});
    check_swap(dtype, {{40, 50}}, {{}, {}, 2});
    check_swap(dtype, {{3, 20, 30}, {0, 70, -2}}, {{}, {2000, 2, 64}});
    check_swap(dtype, {{2, 2, 2, 2, 2, 2, 2, 2, 2, 2}, {1, 2, 4, 8, 16, 32, 64, 128, 256, 512}});
  }
}

TEST(Swap, RandomShapes) {
  for (int round = 0; round < 40; ++round) {
    const auto length = [] {
      return static_cast<std::int64_t>(1 + random_bits() % 12) << random_bits() % 5;
    };
    check_swap(kOneOfEachWidth[round % 5], {{1 + round % 3, length(), length()}});
  }
}

void check_compare(DType dtype, const Layout& left, const Layout& right,
                   std::initializer_list<CompareOp> ops, const Layout& out = {}) {
  SCOPED_TRACE(describe(dtype, left) + " with " + describe(dtype, right));
  Twin lhs(dtype, left);
  Twin rhs(dtype, right);
  make_ties(lhs, dtype);
  make_ties(rhs, dtype);
  const auto check = [&](const auto& on_cpu, const auto& on_gpu, CompareOp op, MaskMode mode) {
    const Tensor model = compare(lhs.cpu(), on_cpu, op, mode);
    Twin mask(model.dtype(), {model.shape(), out.strides, out.offset});
    compare(lhs.cpu(), on_cpu, op, mode, mask.cpu());
    compare(lhs.gpu(), on_gpu, op, mode, mask.gpu(), device_context());
    EXPECT_TRUE(mask.agrees()) << "op " << int(op) << ", mode " << int(mode);
  };
  for (const CompareOp op : ops) {
    for (const MaskMode mode : {MaskMode::boolean, MaskMode::bit}) {
      check(rhs.cpu(), rhs.gpu(), op, mode);
      const Scalar scalar = std::array{0.0, -1.0, 0.1, 1.0, double{NAN}}[random_bits() % 5];
      check(scalar, scalar, op, mode);
    }
  }
}

TEST(Compare, EveryDtypeAndOp) {
  using enum CompareOp;
  for (int dtype = 0; dtype <= static_cast<int>(float64); ++dtype) {
    check_compare(static_cast<DType>(dtype), {{8301}}, {{8301}}, {eq, ne, lt, gt, le, ge});
  }
}

TEST(Compare, Layouts) {
  const auto ops = {CompareOp::ne, CompareOp::gt};
  for (const DType dtype : {int8, float16, float32, int64}) {
    check_compare(dtype, {{2, 8192}}, {{2, 8192}}, ops);
    check_compare(dtype, {{8400}}, {{8400}}, ops, {{}, {}, 4});
    check_compare(dtype, {{8400}}, {{8400}, {}, size_of(dtype)}, ops);
    check_compare(dtype, {{37, 21}}, {{37, 21}, {}, 1}, ops);
    check_compare(dtype, {{37, 48}}, {{48}}, ops);
    check_compare(dtype, {{5, 1, 19}, {-40, 0, 2}}, {{7, 1}}, ops);
    check_compare(dtype, {{30, 20}, {1, 30}}, {{30, 20}}, ops, {{}, {-50, 2}});
    check_compare(dtype, {{9, 1}}, {{1}}, ops);
    check_compare(dtype, {{4, 0}}, {{1}}, ops);
  }
}

void check_addcdiv(DType dtype, const std::vector<Layout>& layouts, bool in_place) {
  SCOPED_TRACE(describe(dtype, layouts[0]));
  for (const Rounding rounding : {Rounding::once, Rounding::stepwise}) {
    std::array<std::deque<Twin>, 4> twins;
    std::array<std::vector<TensorView>, 4> cpu;
    std::array<std::vector<TensorView>, 4> gpu;
    for (std::size_t list = 0; list < 4; ++list) {
      for (const Layout& layout : layouts) {
        Twin& twin = twins[list].emplace_back(dtype, list == 3 ? Layout{layout.shape} : layout);
        // Elements of similar magnitude expose the rounding, and random bits give the special
        // values.
        twin.edit([&](std::byte* element) {
          std::byte& top = element[size_of(dtype) - 1];
          if (random_bits() % 4 != 0) top = (top & std::byte{0x80}) | std::byte{0x3F};
        });
        cpu[list].push_back(twin.cpu());
        gpu[list].push_back(twin.gpu());
      }
    }
    const std::size_t out = in_place ? 0 : 3;
    foreach_addcdiv(cpu[0], cpu[1], cpu[2], -0.37, rounding, cpu[out]);
    foreach_addcdiv(gpu[0], gpu[1], gpu[2], -0.37, rounding, gpu[out], device_context());
    for (const Twin& twin : twins[out]) EXPECT_TRUE(twin.agrees(true));
  }
}

TEST(Addcdiv, Layouts) {
  for (const DType dtype : {float16, bfloat16, float32, float64}) {
    const std::vector<Layout> layouts{{{9001}},
                                      {{0, 3}},
                                      {{}},
                                      {{4096}},
                                      {{5000}, {}, size_of(dtype)},
                                      {{300}, {}, 1},
                                      {{50, 60}, {1, 50}},
                                      {{7, 9}, {-30, 2}}};
    check_addcdiv(dtype, layouts, false);
    check_addcdiv(dtype, layouts, true);
  }
}

TEST(Addcdiv, MoreTensorsThanOneLaunchTakes) {
  std::vector<Layout> layouts(170);
  for (std::int64_t i = 0; i < std::ssize(layouts); ++i) layouts[i] = {{i % 20 == 0 ? 2500 : i}};
  check_addcdiv(float32, layouts, true);
}

TEST(Results, AreOnTheDevice) {
  Twin x(uint16, {{20, 30}});
  const Context context = device_context();
  EXPECT_TRUE(same(swap_last2_axes(x.gpu(), context), swap_last2_axes(x.cpu())));
  EXPECT_TRUE(same(compare(x.gpu(), 30000, CompareOp::lt, MaskMode::bit, context),
                   compare(x.cpu(), 30000, CompareOp::lt, MaskMode::bit)));
  Twin empty(float32, {{0, 2}});
  const std::array list{empty.gpu()};
  EXPECT_TRUE(same(foreach_addcdiv(list, list, list, 1, Rounding::once, context)[0], empty.cpu()));
}

TEST(Results, ComeFromTheCallersAllocator) {
  static void* given = nullptr;
  Twin x(float32, {{20, 30}});
  Context context = device_context();
  context.allocate = [](DType dtype, const Dims& shape, Device device, void*) {
    const auto memory = device_memory(detail::checked_bytes("test", dtype, shape), true);
    given = memory.get();
    return Tensor(TensorView(given, dtype, shape, {}, device), memory);
  };
  const Tensor result = swap_last2_axes(x.gpu(), context);
  EXPECT_EQ(result.data(), given);
  EXPECT_TRUE(same(result, swap_last2_axes(x.cpu())));

  context.allocate = [](DType dtype, const Dims& shape, Device, void*) {
    return Tensor(dtype, shape);
  };
  EXPECT_TRUE(refuses("context.allocate must return", [&] { swap_last2_axes(x.gpu(), context); }));
}

TEST(Devices, CannotBeMixed) {
  Twin x(float32, {{4, 4}});
  const std::array cpu{x.cpu()};
  const std::array gpu{x.gpu()};
  const std::string words = "all tensors must be on one device";
  EXPECT_TRUE(refuses(words, [&] { swap_last2_axes(x.gpu(), x.cpu()); }));
  EXPECT_TRUE(refuses(words, [&] { compare(x.cpu(), x.gpu()); }));
  EXPECT_TRUE(refuses(words, [&] { foreach_addcdiv(gpu, gpu, cpu, 1); }));
}

}  // namespace
}  // namespace lanewise::test

// These tests compare bev_canvas, its gradient and gather_to_points with the CPU path, bit for bit.

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;

// Returns rows of b, z, y, x on a canvas of this shape. Many share a cell, and some are unused.
Twin make_coors(DType dtype, std::int64_t rows, std::int64_t columns, const Dims& canvas) {
  Twin coors(dtype, {{rows, columns}});
  std::int64_t index = 0;
  assign(coors, [&] {
    const std::int64_t row = index / columns;
    const std::int64_t axis = index++ % columns + 4 - columns;
    return row % 11 == 5 ? -1 : random_between(0, axis == 1 ? 9 : canvas[axis]);
  });
  return coors;
}

void check_canvas(DType dtype, const Layout& rows, const Layout& out, DType index = int32) {
  SCOPED_TRACE(describe(dtype, rows) + " to " + describe(dtype, out));
  const Dims& shape = out.shape;
  const std::array grid{shape[3], shape[2]};
  constexpr UnusedRows kSkip = UnusedRows::skip;
  Twin features(dtype, rows);
  Twin coors = make_coors(index, rows.shape[0], shape[0] == 1 ? 3 : 4, shape);
  Twin canvas(dtype, out);
  bev_canvas(features.cpu(), coors.cpu(), shape[0], grid, kSkip, canvas.cpu());
  bev_canvas(features.gpu(), coors.gpu(), shape[0], grid, kSkip, canvas.gpu(), device_context());
  EXPECT_TRUE(canvas.agrees());
  EXPECT_TRUE(same(bev_canvas(features.gpu(), coors.gpu(), shape[0], grid, kSkip, device_context()),
                   canvas.cpu()));

  const std::int64_t channels = shape[1];
  const Dims channels_last{shape[2] * shape[3] * channels, 1, -shape[3] * channels, channels};
  for (const Dims& strides : {Dims{}, channels_last}) {
    Twin grad(dtype, {shape, strides, out.offset});
    EXPECT_TRUE(same(bev_canvas_backward(grad.gpu(), coors.gpu(), kSkip, device_context()),
                     bev_canvas_backward(grad.cpu(), coors.cpu(), kSkip)));
  }
}

TEST(Canvas, WidthsAndLayouts) {
  for (const DType dtype : {uint8, float16, float32, float64, complex128}) {
    check_canvas(dtype, {{300, 19}}, {{2, 19, 12, 10}});
    check_canvas(dtype, {{100, 3}, {1, 100}}, {{1, 3, 7, 9}}, int64);
    check_canvas(dtype, {{100, 32}, {-40, 1}, 1}, {{3, 32, 4, 8}, {}, 1});
    check_canvas(dtype, {{0, 2}}, {{2, 2, 4, 4}});
    check_canvas(dtype, {{5, 0}}, {{2, 0, 4, 4}});
  }
  check_canvas(float32, {{2000, 2}}, {{1, 2, 1, 1}});  // Every row claims one cell.
}

TEST(Canvas, ChecksFloatCoordinatesAsTheCpuDoes) {
  Twin features(float32, {{40, 2}});
  for (const DType dtype : {float32, float64}) {
    check_canvas(float32, {{300, 5}}, {{2, 5, 12, 10}}, dtype);
    for (const auto& [bad, words] : {std::pair(2.5, "coors[7] holds 2.5, expected a whole number"),
                                     {NAN, "coors[7] holds nan"},
                                     {1e30, "expected a whole number"},
                                     {4, "coors[7] has b = 0, y = 4, x = 1, outside"}}) {
      Twin coors(dtype, {{40, 3}, {1, 40}});
      std::int64_t index = -1;
      assign(coors, [&, bad = bad] { return ++index == 47 || index == 70 ? bad : 1; });
      Twin canvas(float32, {{1, 2, 4, 4}});
      const auto paint = [&] {
        bev_canvas(features.gpu(), coors.gpu(), 1, {4, 4}, UnusedRows::skip, canvas.gpu(),
                   device_context());
      };
      EXPECT_TRUE(refuses(words, paint));
      EXPECT_TRUE(canvas.agrees()) << "the canvas was written";
      EXPECT_TRUE(refuses(
          words, [&] { bev_canvas_backward(canvas.gpu(), coors.gpu(), device_context()); }));

      const Graph graph = capture(paint);  // It cannot wait for the check.
      EXPECT_TRUE(asserts("no cell of the canvas", graph.replay));
      assign(coors, [] { return 1; });
      graph.replay();
      bev_canvas(features.cpu(), coors.cpu(), 1, {4, 4}, UnusedRows::skip, canvas.cpu());
      EXPECT_TRUE(canvas.agrees());
    }
  }
}

TEST(Canvas, AnIntegerRowOutsideItFailsAnAssertion) {
  const Context context = device_context();
  const auto check = [&](const Twin& coors, UnusedRows unused) {
    for (const std::int64_t channels : {0, 3}) {
      const Twin features(float16, {{20, channels}});
      const Twin grad(float16, {{4, channels, 4, 4}});
      EXPECT_TRUE(asserts("no cell of the canvas", [&] {
        bev_canvas(features.gpu(), coors.gpu(), 4, {4, 4}, unused, context);
      }));
      EXPECT_TRUE(asserts("no cell of the canvas",
                          [&] { bev_canvas_backward(grad.gpu(), coors.gpu(), unused, context); }));
    }
  };
  for (const std::int64_t column : {0, 2, 3}) {
    for (const std::int64_t bad : {-1LL, 4LL, 1LL << 32}) {
      check(zeros_but_one({{20, 4}}, 40 + column, bad), UnusedRows::skip);
    }
  }
  check(make_numbers(int32, {{20, 4}}, -1, 0), UnusedRows::refuse);
}

TEST(Gather, WidthsAndLayouts) {
  for (const DType dtype : {uint8, float16, float32, int64}) {
    for (const Layout& layout : std::vector<Layout>{{{50}},
                                                    {{50}, {-3}},
                                                    {{50, 16}},
                                                    {{50, 6}},
                                                    {{50, 16}, {18, 1}},
                                                    {{50, 16}, {}, 1},
                                                    {{50, 4}, {1, 50}},
                                                    {{50, 0}},
                                                    {{0, 4}}}) {
      SCOPED_TRACE(describe(dtype, layout));
      Twin features(dtype, layout);
      Twin ids = make_numbers(dtype == uint8 ? int32 : int64, {{300}, {2}}, -1, layout.shape[0]);
      EXPECT_TRUE(same(gather_to_points(features.gpu(), ids.gpu(), 7, device_context()),
                       gather_to_points(features.cpu(), ids.cpu(), 7)));
    }
  }
}

TEST(Gather, AnIdOutOfRangeFailsAnAssertion) {
  for (const std::int64_t columns : {0, 4}) {
    const Twin features(float32, {{30, columns}});
    for (const std::int64_t bad : {-2LL, 30LL, 1LL << 32}) {
      const Twin ids = zeros_but_one({{50}}, 7, bad);
      EXPECT_TRUE(asserts("neither -1 nor the row of a voxel", [&] {
        gather_to_points(features.gpu(), ids.gpu(), 7, device_context());
      }));
    }
  }
}

TEST(Canvas, AndGatherNeverWaitForIntegerIndices) {
  Twin features(float32, {{30, 4}});
  Twin coors = make_numbers(int32, {{30, 3}}, 0, 4);
  Twin ids = make_numbers(int32, {{50}}, -1, 30);
  const Context context = device_context();
  EXPECT_NO_THROW(capture([&] {
    const Tensor canvas = bev_canvas(features.gpu(), coors.gpu(), 1, {4, 4}, context);
    gather_to_points(bev_canvas_backward(canvas, coors.gpu(), context), ids.gpu(), 0, context);
  }));
  const std::string words = "all tensors must be on one device";
  EXPECT_TRUE(refuses(words, [&] { bev_canvas(features.gpu(), coors.cpu(), 1, {4, 4}); }));
  EXPECT_TRUE(refuses(words, [&] { gather_to_points(features.cpu(), ids.gpu()); }));
}

}  // namespace
}  // namespace lanewise::test

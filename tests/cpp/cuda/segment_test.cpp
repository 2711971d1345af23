// These tests compare segment_reduce, scatter_reduce and their gradients with the CPU path, bit for
// bit.

#include "inputs.h"
#include "lanewise/lanewise.h"
#include "point_ops/segment/internal.h"
#include "support.h"

namespace lanewise::test {
namespace {

using enum DType;
using enum Reduce;

// Makes any integers, or floats of similar magnitude, whose sums show the order of the additions.
Twin make_values(DType dtype, const Layout& layout) {
  return detail::is_float(dtype) ? make_cloud(dtype, layout, false) : Twin(dtype, layout);
}

void check_segments(Twin& values, Twin& ids, std::int64_t count,
                    std::initializer_list<Reduce> reductions = {sum, mean, max, min, mode}) {
  const Context context = device_context();
  const DType dtype = values.cpu().dtype();
  const bool floats = detail::is_float(dtype);
  for (const Reduce reduce : reductions) {
    SCOPED_TRACE(std::string(name_of(dtype)) + ", reduction " + std::to_string(int(reduce)));
    const Tensor wanted = segment_reduce(values.cpu(), ids.cpu(), count, reduce);
    EXPECT_TRUE(
        same(segment_reduce(values.gpu(), ids.gpu(), count, reduce, context), wanted, floats));
    if (reduce != sum && reduce != mean) {
      EXPECT_TRUE(
          same(detail::segment_extremes(values.gpu(), ids.gpu(), count, reduce, context).second,
               detail::segment_extremes(values.cpu(), ids.cpu(), count, reduce, {}).second));
    }
    if (!floats) continue;
    Twin grad(dtype, {wanted.shape()});
    EXPECT_TRUE(same(segment_reduce_backward(grad.gpu(), values.gpu(), ids.gpu(), reduce, context),
                     segment_reduce_backward(grad.cpu(), values.cpu(), ids.cpu(), reduce), true));
  }
}

TEST(Segments, EveryDtype) {
  Twin ids = make_numbers(int32, {{400}}, -2, 60);
  for (int code = static_cast<int>(int8); code <= static_cast<int>(float64); ++code) {
    const auto dtype = static_cast<DType>(code);
    Twin values = make_values(dtype, {{400, 2}});
    check_segments(values, ids, 64, {mean, max});
    make_ties(values, dtype);
    check_segments(values, ids, 64, {mean, max, min, mode});
    if (detail::is_float(dtype)) check_segments(values, ids, 64, {sum});
    values = detail::is_float(dtype) ? make_values(dtype, {{400, 2}})
                                     : make_numbers(dtype, {{400, 2}}, dtype <= int64 ? -6 : 0, 7);
    check_segments(values, ids, 64, {sum});
  }
}

TEST(Segments, Layouts) {
  for (const Layout& layout :
       std::vector<Layout>{{{200}}, {{200}, {-2}}, {{200, 3}, {1, 200}, 1}, {{200, 0}}, {{0, 2}}}) {
    SCOPED_TRACE(describe(float32, layout));
    Twin values = make_values(float32, layout);
    for (const std::int64_t count : {0, 1, 300}) {
      Twin ids = make_numbers(int64, {{layout.shape[0]}, {3}}, -1, count);
      check_segments(values, ids, count);
    }
  }
}

TEST(Segments, CrowdedOnesOfManyLengths) {
  // The lengths lie around one block and around the 8 and 64 blocks that the launches join. Their
  // order puts crowded segments next to each other at many offsets within a block.
  std::vector<std::int64_t> all;
  std::int64_t count = 0;
  for (const int length : {64, 65, 3, 127, 128, 129, 66, 512, 513, 1, 577, 4096, 4097, 65, 4700}) {
    all.insert(all.end(), length, count++);
  }
  std::shuffle(all.begin(), all.end(), std::mt19937(19));
  Twin ids(int32, {{std::ssize(all)}});
  auto next = all.begin();
  assign(ids, [&] { return *next++; });
  for (const DType dtype : {float32, float64, int64, uint64}) {
    Twin values = make_values(dtype, {{std::ssize(all), dtype == float32 ? 2 : 1}});
    check_segments(values, ids, count, {mean});
  }
  Twin ties = make_numbers(float16, {{std::ssize(all)}}, -300, 300);
  check_segments(ties, ids, count, {min, mode});
}

template <class T>
void check_limits_of_sums() {
  constexpr T kMost = std::numeric_limits<T>::max();
  constexpr T kLeast = std::numeric_limits<T>::min();
  const auto check = [](const std::vector<T>& column, bool fits) {
    // The values are the second column of segment 2, and zeros make that one crowded.
    Twin values(TensorView(column.data(), {1}).dtype(), {{200, 2}});
    std::size_t place = 0;
    assign(values, [&] {
      const std::size_t i = place++;
      return i % 100 == 1 && i / 100 < column.size() ? column[i / 100] : T{0};
    });
    Twin ids = make_numbers(int32, {{200}}, 2, 3);
    const auto add = [&] {
      return segment_reduce(values.gpu(), ids.gpu(), 4, sum, device_context());
    };
    if (fits) {
      check_segments(values, ids, 4, {sum});
      std::optional<Tensor> out;
      const Graph graph = capture([&] { out = add(); });
      graph.replay();
      EXPECT_TRUE(same(*out, segment_reduce(values.cpu(), ids.cpu(), 4)));
    } else {
      const std::string words = "the sum of segment 2 is outside of " + std::to_string(kLeast) +
                                " to " + std::to_string(kMost);
      EXPECT_TRUE(refuses(words, add));
      EXPECT_TRUE(refuses(words, [&] { segment_reduce(values.cpu(), ids.cpu(), 4); }));
      EXPECT_TRUE(asserts("does not fit", [&] { capture(add).replay(); }));
    }
  };
  check({kMost - 1, 1}, true);
  check({kMost, 1}, false);
  check({kMost, kMost, kMost, kMost}, false);
  if constexpr (std::is_signed_v<T>) {
    check({kLeast + 1, -1}, true);
    check({kMost, kMost, kLeast, kLeast}, true);
    check({kLeast, -1}, false);
    check({kLeast, kLeast}, false);  // The low bits of this sum are all 0.
  }
}

TEST(Segments, IntegerSumsAreExactOrRefused) {
  check_limits_of_sums<std::int8_t>();
  check_limits_of_sums<std::uint16_t>();
  check_limits_of_sums<std::int32_t>();
  check_limits_of_sums<std::uint32_t>();
  check_limits_of_sums<std::int64_t>();
  check_limits_of_sums<std::uint64_t>();
}

TEST(Segments, AnIdOutOfRangeFailsAnAssertion) {
  const Context context = device_context();
  for (const auto& [columns, count, id] : std::vector<std::array<std::int64_t, 3>>{
           {2, 20, 20}, {2, 20, 1LL << 32}, {0, 20, INT64_MAX}, {2, 0, 0}}) {
    const Twin ids = zeros_but_one({{30}}, 7, id);
    const Twin values(float32, {{30, columns}});
    const Twin grad(float32, {{count, columns}});
    for (const Reduce reduce : {sum, mean, max, mode}) {
      EXPECT_TRUE(asserts("an id is not less", [&, count = count] {
        segment_reduce(values.gpu(), ids.gpu(), count, reduce, context);
      }));
      EXPECT_TRUE(asserts("an id is not less", [&] {
        segment_reduce_backward(grad.gpu(), values.gpu(), ids.gpu(), reduce, context);
      }));
    }
  }
}

TEST(Graphs, ReplaySegmentsAndTheirGradient) {
  Twin values(float32, {{300, 2}});
  Twin ids(int64, {{300}});
  for (const Reduce reduce : {mean, max, mode}) {
    std::optional<Tensor> out;
    const Graph graph = capture([&] {
      const Tensor reduced = segment_reduce(values.gpu(), ids.gpu(), 9, reduce, device_context());
      out = segment_reduce_backward(reduced, values.gpu(), ids.gpu(), reduce, device_context());
    });
    for (const std::int64_t end : {9, 2}) {
      assign(values, [] { return random_between(0, 20); });
      assign(ids, [=] { return random_between(-1, end); });
      graph.replay();
      EXPECT_TRUE(
          same(*out, segment_reduce_backward(segment_reduce(values.cpu(), ids.cpu(), 9, reduce),
                                             values.cpu(), ids.cpu(), reduce)));
    }
  }
}

void check_scatter(Twin& features, Twin& coors) {
  const Context context = device_context();
  for (const Reduce reduce : {sum, mean, max}) {
    const Scattered seen = scatter_reduce(features.gpu(), coors.gpu(), reduce, context);
    const Scattered wanted = scatter_reduce(features.cpu(), coors.cpu(), reduce);
    EXPECT_TRUE(same(seen.features, wanted.features, true));
    EXPECT_TRUE(same(seen.coors, wanted.coors));
    EXPECT_TRUE(same(seen.num_points, wanted.num_points));
    EXPECT_TRUE(same(seen.voxel_ids, wanted.voxel_ids));
    Twin grad(wanted.features.dtype(), {wanted.features.shape()});
    EXPECT_TRUE(
        same(scatter_reduce_backward(grad.gpu(), features.gpu(), seen.voxel_ids, reduce, context),
             scatter_reduce_backward(grad.cpu(), features.cpu(), wanted.voxel_ids, reduce), true));
  }
}

TEST(Scatter, DtypesAndCoordinates) {
  for (const DType dtype : kFloats) {
    Twin features = make_cloud(dtype, {{600, 3}}, true);
    Twin coors = dtype == float32 ? make_numbers(int64, {{600, 4}, {1, 600}}, -1, 4)
                                  : make_numbers(int32, {{600, 3}}, 1000, 1005);
    check_scatter(features, coors);
  }
}

TEST(Scatter, ExtremeCoordinates) {
  Twin features = make_cloud(float32, {{700, 2}}, false);
  for (const std::int64_t only : {-1, 0}) {  // One case has no voxel, and one has a crowded voxel.
    Twin coors = make_numbers(int32, {{700, 3}}, only, only + 1);
    check_scatter(features, coors);
  }
  Twin coors(int64, {{700, 4}});  // These keys have 124 bits.
  assign(coors, [] { return std::array{0, 1 << 20, INT32_MAX}[random_bits() % 3]; });
  check_scatter(features, coors);
  Twin no_features(float32, {{0, 2}});
  Twin no_coors(int32, {{0, 3}});
  check_scatter(no_features, no_coors);

  std::int64_t index = -1;
  assign(coors, [&] { return ++index % 1000 == 21 ? 1LL << 31 : 0; });
  EXPECT_TRUE(refuses("coors[5] holds 2147483648, which does not fit int32",
                      [&] { scatter_reduce(features.gpu(), coors.gpu(), sum, device_context()); }));
  EXPECT_TRUE(refuses("one device", [&] { scatter_reduce(features.gpu(), coors.cpu()); }));
}

}  // namespace
}  // namespace lanewise::test

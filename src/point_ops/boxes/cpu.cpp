// The CPU back end makes one pass over the points for each set of boxes, in the order of the boxes.

#include <cstring>

#include "core/float_environment.h"
#include "core/isa.h"
#include "core/ranges.h"
#include "point_ops/boxes/backend.h"
#include "point_ops/boxes/kernels.h"

namespace lanewise::detail {
namespace {

// Copies a tile's results to `out`. With `only_misses`, a point keeps the box that it already has.
void write_tile(const std::int32_t* found, std::int64_t first, std::int64_t count, bool only_misses,
                const TensorView& out) {
  const std::int64_t stride = out.byte_strides()[0];
  std::byte* to = static_cast<std::byte*>(out.data()) + first * stride;
  if (!only_misses && out.contiguous()) {
    std::memcpy(to, found, count * sizeof *found);
    return;
  }
  for (std::int64_t i = 0; i < count; ++i) {
    const std::int32_t before = only_misses ? load_unaligned<std::int32_t>(to + i * stride) : -1;
    const std::int32_t index = before < 0 ? found[i] : before;
    std::memcpy(to + i * stride, &index, sizeof index);
  }
}

}  // namespace

void cpu::points_in_boxes(const char* op, const TensorView& points, const TensorView& boxes,
                          double margin, const TensorView& out, const Context& context) {
  const Isa isa = resolve_isa(op, context);
  // A point takes about as long as moving this many bytes.
  constexpr std::int64_t kBytesPerPoint = 32;
  const int threads =
      plan_threads(op, context, std::min(out.size(), kMaxBytes / kBytesPerPoint) * kBytesPerPoint);
  const std::int64_t range = round_up(ceil_div(bytes_per_thread(), kBytesPerPoint), kBoxTile);
  const DefaultFloatEnvironment environment;
  const Rows point_rows(points, points.dtype(), isa, threads);
  const Rows box_rows(boxes, wide_dtype(boxes.dtype()), isa, 1);
  with_wide_type(points.dtype(), [&]<class Real>(Real) {
    const BoxKernel<Real> kernel = box_kernel<Real>(isa, points.dtype());
    // The first pass also runs without boxes, and then writes -1 for every point.
    for (std::int64_t box = 0; box == 0 || box < box_rows.count; box += kBoxesPerSet) {
      const BoxSet<Real> set(box_rows, box, margin);
      for_each_range(threads, point_rows.count, range, [&](std::int64_t begin, std::int64_t end) {
        alignas(kCacheLine) std::array<std::int32_t, kBoxTile> found;
        for (std::int64_t first = begin; first < end; first += kBoxTile) {
          const std::int64_t count = std::min(kBoxTile, end - first);
          kernel(set, point_rows, first, count, found.data());
          write_tile(found.data(), first, count, box > 0, out);
        }
      });
    }
  });
}

}  // namespace lanewise::detail

#include <algorithm>
#include <array>
#include <vector>

#include "core/parallel.h"
#include "grouping/sort.h"
#include "lanewise/scatter.h"
#include "ops/scatter/checks.h"

namespace lanewise {
namespace {

using namespace detail;

// `key` is (b * ny + y) * nx + x, and `index` is the pillar's row.
using Placement = SortEntry<std::uint64_t>;

// A task takes this many cells through all channels. One channel's share stays in L1 between being
// cleared and being written, and the task's pillars stay in L2.
std::int64_t cells_per_task(DType dtype) { return cache_sizes().l1 / 2 / size_of(dtype); }

// The pillars that show on a canvas of this shape, by cell.
std::vector<Placement> place(const char* op, const TensorView& coors, const Dims& shape) {
  const Rows rows = rows_of(coors);
  std::vector<std::uint64_t> cells(rows.count);
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::int64_t b = rows.columns == 4 ? load_index(rows[row], rows.dtype) : 0;
    const std::int64_t y = load_index(rows[row], rows.dtype, rows.columns - 2);
    const std::int64_t x = load_index(rows[row], rows.dtype, rows.columns - 1);
    if (b < 0 || b >= shape[0] || y < 0 || y >= shape[2] || x < 0 || x >= shape[3]) {
      fail_value(op, Name("coors", row), " has b = ", b, ", y = ", y, ", x = ", x,
                 ", outside a canvas with batch size ", shape[0], ", ny = ", shape[2],
                 ", nx = ", shape[3]);
    }
    cells[row] = (b * shape[2] + y) * shape[3] + x;
  }
  std::vector<Placement> work(2 * cells.size());
  const auto bits = std::bit_width(static_cast<std::uint64_t>(shape[0] * shape[2] * shape[3]));
  std::vector<Placement> shown;
  shown.reserve(cells.size());
  for (const Placement placement :
       radix_sort<std::uint64_t>(cells, static_cast<int>(bits), work.data())) {
    if (!shown.empty() && shown.back().key == placement.key) shown.pop_back();
    shown.push_back(placement);
  }
  return shown;
}

std::span<const Placement> between(std::span<const Placement> placements, std::uint64_t begin,
                                   std::uint64_t end) {
  const auto before = [](Placement placement, std::uint64_t cell) { return placement.key < cell; };
  return {std::lower_bound(placements.begin(), placements.end(), begin, before),
          std::lower_bound(placements.begin(), placements.end(), end, before)};
}

// Writes `cells` cells from `first_cell` on, in every channel. `out` is the first of them.
template <int kWidth>
void paint(RowView features, std::span<const Placement> placements, std::int64_t first_cell,
           std::int64_t cells, std::int64_t plane, std::byte* out) {
  for (std::int64_t c = 0; c < features.columns; ++c) {
    std::byte* const channel = out + c * plane * kWidth;
    std::memset(channel, 0, cells * kWidth);
    for (const Placement placement : placements) {
      std::memcpy(channel + (placement.key - first_cell) * kWidth,
                  features[placement.index] + c * kWidth, kWidth);
    }
  }
}

template <int kWidth>
void pick(const TensorView& canvas, std::span<const Placement> placements, std::byte* out) {
  const Dims& shape = canvas.shape();
  const Dims& strides = canvas.byte_strides();
  const std::int64_t channels = shape[1];
  const std::int64_t channel_stride = strides[1];
  for (const Placement placement : placements) {
    const auto key = static_cast<std::int64_t>(placement.key);
    const std::int64_t b = key / shape[3] / shape[2];
    const std::int64_t y = key / shape[3] % shape[2];
    const std::int64_t x = key % shape[3];
    const std::byte* const cell =
        static_cast<std::byte*>(canvas.data()) + (b * strides[0] + y * strides[2] + x * strides[3]);
    std::byte* const row = out + placement.index * channels * kWidth;
    for (std::int64_t c = 0; c < channels; ++c) {
      std::memcpy(row + c * kWidth, cell + c * channel_stride, kWidth);
    }
  }
}

}  // namespace

Tensor bev_canvas(const TensorView& features, const TensorView& coors, std::int64_t batch_size,
                  std::array<std::int64_t, 2> grid_size, const Context& context) {
  constexpr const char* kOp = "bev_canvas";
  check_matrix(kOp, "features", features);
  check_coors(kOp, coors);
  check_same_rows(kOp, "coors", coors, features);
  const auto [nx, ny] = grid_size;
  if (batch_size < 0) fail_value(kOp, "batch_size is ", batch_size, ", expected 0 or more");
  if (nx < 1 || ny < 1) {
    fail_value(kOp, "grid_size is (", nx, ", ", ny, "), expected at least one cell along x and y");
  }
  const DType dtype = features.dtype();
  const Dims shape{batch_size, features.shape()[1], ny, nx};
  const std::int64_t bytes = checked_bytes(kOp, dtype, shape);
  const std::vector<Placement> placements = place(kOp, coors, shape);
  Tensor canvas(dtype, shape);
  if (bytes == 0) return canvas;

  const Rows rows = rows_of(features);
  constexpr std::array kByWidth{paint<1>, paint<2>, paint<4>, paint<8>, paint<16>};
  const std::int64_t plane = ny * nx;
  const std::int64_t step = cells_per_task(dtype);
  const std::int64_t tasks = ceil_div(plane, step);
  parallel_for(plan_threads(kOp, context, bytes), batch_size * tasks, [&](std::int64_t task, int) {
    const std::int64_t b = task / tasks;
    const std::int64_t start = task % tasks * step;
    const std::int64_t cells = std::min(step, plane - start);
    const std::int64_t first = b * plane + start;
    kByWidth[__builtin_ctz(size_of(dtype))](
        rows, between(placements, first, first + cells), first, cells, plane,
        static_cast<std::byte*>(canvas.data()) +
            (b * rows.columns * plane + start) * size_of(dtype));
  });
  return canvas;
}

Tensor bev_canvas_backward(const TensorView& grad, const TensorView& coors,
                           const Context& context) {
  constexpr const char* kOp = "bev_canvas_backward";
  require_cpu(kOp, "grad", grad);
  if (grad.rank() != 4)
    fail_value(kOp, "grad has shape ", grad.shape(), ", expected [B, C, ny, nx]");
  check_coors(kOp, coors);
  const std::vector<Placement> placements = place(kOp, coors, grad.shape());
  Tensor out(grad.dtype(), {coors.shape()[0], grad.shape()[1]});
  if (out.size() == 0) return out;
  const std::int64_t shown = std::ssize(placements);
  if (shown < out.shape()[0]) std::memset(out.data(), 0, out.size() * size_of(out.dtype()));

  constexpr std::array kByWidth{pick<1>, pick<2>, pick<4>, pick<8>, pick<16>};
  constexpr std::int64_t kStep = 256;
  const int threads = plan_threads(kOp, context, out.size() * kCacheLine);  // A line an element.
  parallel_for(threads, ceil_div(shown, kStep), [&](std::int64_t task, int /*worker*/) {
    const auto part =
        std::span(placements).subspan(task * kStep, std::min(kStep, shown - task * kStep));
    kByWidth[__builtin_ctz(size_of(out.dtype()))](grad, part, static_cast<std::byte*>(out.data()));
  });
  return out;
}

}  // namespace lanewise

// This file computes canvases [B, C, ...] of two or three spatial axes, and their gradients, on the
// CPU.

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

#include "core/ranges.h"
#include "grouping/sort.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/canvas_cell.h"

namespace lanewise::detail {
namespace {

struct Placement {
  std::uint64_t key;    // This counts the cells of all samples in row-major order.
  std::uint32_t index;  // This is the pillar's row.
};

// A task takes this many cells through all channels. One channel's share stays in L1 between being
// cleared and being written.
std::int64_t cells_per_task(DType dtype) { return cache_sizes().l1 / 2 / size_of(dtype); }

std::int64_t cells_in_sample(const Dims& shape) {
  return std::accumulate(shape.begin() + 2, shape.end(), std::int64_t{1}, std::multiplies());
}

// Returns the pillars that are visible on a canvas of this shape, sorted by cell.
// `cell_of(rows, row)` gives a row's key, or -1 to leave it out.
template <class CellOf>
std::vector<Placement> place(const TensorView& coors, const Dims& shape, const CellOf& cell_of) {
  const Rows rows(coors, coors.dtype(), Isa::portable, 1);
  const auto beyond = static_cast<std::uint64_t>(shape[0] * cells_in_sample(shape));
  const auto bits = static_cast<int>(std::bit_width(beyond));
  Keys cells;
  KeySort sort;
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    cells = Keys(layout, rows.count, bits > 32);
    sort = KeySort(layout, rows.count, bits);
  });
  for (std::int64_t row = 0; row < rows.count; ++row) {
    const std::int64_t cell = cell_of(rows, row);
    cells.set(row, cell >= 0 ? cell : beyond);
  }
  const KeySort::Result sorted = sort(cells, rows.count, 1);
  std::vector<Placement> shown;
  shown.reserve(rows.count);
  for (std::int64_t i = 0; i < rows.count && sorted.keys[i] != beyond; ++i) {
    if (!shown.empty() && shown.back().key == sorted.keys[i]) shown.pop_back();
    shown.push_back({sorted.keys[i], sorted.index[i]});
  }
  return shown;
}

std::vector<Placement> place_pillars(const char* op, const TensorView& coors, UnusedRows unused,
                                     const Dims& shape) {
  return place(coors, shape, [&](const RowView& rows, std::int64_t row) {
    return checked_cell(op, rows[row], rows.dtype, rows.columns, row, unused, shape);
  });
}

std::vector<Placement> place_cells(const char* op, const TensorView& coors, const Dims& shape) {
  Dims limits{shape[0]};
  for (std::size_t axis = 2; axis < shape.size(); ++axis) limits.push_back(shape[axis]);
  return place(coors, shape, [&](const RowView& rows, std::int64_t row) {
    std::int64_t key = 0;
    for (std::int64_t column = 0; const std::int64_t limit : limits) {
      const std::int64_t value = load_index(rows[row], rows.dtype, column);
      if (value < 0 || value >= limit) {
        fail_value(op, Name("coors", row), " has ", value, " in column ", column,
                   ", outside the batch_size and spatial_shape ", limits);
      }
      key = key * limit + value;
      ++column;
    }
    return key;
  });
}

std::span<const Placement> between(std::span<const Placement> placements, std::uint64_t begin,
                                   std::uint64_t end) {
  const auto before = [](Placement placement, std::uint64_t cell) { return placement.key < cell; };
  return {std::lower_bound(placements.begin(), placements.end(), begin, before),
          std::lower_bound(placements.begin(), placements.end(), end, before)};
}

// Returns the distance in bytes between channels in scratch memory, as an odd number of lines.
std::int64_t scratch_stride(std::int64_t pillars, std::int64_t width) {
  return (ceil_div(pillars * width, kCacheLine) | 1) * kCacheLine;
}

// Writes `cells` cells from `first_cell` on, in every channel. `out` is the first of them. One
// cache line of each pillar is first transposed into `scratch`, so that no line is fetched twice.
template <int kWidth>
void paint(RowView features, std::span<const Placement> placements, std::int64_t first_cell,
           std::int64_t cells, std::int64_t plane, std::byte* scratch, std::byte* out) {
  constexpr std::int64_t kChannels = kCacheLine / kWidth;
  const std::int64_t count = std::ssize(placements);
  const std::int64_t stride = scratch_stride(count, kWidth);
  auto* const offsets = reinterpret_cast<std::uint32_t*>(scratch + kChannels * stride);
  for (std::int64_t i = 0; i < count; ++i) offsets[i] = placements[i].key - first_cell;
  for (std::int64_t first = 0; first < features.columns; first += kChannels) {
    const std::int64_t channels = std::min(kChannels, features.columns - first);
    for (std::int64_t i = 0; i < count; ++i) {
      prefetch(features[placements[std::min(i + 16, count - 1)].index], first * kWidth);
      const std::byte* const from = features[placements[i].index] + first * kWidth;
#pragma GCC unroll 8
      for (std::int64_t c = 0; c < channels; ++c) {
        std::memcpy(scratch + c * stride + i * kWidth, from + c * kWidth, kWidth);
      }
    }
    for (std::int64_t c = 0; c < channels; ++c) {
      std::byte* const channel = out + (first + c) * plane * kWidth;
      std::memset(channel, 0, cells * kWidth);
      for_each_index(offsets, count, [=](std::int64_t i, std::int64_t cell) {
        std::memcpy(channel + cell * kWidth, scratch + c * stride + i * kWidth, kWidth);
      });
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
    auto key = static_cast<std::int64_t>(placement.key);
    std::int64_t offset = 0;
    for (std::size_t axis = shape.size() - 1; axis >= 2; key /= shape[axis--]) {
      offset += key % shape[axis] * strides[axis];
    }
    const std::byte* const cell =
        static_cast<std::byte*>(canvas.data()) + (key * strides[0] + offset);
    std::byte* const row = out + placement.index * channels * kWidth;
    for (std::int64_t c = 0; c < channels; ++c) {
      std::memcpy(row + c * kWidth, cell + c * channel_stride, kWidth);
    }
  }
}

void paint_all(const char* op, const TensorView& features, const std::vector<Placement>& placements,
               const TensorView& out, const Context& context) {
  if (out.size() == 0) return;
  const DType dtype = features.dtype();
  const Rows rows(features, dtype, Isa::portable, 1);
  constexpr std::array kByWidth{paint<1>, paint<2>, paint<4>, paint<8>, paint<16>};
  const std::int64_t plane = cells_in_sample(out.shape());
  const std::int64_t step = cells_per_task(dtype);
  const std::int64_t tasks = ceil_div(plane, step);
  const int threads = plan_threads(op, context, out.size() * size_of(dtype));
  const std::int64_t most = std::min(step, std::ssize(placements));
  const std::int64_t scratch_bytes =
      scratch_stride(most, size_of(dtype)) * (kCacheLine / size_of(dtype)) +
      scratch_stride(most, sizeof(std::uint32_t));
  const std::shared_ptr<void> scratch = allocate(threads * scratch_bytes);
  parallel_for(threads, out.shape()[0] * tasks, [&](std::int64_t task, int worker) {
    const std::int64_t b = task / tasks;
    const std::int64_t start = task % tasks * step;
    const std::int64_t cells = std::min(step, plane - start);
    const std::int64_t first = b * plane + start;
    kByWidth[__builtin_ctz(size_of(dtype))](
        rows, between(placements, first, first + cells), first, cells, plane,
        static_cast<std::byte*>(scratch.get()) + worker * scratch_bytes,
        static_cast<std::byte*>(out.data()) + (b * rows.columns * plane + start) * size_of(dtype));
  });
}

void pick_all(const char* op, const TensorView& grad, const std::vector<Placement>& placements,
              const TensorView& out, const Context& context) {
  if (out.size() == 0) return;
  const std::int64_t shown = std::ssize(placements);
  if (shown < out.shape()[0]) std::memset(out.data(), 0, out.size() * size_of(out.dtype()));

  constexpr std::array kByWidth{pick<1>, pick<2>, pick<4>, pick<8>, pick<16>};
  const int threads = plan_threads(op, context, out.size() * kCacheLine);  // Each is a cache miss.
  for_each_range(threads, shown, 256, [&](std::int64_t begin, std::int64_t end) {
    kByWidth[__builtin_ctz(size_of(out.dtype()))](grad,
                                                  std::span(placements).subspan(begin, end - begin),
                                                  static_cast<std::byte*>(out.data()));
  });
}

}  // namespace

void cpu::bev_canvas(const char* op, const TensorView& features, const TensorView& coors,
                     UnusedRows unused, const TensorView& out, const Context& context) {
  paint_all(op, features, place_pillars(op, coors, unused, out.shape()), out, context);
}

void cpu::bev_canvas_backward(const char* op, const TensorView& grad, const TensorView& coors,
                              UnusedRows unused, const TensorView& out, const Context& context) {
  pick_all(op, grad, place_pillars(op, coors, unused, grad.shape()), out, context);
}

void cpu::to_dense(const char* op, const TensorView& features, const TensorView& coors,
                   const TensorView& out, const Context& context) {
  paint_all(op, features, place_cells(op, coors, out.shape()), out, context);
}

void cpu::to_dense_backward(const char* op, const TensorView& grad, const TensorView& coors,
                            const TensorView& out, const Context& context) {
  pick_all(op, grad, place_cells(op, coors, grad.shape()), out, context);
}

}  // namespace lanewise::detail

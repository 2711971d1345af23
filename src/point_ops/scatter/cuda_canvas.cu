// This file computes the bird's-eye-view canvas and its gradient on a GPU. A map says which row
// shows in each cell, so the canvas is written once, in order, and needs no clearing.

#include <array>

#include "cuda/matrix.h"
#include "cuda/primitives.h"
#include "cuda/result.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/canvas_cell.h"

namespace lanewise::detail::gpu {
namespace {

// The map holds the complement of a row, so that an atomic minimum keeps the last one.
constexpr std::uint32_t kNoRow = 0xFFFFFFFF;

LANEWISE_DEVICE std::uint32_t entry_for(std::int64_t row) {
  return kNoRow - 1 - static_cast<std::uint32_t>(row);
}
LANEWISE_DEVICE std::int64_t row_in(std::uint32_t entry) { return kNoRow - 1 - entry; }

struct Position {
  std::int64_t b;
  std::int64_t y;
  std::int64_t x;
};

struct Positions {
  Positions(const TensorView& view, UnusedRows unused, const Dims& canvas)
      : coors(view),
        columns(view.shape()[1]),
        unused(unused),
        extent{canvas[0], canvas[2], canvas[3]} {}

  // A float that is not a whole number reads as this value, which lies outside every canvas.
  static constexpr std::int64_t kNotWhole = INT64_MIN;

  LANEWISE_DEVICE std::int64_t coordinate(std::int64_t row, std::int64_t column) const {
    if (!is_float(coors.dtype)) return coors.integer(row, column);
    const auto value = coors.value<double>(row, column);
    const bool whole = value == std::trunc(value) && value > -0x1p63 && value < 0x1p63;
    return whole ? static_cast<std::int64_t>(value) : kNotWhole;
  }

  LANEWISE_DEVICE Position of(std::int64_t row) const {
    return {columns == 4 ? coordinate(row, 0) : 0, coordinate(row, columns - 2),
            coordinate(row, columns - 1)};
  }

  LANEWISE_DEVICE bool inside(Position at) const {
    return at.b >= 0 && at.b < extent.b && at.y >= 0 && at.y < extent.y && at.x >= 0 &&
           at.x < extent.x;
  }

  LANEWISE_DEVICE bool skipped(Position at) const {
    return unused == UnusedRows::skip && at.y == -1 && at.x == -1 && at.b != kNotWhole;
  }

  LANEWISE_DEVICE std::int64_t cell(Position at) const {
    return (at.b * extent.y + at.y) * extent.x + at.x;
  }

  Matrix coors;
  std::int64_t columns;
  UnusedRows unused;
  Position extent;
};

struct FindBadRow {
  Positions positions;
  std::uint32_t* first_bad;

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    const Position at = positions.of(row);
    if (positions.inside(at) || positions.skipped(at)) return;
    lower_to(first_bad, static_cast<std::uint32_t>(row));
  }
};

struct ClaimCells {
  Positions positions;
  std::uint32_t* map;  // If it is null, the rows are only checked.

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    const Position at = positions.of(row);
    if (positions.skipped(at)) return;
    if (!positions.inside(at)) return fail_on_device("a row of coors is no cell of the canvas");
    if (map != nullptr) lower_to(map + positions.cell(at), entry_for(row));
  }
};

// A thread writes kCells adjacent cells of up to kChannels channels.
template <class Word, int kCells>
struct Paint {
  static constexpr int kChannels = 16;

  Matrix features;
  const std::uint32_t* map;
  std::int64_t channels;
  std::int64_t plane;
  std::byte* out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t bands = ceil_div(channels, kChannels);
    const std::int64_t band = index / (plane / kCells);
    const std::int64_t cell = index * kCells - band * plane;
    const std::int64_t b = band / bands;
    const std::int64_t first = (band - b * bands) * kChannels;
    const std::int64_t end = channels - first < kChannels ? channels : first + kChannels;
    const auto entries = load<Pack<std::uint32_t, kCells>>(
        reinterpret_cast<const std::byte*>(map + b * plane + cell));
    LANEWISE_NO_UNROLL
    for (std::int64_t channel = first; channel < end; ++channel) {
      Word words[kCells];
      LANEWISE_UNROLL
      for (int i = 0; i < kCells; ++i) {
        words[i] = entries[i] != kNoRow
                       ? load_anywhere<Word>(features.at(row_in(entries[i]), channel))
                       : Word{};
      }
      std::byte* const to = out + ((b * channels + channel) * plane + cell) * sizeof(Word);
      if constexpr (kCells == 1) {
        store_anywhere(to, words[0]);
      } else {
        Pack<Word, kCells> pack{};
        LANEWISE_UNROLL
        for (int i = 0; i < kCells; ++i) pack.fill(i, words[i]);
        store(to, pack);
      }
    }
  }
};

template <class Word>
struct PickGradient {
  Positions positions;
  const std::uint32_t* map;
  const std::byte* grad;
  std::array<std::int64_t, 4> strides;
  std::int64_t channels;
  Word* out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t row = index / channels;
    const std::int64_t channel = index - row * channels;
    const Position at = positions.of(row);
    const bool shows = positions.inside(at) && map[positions.cell(at)] == entry_for(row);
    out[index] = shows ? load_anywhere<Word>(grad + (at.b * strides[0] + channel * strides[1] +
                                                     at.y * strides[2] + at.x * strides[3]))
                       : Word{};
  }
};

// Float coordinates get the CPU's checks and errors, at the price of waiting for the stream. During
// the capture of a CUDA graph a bad one fails an assertion, like a bad integer.
void check_floats(const Queue& queue, const TensorView& coors, UnusedRows unused,
                  const Dims& shape) {
  if (!is_float(coors.dtype()) || is_capturing(queue)) return;
  const Tensor memory = allocate_on(queue.op, queue.device, DType::int32, {1}, queue.context);
  auto* const first_bad = static_cast<std::uint32_t*>(memory.data());
  fill_bytes(queue, first_bad, 0xFF, sizeof kNoRow);
  for_each_thread(queue, coors.shape()[0], FindBadRow{{coors, unused, shape}, first_bad});
  const std::uint32_t row = read_back(queue, first_bad);
  if (row == kNoRow) return;
  std::array<std::byte, 4 * sizeof(double)> values{};
  copy_row_to_host(queue, values.data(), coors, row, coors.shape()[1]);
  checked_cell(queue.op, values.data(), coors.dtype(), coors.shape()[1], row, unused, shape);
}

// A call whose result is empty has nothing to compute, but still checks its rows.
void check_rows(const Queue& queue, const TensorView& coors, UnusedRows unused, const Dims& shape) {
  for_each_thread(queue, coors.shape()[0], ClaimCells{{coors, unused, shape}, nullptr});
}

Tensor map_cells(const Queue& queue, const TensorView& coors, UnusedRows unused,
                 const Dims& shape) {
  Tensor map = allocate_on(queue.op, queue.device, DType::int32, {shape[0], shape[2], shape[3]},
                           queue.context);
  fill_bytes(queue, map.data(), 0xFF, map.size() * std::int64_t{sizeof kNoRow});
  for_each_thread(queue, coors.shape()[0],
                  ClaimCells{{coors, unused, shape}, static_cast<std::uint32_t*>(map.data())});
  return map;
}

template <class Word, int kCells>
void paint(const Queue& queue, const TensorView& features, const Tensor& map,
           const TensorView& out) {
  using Kernel = Paint<Word, kCells>;
  const std::int64_t channels = out.shape()[1];
  const std::int64_t plane = out.shape()[2] * out.shape()[3];
  if constexpr (kCells > 1) {
    if (plane % kCells != 0 || Alignment().add(out.data()).bytes() < kCells * int{sizeof(Word)}) {
      return paint<Word, 1>(queue, features, map, out);
    }
  }
  for_each_thread(queue, map.size() / kCells * ceil_div(channels, Kernel::kChannels),
                  Kernel{Matrix(features), static_cast<const std::uint32_t*>(map.data()), channels,
                         plane, static_cast<std::byte*>(out.data())});
}

}  // namespace

void bev_canvas(const Queue& queue, const TensorView& features, const TensorView& coors,
                UnusedRows unused, const TensorView& out) {
  check_floats(queue, coors, unused, out.shape());
  if (out.size() == 0) return check_rows(queue, coors, unused, out.shape());
  const Tensor map = map_cells(queue, coors, unused, out.shape());
  with_any_word(size_of(out.dtype()), [&]<class Word>(Word) {
    paint<Word, std::min<int>(8, kVectorBytes / sizeof(Word))>(queue, features, map, out);
  });
}

void bev_canvas_backward(const Queue& queue, const TensorView& grad, const TensorView& coors,
                         UnusedRows unused, const TensorView& out) {
  check_floats(queue, coors, unused, grad.shape());
  if (out.size() == 0) return check_rows(queue, coors, unused, grad.shape());
  const Tensor map = map_cells(queue, coors, unused, grad.shape());
  const Dims& strides = grad.byte_strides();
  with_any_word(size_of(out.dtype()), [&]<class Word>(Word) {
    for_each_thread(queue, out.size(),
                    PickGradient<Word>{{coors, unused, grad.shape()},
                                       static_cast<const std::uint32_t*>(map.data()),
                                       static_cast<const std::byte*>(grad.data()),
                                       {strides[0], strides[1], strides[2], strides[3]},
                                       out.shape()[1],
                                       static_cast<Word*>(out.data())});
  });
}

}  // namespace lanewise::detail::gpu

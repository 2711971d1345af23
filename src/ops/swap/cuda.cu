// Chooses a GPU kernel for a swap, seen as a copy from the input with its last strides exchanged.

#include <array>
#include <bit>

#include "core/check.h"
#include "ops/swap/cuda_kernels.h"

namespace lanewise::detail::gpu {
namespace {

using Axis = SwapAxes::Axis;

// Matrices whose rows are dense in the input and whose columns are dense in the output.
struct Matrices {
  std::byte* out;
  const std::byte* in;
  Axis rows;
  Axis columns;
  SwapAxes batch;

  std::int64_t in_pitch() const { return rows.steps[kIn]; }
  std::int64_t out_pitch() const { return columns.steps[kOut]; }
};

// The alignment of the start of every block's work.
Alignment alignment_of(const Matrices& matrices, const SwapAxes& blocks) {
  Alignment alignment = Alignment().add(matrices.out).add(matrices.in);
  for (int i = 0; i < blocks.rank(); ++i) {
    alignment.add(blocks[i].steps[kOut]).add(blocks[i].steps[kIn]);
  }
  return alignment;
}

// The axis in pieces of `piece` steps, with the position of each in the offset `position`.
Axis cut(const Axis& axis, std::int64_t piece, SwapOffset position) {
  Axis pieces{ceil_div(axis.length, piece), {}};
  if (pieces.length > 1) pieces.steps = {axis.steps[kOut] * piece, axis.steps[kIn] * piece};
  pieces.steps[position] = piece;
  return pieces;
}

void add_all(SwapAxes& axes, const SwapAxes& outer, int first = 0) {
  for (int i = first; i < outer.rank(); ++i) axes.add(outer[i]);
}

template <class Word, int kLanes, int kSide>
void launch_tiles(const Queue& queue, const Matrices& m) {
  using Kernel = SwapTiles<Word, kLanes, kSide>;
  Kernel kernel{m.out, m.in, m.rows.length, m.columns.length, m.out_pitch(), m.in_pitch(), {}};
  // Neighbouring blocks write neighbouring memory, so the cache joins the sectors that they share.
  kernel.tiles.add(cut(m.rows, Kernel::kTile, kRow));
  kernel.tiles.add(cut(m.columns, Kernel::kTile, kColumn));
  add_all(kernel.tiles, m.batch);
  launch(queue, kernel.tiles.size(), kernel);
}

template <class Word>
void swap_in_tiles(const Queue& queue, const Matrices& m) {
  constexpr std::int64_t kWidth = sizeof(Word);
  constexpr int kLanes = std::min<int>(8, kVectorBytes / kWidth);  // More would fill the registers.
  Alignment alignment = alignment_of(m, m.batch).add(m.in_pitch()).add(m.out_pitch());
  if (alignment.add(m.rows.length * kWidth).add(m.columns.length * kWidth).bytes() >=
      kLanes * kWidth) {
    launch_tiles<Word, kLanes, (kWidth < 8 ? 16 : 32)>(queue, m);
  } else if constexpr (kLanes > 1) {
    launch_tiles<Word, 1, 64>(queue, m);
  }
}

// Returns false, having done nothing, unless the matrices suit slabs with vectors of this length.
template <class Word, int kLanes>
bool swap_in_slabs(const Queue& queue, const Matrices& m) {
  using Kernel = SwapSlabs<Word, kLanes>;
  constexpr std::int64_t kWidth = sizeof(Word);
  constexpr std::int64_t kWarp = 32;  // Runs are multiples of it, so that they fill whole sectors.
  constexpr std::int64_t kShort = std::min<std::int64_t>(64, Kernel::kCapacity / kWarp);
  const std::int64_t rows = m.rows.length;
  const std::int64_t columns = m.columns.length;
  const bool in_dense = m.in_pitch() == columns * kWidth;
  const bool out_dense = m.out_pitch() == rows * kWidth;
  const std::int64_t area = rows * columns;

  const bool whole = in_dense && out_dense && area <= Kernel::kCapacity && m.batch.rank() > 0 &&
                     m.batch[0].steps[kIn] == area * kWidth &&
                     m.batch[0].steps[kOut] == area * kWidth;
  const bool tall = !whole && in_dense && columns < kShort && columns <= rows && area >= kThreads;
  const bool wide = !whole && out_dense && rows < kShort && rows < columns && area >= kThreads;
  if (!whole && !tall && !wide) return false;

  const Axis& axis = whole ? m.batch[0] : tall ? m.rows : m.columns;
  const std::int64_t unit = whole ? area : tall ? columns : rows;
  std::int64_t steps = Kernel::kCapacity / unit;
  steps -= steps % std::min<std::int64_t>(kWarp, std::bit_floor<std::uint64_t>(steps));
  const SlabSide one_run{Divisor(steps * unit), static_cast<std::uint32_t>(unit), 0};
  Kernel kernel{m.out,
                m.in,
                axis.length,
                static_cast<std::uint32_t>(steps),
                static_cast<std::uint32_t>(steps * unit),
                Divisor(tall ? steps : rows),
                Divisor(wide ? steps : columns),
                tall ? SlabSide{Divisor(steps), 1, m.out_pitch()} : one_run,
                wide ? SlabSide{Divisor(steps), 1, m.in_pitch()} : one_run,
                {}};
  kernel.slabs.add(cut(axis, steps, kRow));
  add_all(kernel.slabs, m.batch, whole ? 1 : 0);

  Alignment alignment = alignment_of(m, kernel.slabs);
  for (const SlabSide& side : std::array{kernel.out_side, kernel.in_side}) {
    alignment.add(side.pitch).add(axis.length * side.unit * kWidth);
  }
  if (alignment.bytes() < kLanes * kWidth) return false;
  launch(queue, kernel.slabs.size(), kernel);
  return true;
}

// Returns false, having done nothing, if shared memory would not help.
template <class Word>
bool swap_matrices(const Queue& queue, const Matrices& m) {
  if (swap_in_slabs<Word, kVectorBytes / sizeof(Word)>(queue, m)) return true;
  if (swap_in_slabs<Word, 1>(queue, m)) return true;
  if (std::min(m.rows.length, m.columns.length) < 16) return false;
  swap_in_tiles<Word>(queue, m);
  return true;
}

// Copies in the widest words that the alignment allows, which may be more or less than an element.
void copy_strided(const Queue& queue, std::byte* out, const std::byte* in, const SwapAxes& axes,
                  int width) {
  const bool runs = axes[0].steps[kOut] == width && axes[0].steps[kIn] == width;
  const std::int64_t run_bytes = runs ? axes[0].length * width : width;
  Alignment alignment = Alignment().add(out).add(in).add(run_bytes);
  for (int i = runs ? 1 : 0; i < axes.rank(); ++i) {
    alignment.add(axes[i].steps[kOut]).add(axes[i].steps[kIn]);
  }
  const int word = alignment.bytes();
  Axes<2> words;
  if (run_bytes > word) words.add({run_bytes / word, {word, word}});
  for (int i = runs ? 1 : 0; i < axes.rank(); ++i) {
    words.add({axes[i].length, {axes[i].steps[kOut], axes[i].steps[kIn]}});
  }
  with_any_word(word, [&]<class Word>(Word) {
    using Kernel = CopyStrided<Word>;
    launch(queue, ceil_div(words.size(), Kernel::kPerThread * kThreads),
           Kernel{out, in, words.size(), words});
  });
}

}  // namespace

void swap_axes(const Queue& queue, const TensorView& x, const TensorView& out) {
  if (x.size() == 0) return;
  Dims strides = x.byte_strides();
  std::swap(strides[x.rank() - 2], strides[x.rank() - 1]);
  const auto swapped = TensorView::from_byte_strides(x.data(), x.dtype(), out.shape(), strides);
  const int width = size_of(x.dtype());
  ElementwisePlan plan({{width, true}, {width}});
  plan.add(out.shape(), std::array{&out, &swapped});
  const SwapAxes axes(plan, plan.problems()[0]);

  // The plan puts the output's densest axis first. Look for the input's among the others.
  Matrices m{static_cast<std::byte*>(out.data()),
             static_cast<const std::byte*>(x.data()),
             axes[0],
             {},
             {}};
  for (int i = 1; i < axes.rank(); ++i) {
    if (m.columns.length == 0 && axes[i].steps[kIn] == width) {
      m.columns = axes[i];
    } else {
      m.batch.add(axes[i]);
    }
  }
  bool done = false;
  if (m.columns.length > 0 && m.rows.steps[kOut] == width &&
      alignment_of(m, axes).bytes() >= width) {
    with_any_word(width, [&]<class Word>(Word) { done = swap_matrices<Word>(queue, m); });
  }
  if (!done) copy_strided(queue, m.out, m.in, axes, width);
}

}  // namespace lanewise::detail::gpu

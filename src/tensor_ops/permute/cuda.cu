// Chooses a GPU kernel for a layout.

#include <array>
#include <bit>

#include "core/check.h"
#include "tensor_ops/permute/cuda_kernels.h"

namespace lanewise::detail::gpu {
namespace {

using Axis = SwapAxes::Axis;

// These matrices have dense rows in the input, and dense columns in the output.
struct Matrices {
  std::byte* out;
  const std::byte* in;
  Axis rows;
  Axis columns;
  bool conjugate;
  SwapAxes batch;

  std::int64_t in_pitch() const { return rows.steps[kIn]; }
  std::int64_t out_pitch() const { return columns.steps[kOut]; }
};

// Returns the alignment of the start of every block's work.
Alignment alignment_of(const Matrices& matrices, const SwapAxes& blocks) {
  Alignment alignment = Alignment().add(matrices.out).add(matrices.in);
  for (int i = 0; i < blocks.rank(); ++i) {
    alignment.add(blocks[i].steps[kOut]).add(blocks[i].steps[kIn]);
  }
  return alignment;
}

// Cuts the axis into pieces of `piece` steps. The offset `position` gives the start of each.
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
  Kernel kernel{m.out,         m.in,         m.rows.length, m.columns.length,
                m.out_pitch(), m.in_pitch(), m.conjugate,   {}};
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
                m.conjugate,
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
// A word holds at most one number that is conjugated.
void copy_strided(const Queue& queue, const PermuteLayout& layout, Alignment alignment) {
  const int word = alignment.add(layout.width).add(layout.conjugated_width).bytes();
  Axes<2> words;
  if (layout.width > word) words.add({layout.width / word, {word, word}});
  for (std::size_t i = 0; i < layout.rank(); ++i) {
    words.add({layout.lengths[i], {layout.to_strides[i], layout.from_strides[i]}});
  }
  with_any_word(word, [&]<class Word>(Word) {
    using Kernel = CopyStrided<Word>;
    launch(queue, ceil_div(words.size(), Kernel::kPerThread * kThreads),
           Kernel{layout.to, layout.from, words.size(), layout.conjugated_width / word, words});
  });
}

}  // namespace

void permute(const Queue& queue, const PermuteLayout& layout) {
  if (layout.bytes == 0) return;
  Alignment alignment = Alignment().add(layout.to).add(layout.from);
  for (std::size_t i = 0; i < layout.rank(); ++i) {
    alignment.add(layout.to_strides[i]).add(layout.from_strides[i]);
  }
  bool done = false;
  if (layout.transposes && layout.has_word_width() && alignment.bytes() >= layout.width &&
      layout.to_strides[0] == layout.width && layout.from_strides[1] == layout.width) {
    const auto axis = [&](std::size_t i) {
      return Axis{layout.lengths[i], {layout.to_strides[i], layout.from_strides[i]}};
    };
    Matrices m{layout.to, layout.from, axis(0), axis(1), layout.conjugated_width != 0, {}};
    for (std::size_t i = 2; i < layout.rank(); ++i) m.batch.add(axis(i));
    with_any_word(layout.width, [&]<class Word>(Word) { done = swap_matrices<Word>(queue, m); });
  }
  if (!done) copy_strided(queue, layout, alignment);
}

}  // namespace lanewise::detail::gpu

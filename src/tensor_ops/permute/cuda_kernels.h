#pragma once

// These are the GPU's kernels for every permutation. Rows and columns are those of the input.

#include "cuda/pack.h"
#include "elementwise/cuda_axes.h"
#include "tensor_ops/permute/backend.h"

namespace lanewise::detail::gpu {

// These name the offsets that the kernels' axes give.
enum SwapOffset : std::uint8_t { kOut, kIn, kRow, kColumn };
using SwapAxes = Axes<4>;

// Flips the top bit of a word if `flip` is set. That bit of a complex number is the sign of its
// imaginary part.
template <class Word>
LANEWISE_DEVICE Word flip_top_bit(Word word, bool flip) {
  if constexpr (sizeof(Word) == 16) {
    return {word.low, flip_top_bit(word.high, flip)};
  } else {
    return static_cast<Word>(word ^ static_cast<Word>(flip) << (8 * sizeof(Word) - 1));
  }
}

// Conjugates each element of a vector if `conjugate` is set. No complex number has under 4 bytes.
template <class Word, int kLanes>
LANEWISE_DEVICE Pack<Word, kLanes> finish(Pack<Word, kLanes> vector, bool conjugate) {
  if constexpr (sizeof(Word) >= 4) {
    LANEWISE_UNROLL
    for (int i = 0; i < kLanes; ++i) vector.units[i] = flip_top_bit(vector.units[i], conjugate);
  }
  return vector;
}

// Copies words between any two layouts.
template <class Word>
struct CopyStrided {
  static constexpr int kPerThread = 4;

  std::byte* out;
  const std::byte* in;
  std::int64_t size;
  // This counts the words in each conjugated complex number, or is 0. It is a power of two up to
  // 16, so a thread meets the same word of each number.
  int conjugated_words;
  Axes<2> axes;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t first = thread.block * kPerThread * kThreads + thread.index;
    const bool flip = conjugated_words > 0 && ((first + 1) & (conjugated_words - 1)) == 0;
    Word words[kPerThread]{};
    std::int64_t targets[kPerThread]{};
    LANEWISE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (first + i * kThreads >= size) continue;
      const auto at = axes.locate(first + i * kThreads);
      words[i] = load<Word>(in + at[kIn]);
      targets[i] = at[kOut];
    }
    LANEWISE_UNROLL
    for (int i = 0; i < kPerThread; ++i) {
      if (first + i * kThreads < size) store(out + targets[i], flip_top_bit(words[i], flip));
    }
  }
};

// Transposes large matrices. A thread transposes squares of kLanes x kLanes elements in registers,
// and a block transposes a tile of kSide x kSide such squares in shared memory, so that every
// access is a vector.
template <class Word, int kLanes, int kSide>
struct SwapTiles {
  using Vector = Pack<Word, kLanes>;
  static constexpr int kTile = kSide * kLanes;  // A tile has this many elements on a side.
  static constexpr int kStep = kThreads / kSide;
  static constexpr int kPasses = kSide / kStep;
  struct Shared {
    Vector at[kLanes][kSide][kSide + 1];  // The spare vector spreads a column over the banks.
  };

  std::byte* out;
  const std::byte* in;
  std::int64_t rows;  // Both are multiples of kLanes.
  std::int64_t columns;
  std::int64_t out_pitch;
  std::int64_t in_pitch;
  bool conjugate;
  SwapAxes tiles;

  LANEWISE_DEVICE void operator()(Thread thread, Shared& shared) const {
    const auto at = tiles.locate(thread.block);
    const int height = static_cast<int>(std::min(rows - at[kRow], std::int64_t{kTile})) / kLanes;
    const int width =
        static_cast<int>(std::min(columns - at[kColumn], std::int64_t{kTile})) / kLanes;
    const int x = thread.index % kSide;
    const int y = thread.index / kSide;

    const std::int64_t source = at[kIn] + y * kLanes * in_pitch + x * int{sizeof(Vector)};
    Vector squares[kPasses][kLanes]{};
    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (x >= width || y + pass * kStep >= height) continue;
      LANEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) {
        squares[pass][i] = load<Vector>(in + (source + (pass * kStep * kLanes + i) * in_pitch));
      }
    }
    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      LANEWISE_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        Vector column{};
        LANEWISE_UNROLL
        for (int i = 0; i < kLanes; ++i) column.fill(i, squares[pass][i][j]);
        shared.at[j][x][y + pass * kStep] = finish(column, conjugate);
      }
    }
    barrier();

    const std::int64_t target = at[kOut] + y * kLanes * out_pitch + x * int{sizeof(Vector)};
    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (x >= height || y + pass * kStep >= width) continue;
      LANEWISE_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        store(out + (target + (pass * kStep * kLanes + j) * out_pitch),
              shared.at[j][y + pass * kStep][x]);
      }
    }
  }
};

// Divides by multiplying. The divisor is at least 2, and both numbers are below 2^16.
struct Divisor {
  explicit Divisor(std::int64_t divisor)
      : value(static_cast<std::uint32_t>(divisor)), inverse(0xFFFFFFFF / value + 1) {}

  LANEWISE_DEVICE std::uint32_t divide(std::uint32_t number) const {
    return static_cast<std::uint32_t>(std::uint64_t{number} * inverse >> 32);
  }

  std::uint32_t value;
  std::uint32_t inverse;
};

// A slab lies in the input or the output as runs of adjacent elements.
struct SlabSide {
  Divisor run;         // Each run of a whole slab has this many elements.
  std::uint32_t unit;  // A step along the long axis adds this many elements to each run.
  std::int64_t pitch;  // The runs are this many bytes apart.
};

// Transposes matrices that would leave most of a tile empty. A slab is some steps along one long
// axis (the rows, the columns or the batch) with the whole of the short ones. It is read into
// shared memory as it lies, and gathered from there in the order of the output.
template <class Word, int kLanes>
struct SwapSlabs {
  using Vector = Pack<Word, kLanes>;
  using Unit = typename Vector::Unit;
  static constexpr int kPasses = std::min<int>(16, 64 / sizeof(Vector));
  static constexpr int kCapacity = kPasses * kThreads * kLanes;
  // Each row of the banks is followed by a gap, so that strided reads spread over them.
  static constexpr int kBankRow = 128 / sizeof(Word);
  static constexpr int kGap = sizeof(Word) < 4 ? 4 / sizeof(Word) : 1;
  struct Shared {
    alignas(Unit) Word at[kCapacity + kCapacity / kBankRow * kGap];
  };

  std::byte* out;
  const std::byte* in;
  // This is the length of the long axis. Runs are multiples of kLanes, even in the last slab.
  std::int64_t length;
  std::uint32_t steps;
  std::uint32_t size;  // A whole slab has this many elements.
  Divisor rows;        // Each matrix in a slab has this many rows.
  Divisor columns;
  SlabSide out_side;
  SlabSide in_side;
  bool conjugate;
  SwapAxes slabs;  // kRow is the position on the long axis.

  static LANEWISE_DEVICE std::uint32_t padded(std::uint32_t i) { return i + i / kBankRow * kGap; }

  // Finds the byte offset of an element of the slab, and returns whether it exists when `left`
  // steps remain.
  LANEWISE_DEVICE bool find(const SlabSide& side, std::uint32_t element, std::uint32_t left,
                            std::int64_t& offset) const {
    const std::uint32_t run = side.run.divide(element);
    const std::uint32_t position = element - run * side.run.value;
    offset = run * side.pitch + position * std::uint32_t{sizeof(Word)};
    return element < size && position < left * side.unit;
  }

  // Maps an element's position in the output's order to its position in the input's.
  LANEWISE_DEVICE std::uint32_t source_of(std::uint32_t element) const {
    const std::uint32_t line = rows.divide(element);
    const std::uint32_t row = element - line * rows.value;
    return (columns.divide(line) * (rows.value - 1) + row) * columns.value + line;
  }

  LANEWISE_DEVICE Vector gather(const Shared& shared, std::uint32_t element) const {
    Vector vector{};
    if (rows.value % kLanes == 0) {  // The vector lies within one column.
      const std::uint32_t first = source_of(element);
      LANEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) vector.fill(i, shared.at[padded(first + i * columns.value)]);
    } else {
      LANEWISE_UNROLL
      for (int i = 0; i < kLanes; ++i) vector.fill(i, shared.at[padded(source_of(element + i))]);
    }
    return vector;
  }

  LANEWISE_DEVICE void operator()(Thread thread, Shared& shared) const {
    const auto at = slabs.locate(thread.block);
    const auto left = static_cast<std::uint32_t>(std::min(length - at[kRow], std::int64_t{steps}));
    const auto element = [&](int pass) { return (pass * kThreads + thread.index) * kLanes; };
    std::int64_t offset = 0;

    Vector vectors[kPasses]{};
    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (find(in_side, element(pass), left, offset)) {
        vectors[pass] = load<Vector>(in + at[kIn] + offset);
      }
    }
    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      auto* units = reinterpret_cast<std::byte*>(&shared.at[padded(element(pass))]);
      LANEWISE_UNROLL
      for (int i = 0; i < kLanes / Vector::kPerUnit; ++i) {
        store(units + i * sizeof(Unit), vectors[pass].units[i]);
      }
    }
    barrier();

    LANEWISE_UNROLL
    for (int pass = 0; pass < kPasses; ++pass) {
      if (find(out_side, element(pass), left, offset)) {
        store(out + at[kOut] + offset, finish(gather(shared, element(pass)), conjugate));
      }
    }
  }
};

}  // namespace lanewise::detail::gpu

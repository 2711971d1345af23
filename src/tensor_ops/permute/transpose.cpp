// Transposes blocks that are in cache, in vector registers where their layout allows.

#include "simd/targets.h"
#include "tensor_ops/permute/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/permute/transpose.cpp"
#include <hwy/foreach_target.h>

#include "tensor_ops/permute/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

template <class E>
void copy_elements(std::byte* to, const std::byte* from, std::int64_t count) {
  for (; count > 0; --count, to += E::kWidth, from += E::kWidth) E::move(to, from, E::kWidth);
}

// No store can alias a copy of the block, so it stays in registers.
template <class E>
HWY_NOINLINE void transpose_elements(const SwapBlock& original) {
  SwapBlock block = original;
  // The inner loop goes down the rows, unless they are few and another axis is longer.
  for (const auto axis : {&Triple::column, &Triple::batch}) {
    if (original.size.row >= 8 || block.size.*axis <= block.size.row) continue;
    for (Triple* of : {&block.size, &block.from_strides, &block.to_strides}) {
      std::swap(of->row, of->*axis);
    }
  }
  for (std::int64_t b = 0; b < block.size.batch; ++b) {
    for (std::int64_t c = 0; c < block.size.column; ++c) {
      const SwapBlock line = block.part({b, 0, c}, {});
#pragma GCC unroll 4
      for (std::int64_t r = 0; r < block.size.row; ++r) {
        E::move(line.to + r * block.to_strides.row, line.from + r * block.from_strides.row,
                block.width);
      }
    }
  }
}

#if !LANEWISE_PORTABLE

// The last step along each axis overlaps the one before it, so there are no tails.
template <class E, int kBytes>
HWY_NOINLINE void transpose_tiles(const SwapBlock& block) {
  constexpr std::int64_t kRows = kBytes / E::kWidth;
  constexpr std::int64_t kColumns = 16 / E::kWidth;
  const auto [from, to, width, size, from_strides, to_strides] = block;
  // In a tall block, an extra first step keeps the later stores from straddling cache lines.
  const bool align = size.row >= 4 * kRows && to_strides.column % kBytes == 0;
  const std::int64_t skew = align ? bytes_to_line_start(to) % kBytes / E::kWidth : 0;
  const std::int64_t second_row = skew > 0 ? skew : kRows;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t done = 0, r = 0; done < size.row; done = r + kRows) {
      r = std::min(done == kRows ? second_row : done, size.row - kRows);
      const std::byte* band = from + b * from_strides.batch + r * from_strides.row;
      std::byte* strip = to + b * to_strides.batch + r * E::kWidth;
      for (std::int64_t next_column = 0; next_column < size.column; next_column += kColumns) {
        const std::int64_t c = std::min(next_column, size.column - kColumns);
        transpose_in_registers<E, kBytes>([first = band + c * E::kWidth, stride = from_strides.row](
                                              int i) HWY_ATTR { return first + i * stride; },
                                          strip + c * to_strides.column, to_strides.column);
      }
    }
  }
}

// Takes rows of less than 16 bytes that lie close together, and loads 16 bytes of each all the
// same. The last rows move one element at a time, since their loads would pass the end of the
// block.
template <class E>
HWY_NOINLINE void transpose_narrow(const SwapBlock& block) {
  constexpr std::int64_t kRows = kBandVector / E::kWidth;
  const auto [from, to, width, size, from_strides, to_strides] = block;
  const std::int64_t rows = size.row - ceil_div(16 - size.column * E::kWidth, from_strides.row);
  if (rows < kRows) return transpose_elements<E>(block);
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t next = 0; next < rows; next += kRows) {
      const SwapBlock band = block.part({b, std::min(next, rows - kRows), 0}, {});
      transpose_in_registers<E, kBandVector>(
          [&](int i) HWY_ATTR { return band.from + i * band.from_strides.row; }, band.to,
          to_strides.column, size.column);
    }
  }
  transpose_elements<E>(block.part({0, rows, 0}, {size.batch, size.row - rows, size.column}));
}

// Goes down strips of 48 bytes, while it prefetches the next. The last rows of a strip pass through
// a buffer, which takes the rubbish. The processor prefetches an output that is one run.
template <class E>
HWY_NOINLINE void transpose_strips(const SwapBlock& block) {
  constexpr std::int64_t kRows = kTripleRows<E>;
  constexpr std::int64_t kColumns = 48 / E::kWidth;
  const auto [from, to, width, size, from_strides, to_strides] = block;
  const bool scattered = to_strides.column != size.row * width;
  std::array<std::byte, kColumns * kBandVector> buffer;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t c = 0; c < size.column; c += kColumns) {
      const SwapBlock strip = block.part({b, 0, std::min(c, size.column - kColumns)}, {});
      for (std::int64_t next = 0; next < size.row; next += kRows) {
        const std::int64_t r = std::min(next, size.row - kRows);
        const auto row = [first = strip.from + r * from_strides.row,
                          stride = from_strides.row](int i) HWY_ATTR { return first + i * stride; };
        std::byte* const out = strip.to + r * E::kWidth;
        for (int i = 0; i < kRows; ++i) prefetch(row(i), 48 + 47);
        for (int i = next / kRows % 2; scattered && i < kColumns; i += 2)
          prefetch(out, (kColumns + i) * to_strides.column);
        if ((size.row - r) * E::kWidth >= kBandVector) {
          transpose_triples<E>(row, out, to_strides.column);
          continue;
        }
        transpose_triples<E>(row, buffer.data(), kBandVector);
        for (int i = 0; i < kColumns; ++i)
          std::memcpy(out + i * to_strides.column, &buffer[i * kBandVector], kRows * E::kWidth);
      }
    }
  }
}

// Moves one vector for each of kWays planes, between the planes and their interleaved form.
template <class E, int kWays, bool kSplit, class D, class T>
HWY_INLINE void move_planes(D d, const T* from, T* to, std::int64_t plane_stride) {
  hn::Vec<D> v[4];
  if constexpr (kSplit) {
    if constexpr (kWays == 2) hn::LoadInterleaved2(d, from, v[0], v[1]);
    if constexpr (kWays == 3) hn::LoadInterleaved3(d, from, v[0], v[1], v[2]);
    if constexpr (kWays == 4) hn::LoadInterleaved4(d, from, v[0], v[1], v[2], v[3]);
    for (int i = 0; i < kWays; ++i) hn::StoreU(finish<E>(d, v[i]), d, to + i * plane_stride);
  } else {
    for (int i = 0; i < kWays; ++i) v[i] = finish<E>(d, hn::LoadU(d, from + i * plane_stride));
    if constexpr (kWays == 2) hn::StoreInterleaved2(v[0], v[1], d, to);
    if constexpr (kWays == 3) hn::StoreInterleaved3(v[0], v[1], v[2], d, to);
    if constexpr (kWays == 4) hn::StoreInterleaved4(v[0], v[1], v[2], v[3], d, to);
  }
}

// Transposes a block of kWays dense columns (with kSplit) or rows, as in pixels or xyz points.
template <class E, int kWays, bool kSplit>
HWY_NOINLINE void transpose_planes(const SwapBlock& block) {
  using T = Lane<E::kWidth>;
  const hn::ScalableTag<T> d;
  const auto [from, to, width, size, from_strides, to_strides] = block;
  const std::int64_t length = kSplit ? size.row : size.column;
  const std::int64_t plane_stride = (kSplit ? to_strides.column : from_strides.row) / E::kWidth;
  for (std::int64_t b = 0; b < size.batch; ++b) {
    for (std::int64_t next = 0; next < length; next += kLanes<decltype(d)>) {
      const std::int64_t i = std::min(next, length - kLanes<decltype(d)>);
      move_planes<E, kWays, kSplit>(
          d, reinterpret_cast<const T*>(from + b * from_strides.batch) + (kSplit ? kWays : 1) * i,
          reinterpret_cast<T*>(to + b * to_strides.batch) + (kSplit ? 1 : kWays) * i, plane_stride);
    }
  }
}

template <class E, bool kSplit>
bool try_planes(const SwapBlock& block) {
  const std::int64_t ways = kSplit ? block.size.column : block.size.row;
  const std::int64_t length = kSplit ? block.size.row : block.size.column;
  const std::int64_t interleaved_stride = kSplit ? block.from_strides.row : block.to_strides.column;
  if (ways > 4 || interleaved_stride != ways * E::kWidth || length * E::kWidth < kVectorBytes)
    return false;
  const std::int64_t offsets = reinterpret_cast<std::intptr_t>(block.from) |
                               reinterpret_cast<std::intptr_t>(block.to) |
                               block.from_strides.batch | block.from_strides.row |
                               block.to_strides.batch | block.to_strides.column;
  if (ways < 2 || offsets % E::kWidth != 0) return false;
  (ways == 2   ? transpose_planes<E, 2, kSplit>
   : ways == 3 ? transpose_planes<E, 3, kSplit>
               : transpose_planes<E, 4, kSplit>)(block);
  return true;
}

// Uses the widest vector that the block's rows fill.
template <class E, int kBytes = kVectorBytes>
HWY_INLINE void transpose_widest(const SwapBlock& block) {
  if (block.size.row * E::kWidth >= kBytes) return transpose_tiles<E, kBytes>(block);
  if constexpr (kBytes > 16) return transpose_widest<E, kBytes / 2>(block);
  transpose_elements<E>(block);
}

#endif

template <class E>
void transpose(const SwapBlock& block) {
#if !LANEWISE_PORTABLE
  if (block.from_strides.column == E::kWidth && block.to_strides.row == E::kWidth) {
    if constexpr (Word<E> && E::kWidth < 16) {
      if (try_planes<E, true>(block) || try_planes<E, false>(block)) return;
    }
    if constexpr (Word<E>) {
      if (block.size.column * E::kWidth >= 16) return transpose_widest<E>(block);
      if constexpr (E::kWidth <= 2) {
        const std::int64_t stride = block.from_strides.row;
        if (block.size.column > 2 && stride > 0 && stride <= kCacheLine)
          return transpose_narrow<E>(block);
      }
    } else if constexpr (InVectors<E>) {
      if (block.size.column * E::kWidth >= 48 && block.size.row >= kTripleRows<E>)
        return transpose_strips<E>(block);
    }
  }
#endif
  transpose_elements<E>(block);
}

}  // namespace

ElementKernels choose_element_kernels(std::int64_t width, bool conjugate) {
  return for_element(width, conjugate, []<class E>(E) -> ElementKernels {
    if constexpr (requires { requires E::kConjugate; }) return {transpose<E>, copy_elements<E>};
    return {transpose<E>, nullptr};
  });
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
auto lanewise::detail::element_kernels(Isa isa, std::int64_t width, bool conjugate)
    -> ElementKernels {
  return LANEWISE_DISPATCH(isa, choose_element_kernels)(width, conjugate);
}
#endif

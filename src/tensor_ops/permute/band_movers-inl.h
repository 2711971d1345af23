// A mover transposes kRows rows of about one cache line into a buffer, whose columns lie `stride`
// apart. `rows` points at the rows' starts, and the line begins `at` bytes into each. A mover calls
// `step()` once for every four rows, so that other work goes on beside it.
// Only bands.cpp includes this file, once for each target, so it needs no guard.

#include "tensor_ops/permute/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

using Rows = const std::byte* const*;

template <class E>
struct Mover {
  static constexpr int kRows = 4;

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t width, std::byte* to,
                              std::int64_t stride, const auto& step) {
    for (const std::int64_t end = at + line_bytes(width); at < end; at += width, to += stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) E::move(to + r * width, rows[r] + at, width);
    }
    step();
  }
};

#if !LANEWISE_PORTABLE

template <Word E>
requires(E::kWidth >= 4) struct Mover<E> {
  static constexpr int kPieceRows = kBandVector / E::kWidth;
  static constexpr int kRows = std::max(4, kPieceRows);

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t width, std::byte* to,
                              std::int64_t stride, const auto& step) {
    std::array<const std::byte*, kRows> row;  // No store can alias a copy.
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) row[r] = rows[r];
#pragma GCC unroll 4
    for (int piece = 0; piece < 4; ++piece, to += 16 / width * stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; r += kPieceRows) {
        transpose_in_registers<E, kBandVector>(
            [&](int i) HWY_ATTR { return row[r + i] + at + 16 * piece; }, to + r * width, stride);
      }
      if ((piece + 1) % (16 / kRows) == 0) step();
    }
  }
};

// A vector of 1- or 2-byte elements comes from too many rows as well. So whole lines are first
// interleaved into a few rows of 4-byte elements.
template <Word E>
requires(E::kWidth < 4) struct Mover<E> {
  static constexpr int kRows = kBandVector / E::kWidth;
  static constexpr unsigned kGroup = 4 / E::kWidth;
  static constexpr unsigned kBlocks = kBandVector / 16;

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t /*width*/, std::byte* to,
                              std::int64_t stride, const auto& step) {
    alignas(kCacheLine) std::array<std::byte, kRows * kCacheLine> wide;
#pragma GCC unroll 1
    for (unsigned first = 0; first < kRows; first += 8) {
#pragma GCC unroll 4
      for (unsigned r = 0; r < 8; r += kGroup) {
        widen(rows + first + r, at, &wide[(first + r) * kCacheLine]);
      }
      step();
    }
#pragma GCC unroll 1
    for (unsigned first = 0; first < 4 * kGroup; first += 8 / kBlocks) {
#pragma GCC unroll 8
      for (unsigned piece = first; piece < first + 8 / kBlocks; ++piece) {
        // Interleaving works within each block of 16 bytes, which has mixed up the pieces.
        const unsigned block = piece / (kBlocks * kGroup) * kBlocks + piece % kBlocks;
        transpose_in_registers<Element<4>, kBandVector>(
            [&](int i) HWY_ATTR { return &wide[i * kGroup * kCacheLine + 16 * piece]; },
            to + 4 * (block * kGroup + piece / kBlocks % kGroup) * stride, stride);
      }
      step();
    }
  }

  static HWY_INLINE void widen(Rows rows, std::int64_t at, std::byte* to) {
    const hn::Repartition<Lane<E::kWidth>, Bytes<kBandVector> > d;
#pragma GCC unroll 4
    for (int part = 0; part < kCacheLine; part += kBandVector) {
      hn::Vec<decltype(d)> v[kGroup];
#pragma GCC unroll 4
      for (unsigned i = 0; i < kGroup; ++i) v[i] = load_vector(d, rows[i] + at + part);
      interleave<kGroup>(d, v);
#pragma GCC unroll 4
      for (unsigned i = 0; i < kGroup; ++i, to += kBandVector) store_vector(v[i], d, to);
    }
  }
};

// The next rows overwrite the rubbish that each store leaves.
template <InVectors E>
requires(is_triple(E::kWidth)) struct Mover<E> {
  static constexpr int kRows = std::max(4, kTripleRows<E>);

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t width, std::byte* to,
                              std::int64_t stride, const auto& step) {
#pragma GCC unroll 4
    for (int r = 0; r < kRows; r += kTripleRows<E>) {
      transpose_triples<E>([&](int i) HWY_ATTR { return rows[r + i] + at; }, to + r * width,
                           stride);
    }
#pragma GCC unroll 2
    for (int r = 0; r < kRows; r += 4) step();
  }
};

#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

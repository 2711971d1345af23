// A mover transposes kRows rows of about one cache line into a buffer, whose columns lie `stride`
// apart. `rows` points at the rows' starts, and the line begins `at` bytes into each. A mover calls
// `step()` once for every four rows, so that other work goes on beside it.

#if defined(LANEWISE_PERMUTE_BAND_MOVERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_PERMUTE_BAND_MOVERS_INL_H_
#undef LANEWISE_PERMUTE_BAND_MOVERS_INL_H_
#else
#define LANEWISE_PERMUTE_BAND_MOVERS_INL_H_
#endif

#include "tensor_ops/permute/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

using Rows = const std::byte* const*;

// Moves elements of kPiece to twice kPiece bytes, as two pieces that may overlap.
template <int kPiece>
struct AnyWidth {
  static constexpr int kRows = 4;
  static constexpr bool kInVectors = false;
  explicit AnyWidth(std::int64_t bytes) : width(bytes) {}
  std::int64_t width;

  HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t columns, std::byte* to,
                       std::int64_t stride, const auto& step) const {
    for (; columns > 0; --columns, at += width, to += stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) copy(to + r * width, rows[r] + at);
    }
    step();
  }
  HWY_INLINE void copy(std::byte* to, const std::byte* from) const {
    std::memcpy(to, from, kPiece);
    std::memcpy(to + width - kPiece, from + width - kPiece, kPiece);
  }
};

template <class E>
struct FixedWidth {
  static constexpr bool kInVectors = !LANEWISE_PORTABLE;
  static constexpr std::int64_t width = E::kWidth;
  explicit FixedWidth(std::int64_t /*bytes*/) {}
  static HWY_INLINE void copy(std::byte* to, const std::byte* from) { move_element<E>(to, from); }
};

#if LANEWISE_PORTABLE

template <class E>
struct Words : FixedWidth<E> {
  using FixedWidth<E>::FixedWidth;
  static constexpr int kRows = 4;

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t columns, std::byte* to,
                              std::int64_t stride, const auto& step) {
    for (; columns > 0; --columns, at += E::kWidth, to += stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) move_element<E>(to + r * E::kWidth, rows[r] + at);
    }
    step();
  }
};

#else

// Memory sets the pace, and a wider vector would come from more rows than L1 has ways.
inline constexpr int kBandVector = std::min(kVectorBytes, 32);

template <class E>
struct Words : FixedWidth<E> {
  using FixedWidth<E>::FixedWidth;
  static constexpr int kWidth = E::kWidth;
  static constexpr int kPieceRows = kBandVector / kWidth;
  static constexpr int kRows = std::max(4, kPieceRows);

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t /*columns*/, std::byte* to,
                              std::int64_t stride, const auto& step) {
    std::array<const std::byte*, kRows> row;  // No store can alias a copy.
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) row[r] = rows[r];
#pragma GCC unroll 4
    for (int piece = 0; piece < 4; ++piece, to += 16 / kWidth * stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; r += kPieceRows) {
        transpose_in_registers<E, kBandVector>(
            [&](int i) HWY_ATTR { return row[r + i] + at + 16 * piece; }, to + r * kWidth, stride);
      }
      if ((piece + 1) % (16 / kRows) == 0) step();
    }
  }
};

// A vector of 1- or 2-byte elements comes from too many rows as well. So whole lines are first
// interleaved into a few rows of 4-byte elements.
template <class E>
requires(E::kWidth < 4) struct Words<E> : FixedWidth<E> {
  using FixedWidth<E>::FixedWidth;
  static constexpr int kRows = kBandVector / E::kWidth;
  static constexpr unsigned kGroup = 4 / E::kWidth;
  static constexpr unsigned kBlocks = kBandVector / 16;

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t /*columns*/, std::byte* to,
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

// Moves 48 bytes of elements of 3, 6 or 12 bytes. Each 12 bytes are spread over a vector, so that
// they can be transposed as words, and are then packed again. A store leaves four bytes of rubbish,
// which the next rows overwrite.
template <int kWidth>
struct Triples : FixedWidth<Element<kWidth> > {
  using FixedWidth<Element<kWidth> >::FixedWidth;
  static constexpr int kRows = 4;
  static constexpr int kSide = 12 / kWidth;
  static constexpr int kWord = 16 / kSide;

  static constexpr std::array<std::uint8_t, 16> indices(int to_width, int from_width, int first) {
    std::array<std::uint8_t, 16> table{};
    for (int i = 0; i < 12; ++i) {
      table[i / kWidth * to_width + i % kWidth] = first + i / kWidth * from_width + i % kWidth;
    }
    return table;
  }

  static HWY_INLINE void move(Rows rows, std::int64_t at, std::int64_t /*columns*/, std::byte* to,
                              std::int64_t stride, const auto& step) {
    // The last piece is loaded from four bytes earlier, so that no load runs past the row.
    static constexpr std::array kTables{indices(kWord, kWidth, 0), indices(kWord, kWidth, 4),
                                        indices(kWidth, kWord, 0)};
    const Bytes<16> bytes;
    const hn::Repartition<Lane<kWord>, Bytes<16> > d;
    const auto shuffle = [&](auto v, int table) HWY_ATTR {
      return hn::TableLookupBytes(hn::BitCast(bytes, v), hn::LoadU(bytes, kTables[table].data()));
    };
#pragma GCC unroll 4
    for (int piece = 0; piece < 4; ++piece, to += kSide * stride) {
#pragma GCC unroll 4
      for (int r = 0; r < kRows; r += kSide) {
        hn::Vec<decltype(d)> v[kSide];
#pragma GCC unroll 4
        for (int i = 0; i < kSide; ++i) {
          const auto loaded = load_vector(bytes, rows[r + i] + at + std::min(12 * piece, 32));
          v[i] = hn::BitCast(d, shuffle(loaded, piece / 3));
        }
        interleave<kSide>(d, v);
#pragma GCC unroll 4
        for (int i = 0; i < kSide; ++i) {
          store_vector(shuffle(v[i], 2), bytes, to + i * stride + r * kWidth);
        }
      }
    }
    step();
  }
};

#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

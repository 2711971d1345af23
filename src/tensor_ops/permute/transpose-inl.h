// These are the smallest steps of a transpose: moving an element, and rearranging a few vectors.

#if defined(LANEWISE_PERMUTE_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#undef LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#else
#define LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#endif

#include "simd/vectors-inl.h"
#include "tensor_ops/permute/layout.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Kernels depend only on the width of an element and on whether they conjugate it.
template <int kBytes, bool kConjugates = false>
struct Element {
  static constexpr int kWidth = kBytes;
  static constexpr bool kConjugate = kConjugates;

  static HWY_INLINE void move(std::byte* to, const std::byte* from, std::int64_t /*width*/) {
    using Last = hwy::UnsignedFromSize<kWidth == 4 ? 4 : 8>;
    constexpr int kPlain = kConjugate ? kWidth - sizeof(Last) : kWidth;
    std::memcpy(to, from, kPlain);
    if constexpr (kConjugate) {
      Last word = 0;
      std::memcpy(&word, from + kPlain, sizeof word);
      word ^= Last{1} << (8 * sizeof word - 1);
      std::memcpy(to + kPlain, &word, sizeof word);
    }
  }
};

// Has any other width, of one or two pieces, or of more if they are the largest. The last piece
// overlaps the one before, so that every copy has a constant size and needs no call.
template <int kPiece>
struct Run {
  static constexpr int kWidth = 0;

  static HWY_INLINE void move(std::byte* to, const std::byte* from, std::int64_t width) {
    if (kPiece == 32 && width >= 4096) {  // The C library's loop is faster, and repays its call.
      std::memcpy(to, from, width);
      return;
    }
    std::memcpy(to, from, kPiece);
    for (std::int64_t at = kPiece; kPiece == 32 && at < width - kPiece; at += kPiece) {
      std::memcpy(to + at, from + at, kPiece);
    }
    std::memcpy(to + width - kPiece, from + width - kPiece, kPiece);
  }
};

// Returns `choose(E())`, where E is the type of such elements.
auto for_element(std::int64_t width, bool conjugate, const auto& choose) {
  if (width == 1) return choose(Element<1>());
  if (width == 2) return choose(Element<2>());
  if (width == 3) return choose(Element<3>());
  if (width == 4) return conjugate ? choose(Element<4, true>()) : choose(Element<4>());
  if (width == 6) return choose(Element<6>());
  if (width == 8) return conjugate ? choose(Element<8, true>()) : choose(Element<8>());
  if (width == 12) return choose(Element<12>());
  if (width == 16) return conjugate ? choose(Element<16, true>()) : choose(Element<16>());
  if (width < 16) return width < 8 ? choose(Run<4>()) : choose(Run<8>());
  return width <= 32 ? choose(Run<16>()) : choose(Run<32>());
}

template <class E>
concept InVectors = !LANEWISE_PORTABLE && E::kWidth > 0;
template <class E>
concept Word = InVectors<E> && !is_triple(E::kWidth);

#if !LANEWISE_PORTABLE

inline constexpr int kVectorBytes = static_cast<int>(kLanes<hn::ScalableTag<std::uint8_t>>);

// A wider vector would come from more rows than L1 has ways.
inline constexpr int kBandVector = std::min(kVectorBytes, 32);

template <int kWidth>
using Lane = hwy::UnsignedFromSize<std::min(kWidth, 8)>;

template <int kBytes>
using Bytes = hn::CappedTag<std::uint8_t, kBytes>;

// Conjugates a vector of whole elements if E asks for it. The sign of the imaginary part is the top
// bit of an element.
template <class E, class D>
HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> v) {
  if constexpr (!E::kConjugate) {
    return v;
  } else if constexpr (E::kWidth == 16) {
    return hn::Xor(v, hn::ShiftLeft<63>(hn::Iota(d, 0)));
  } else {
    return hn::Xor(v, hn::Set(d, Lane<E::kWidth>{1} << (8 * E::kWidth - 1)));
  }
}

// Loads one vector whose 16-byte parts come from `row(first)`, `row(first + apart)` and so on.
// Loads do the work of the shuffles between parts, which are the slow ones.
template <int kBytes>
HWY_INLINE hn::Vec<Bytes<kBytes>> load_parts(const auto& row, int first, int apart) {
  if constexpr (kBytes == 16) {
    return hn::LoadU(Bytes<16>(), reinterpret_cast<const std::uint8_t*>(row(first)));
  } else {
    return hn::Combine(Bytes<kBytes>(),
                       load_parts<kBytes / 2>(row, first + kBytes / 32 * apart, apart),
                       load_parts<kBytes / 2>(row, first, apart));
  }
}

template <class D>
HWY_INLINE hn::Vec<D> load_vector(D d, const std::byte* from) {
  const hn::Repartition<std::uint8_t, D> bytes;
  return hn::BitCast(d, hn::LoadU(bytes, reinterpret_cast<const std::uint8_t*>(from)));
}

template <class D>
HWY_INLINE void store_vector(hn::Vec<D> v, D /*d*/, std::byte* to) {
  const hn::Repartition<std::uint8_t, D> bytes;
  hn::StoreU(hn::BitCast(bytes, v), bytes, reinterpret_cast<std::uint8_t*>(to));
}

// Interleaves the lanes of kCount vectors, separately in each 16 bytes. Each perfect shuffle moves
// one bit of the row index into the column index.
template <int kCount, class D>
HWY_INLINE void interleave(D d, hn::Vec<D>* rows) {
#pragma GCC unroll 4
  for (int done = 1; done < kCount; done *= 2) {
    hn::Vec<D> before[kCount];
#pragma GCC unroll 16
    for (int i = 0; i < kCount; ++i) before[i] = rows[i];
#pragma GCC unroll 8
    for (int i = 0; i < kCount / 2; ++i) {
      rows[2 * i] = hn::InterleaveLower(d, before[i], before[i + kCount / 2]);
      rows[2 * i + 1] = hn::InterleaveUpper(d, before[i], before[i + kCount / 2]);
    }
  }
}

// Transposes kBytes / kWidth rows of 16 bytes, which are at `row(i)`, into 16 / kWidth rows of
// kBytes, and stores the first `count` of those.
template <class E, int kBytes>
HWY_INLINE void transpose_in_registers(const auto& row, std::byte* to, std::int64_t to_stride,
                                       std::int64_t count = 16) {
  constexpr int kWidth = E::kWidth;
  constexpr int kSide = 16 / kWidth;
  const hn::Repartition<Lane<kWidth>, Bytes<kBytes>> d;
  // A std::array would not do: its constructor is compiled for no target, so it cannot inline the
  // constructor of NEON's vectors.
  hn::Vec<decltype(d)> rows[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] = hn::BitCast(d, load_parts<kBytes>(row, i, kSide));
  }
  interleave<kSide>(d, rows);
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    if (i < count) store_vector(finish<E>(d, rows[i]), d, to + i * to_stride);
  }
}

// So many rows of elements of 3, 6 or 12 bytes fill three quarters of a vector.
template <class E>
inline constexpr int kTripleRows = kBandVector / 4 * 3 / E::kWidth;

// Transposes 48 bytes of each of those rows. Each 12 bytes are spread over 16, so that they can be
// transposed as words, and are then packed again. A store leaves up to 8 bytes of rubbish.
template <class E>
HWY_INLINE void transpose_triples(const auto& row, std::byte* to, std::int64_t to_stride) {
  constexpr int kSide = 12 / E::kWidth;
  // The third table spreads the last piece, whose load starts early so as not to run past the row.
  static constexpr auto kTables = [] {
    std::array<std::array<std::uint8_t, 32>, 3> tables{};
    for (int i = 0; i < 24; ++i) {
      const int spread = i / E::kWidth * (16 / kSide) + i % E::kWidth;
      tables[0][i / 12 * 16 + i % 12] = spread % 16;
      tables[1][spread] = i % 12;
      tables[2][spread] = i % 12 + 4;
    }
    return tables;
  }();
  const Bytes<kBandVector> bytes;
  const hn::Repartition<Lane<16 / kSide>, decltype(bytes)> d;
  const auto shuffle = [&](auto v, int table) HWY_ATTR {
    if (kSide == 1 && table < 2) return hn::BitCast(bytes, v);
    return hn::TableLookupBytes(hn::BitCast(bytes, v), hn::LoadU(bytes, kTables[table].data()));
  };
#pragma GCC unroll 4
  for (int piece = 0; piece < 4; ++piece) {
    const auto place = [&](int i) HWY_ATTR { return row(i) + std::min(12 * piece, 32); };
    hn::Vec<decltype(d)> v[kSide];
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i) {
      v[i] = hn::BitCast(d, shuffle(load_parts<kBandVector>(place, i, kSide), 1 + piece / 3));
    }
    interleave<kSide>(d, v);
#pragma GCC unroll 4
    for (int i = 0; i < kSide; ++i, to += to_stride) {
      static constexpr std::array<std::int32_t, 8> kOrder{0, 1, 2, kBandVector > 16 ? 4 : 3, 5, 6};
      const hn::Repartition<std::uint32_t, decltype(bytes)> words;
      store_vector(hn::TableLookupLanes(hn::BitCast(words, shuffle(v[i], 0)),
                                        hn::SetTableIndices(words, kOrder.data())),
                   words, to);
    }
  }
}

#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// This is the smallest step of a transpose, which rearranges a few vectors in registers.

#if defined(LANEWISE_PERMUTE_TRANSPOSE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#undef LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#else
#define LANEWISE_PERMUTE_TRANSPOSE_INL_H_
#endif

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Kernels depend only on the width of an element and on whether they conjugate it.
template <int kBytes, bool kConjugates = false>
struct Element {
  static constexpr int kWidth = kBytes;
  static constexpr bool kConjugate = kConjugates;
};

// Returns `choose(Element<width, conjugate>())`, or null if there is no such element.
template <class Choose>
auto for_element(std::int64_t width, bool conjugate, const Choose& choose) {
  switch (width) {
    case 1:
      return choose(Element<1>());
    case 2:
      return choose(Element<2>());
    case 4:
      return conjugate ? choose(Element<4, true>()) : choose(Element<4>());
    case 8:
      return conjugate ? choose(Element<8, true>()) : choose(Element<8>());
    case 16:
      return conjugate ? choose(Element<16, true>()) : choose(Element<16>());
    default:
      return decltype(choose(Element<1>())){};
  }
}

template <class E>
HWY_INLINE void move_element(std::byte* to, const std::byte* from) {
  if constexpr (E::kConjugate) {
    using Word = hwy::UnsignedFromSize<std::min(E::kWidth, 8)>;
    constexpr int kLast = E::kWidth - sizeof(Word);
    Word word = 0;
    std::memcpy(&word, from + kLast, sizeof word);
    word ^= Word{1} << (8 * sizeof word - 1);
    std::memcpy(to, from, kLast);
    std::memcpy(to + kLast, &word, sizeof word);
  } else {
    std::memcpy(to, from, E::kWidth);
  }
}

#if !LANEWISE_PORTABLE

inline constexpr int kVectorBytes = static_cast<int>(kLanes<hn::ScalableTag<std::uint8_t>>);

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
// kBytes.
template <class E, int kBytes>
HWY_INLINE void transpose_in_registers(const auto& row, std::byte* to, std::int64_t to_stride) {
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
  for (int i = 0; i < kSide; ++i) store_vector(finish<E>(d, rows[i]), d, to + i * to_stride);
}

#endif

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

#include "tensor_ops/compress/kernels.h"

#include <bit>
#include <span>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/compress/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These need the header above.
#include "simd/compress-inl.h"
#include "simd/masks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

HWY_INLINE std::uint64_t word_of(const std::byte* bools) {
  const ByteTag d;
  return ~mask_word(d, [&](std::int64_t i) HWY_ATTR {
    return hn::Eq(hn::LoadU(d, reinterpret_cast<const std::uint8_t*>(bools + i)), hn::Zero(d));
  });
}

std::uint64_t padded_word_of(const std::byte* bools, std::int64_t size) {
  std::array<std::byte, kWordBits> padded{};
  std::memcpy(padded.data(), bools, size);
  return word_of(padded.data());
}

std::int64_t count_bools(const std::byte* bools, std::int64_t size) {
  std::int64_t count = 0;
  std::int64_t i = 0;
  for (; i + kWordBits <= size; i += kWordBits) count += __builtin_popcountll(word_of(bools + i));
  return count + __builtin_popcountll(padded_word_of(bools + i, size - i));
}

std::int64_t count_bits(const std::byte* bits, std::int64_t size) {
  std::int64_t count = 0;
  std::int64_t i = 0;
#pragma GCC unroll 4
  for (; i + 8 <= size; i += 8) {
    std::uint64_t word = 0;
    std::memcpy(&word, bits + i, sizeof word);
    count += __builtin_popcountll(word);
  }
  for (; i < size; ++i) count += __builtin_popcount(static_cast<unsigned>(bits[i]));
  return count;
}

void pack(const std::byte* bools, std::int64_t size, std::byte* bits) {
  std::int64_t i = 0;
  for (; i + kWordBits <= size; i += kWordBits) {
    const std::uint64_t word = word_of(bools + i);
    std::memcpy(bits + i / 8, &word, sizeof word);
  }
  const std::uint64_t word = padded_word_of(bools + i, size - i);
  std::memcpy(bits + i / 8, &word, (size - i + 7) / 8);
}

// Copies a row of kPiece to 2 * kPiece bytes as two pieces that overlap, or as one if kExact. A
// kPiece of 0 stands for any width.
template <std::int64_t kPiece, bool kExact>
HWY_INLINE void copy_row(std::byte* to, const std::byte* from, std::int64_t width) {
  std::memcpy(to, from, kPiece > 0 ? kPiece : width);
  if constexpr (!kExact) std::memcpy(to + width - kPiece, from + width - kPiece, kPiece);
}

constexpr std::int64_t kBlockWords = 4;
using Words = std::span<const std::uint64_t>;

#if !LANEWISE_PORTABLE
using Lanes = hn::ScalableTag<std::uint32_t>;

// Packs the lanes that `words` choose from those of `vector_at(first, i)`, which start at lane
// `first + i`. It may overwrite as many lanes of `to` as the words have bits.
template <class VectorAt>
HWY_INLINE void keep_lanes(Words words, void* to, const VectorAt& vector_at) {
  constexpr std::int64_t kCount = kLanes<Lanes>;
  auto* end = static_cast<std::uint8_t*>(to);
  for (std::int64_t first = 0; const std::uint64_t word : words) {
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kWordBits; i += kCount) {
      const std::uint64_t bits = word >> i & ((1U << kCount) - 1);
      const auto kept = compress(Lanes(), vector_at(first, i), bits);
      hn::StoreU(hn::BitCast(ByteTag(), kept), ByteTag(), end);
      end += std::int64_t{4} * __builtin_popcountll(bits);
    }
    first += kWordBits;
  }
}
#endif

// Copies the rows that up to kBlockWords words choose, from row `first` on, and returns the end of
// the copies.
template <std::int64_t kPiece, bool kExact>
HWY_INLINE std::byte* keep_block(Words words, const Rows& rows, std::int64_t first, std::byte* to,
                                 [[maybe_unused]] const std::byte* limit) {
  const std::byte* const from = rows.first + first * rows.stride;
  const bool adjacent = rows.stride == rows.width;
  const std::int64_t count = kWordBits * std::ssize(words);
  std::int64_t kept = 0;
  for (const std::uint64_t word : words) kept += __builtin_popcountll(word);
  std::byte* const end = to + kept * rows.width;
  if (kept == count && adjacent) {
    std::memcpy(to, from, end - to);
    return end;
  }
#if !LANEWISE_PORTABLE
  if (kPiece == 4 && kExact && adjacent && count < kept * kLanes<Lanes> &&
      first + count <= rows.count && limit - to >= 4 * count) {
    const auto* const bytes = reinterpret_cast<const std::uint8_t*>(from);
    keep_lanes(words, to, [=](std::int64_t row, std::int64_t i) HWY_ATTR {
      return hn::BitCast(Lanes(), hn::LoadU(ByteTag(), bytes + 4 * (row + i)));
    });
    return end;
  }
  // A loop over a word's bits ends unpredictably, so in cache it is faster to list the rows first.
  if (!rows.from_memory && kept > std::ssize(words)) {
    std::array<std::uint32_t, kBlockWords * kWordBits> list;
    keep_lanes(words, list.data(), [](std::int64_t row, std::int64_t i) HWY_ATTR {
      return hn::Add(hn::Set(Lanes(), static_cast<std::uint32_t>(row)),
                     hn::Iota(Lanes(), static_cast<std::uint32_t>(i)));
    });
#pragma GCC unroll 4
    for (std::int64_t i = 0; i < kept; ++i, to += rows.width) {
      copy_row<kPiece, kExact>(to, from + list[i] * rows.stride, rows.width);
    }
    return end;
  }
#endif
  for (std::int64_t row = 0; std::uint64_t word : words) {
    for (; word != 0; word &= word - 1, to += rows.width) {
      copy_row<kPiece, kExact>(to, from + (row + __builtin_ctzll(word)) * rows.stride, rows.width);
    }
    row += kWordBits;
  }
  return end;
}

// Rows from memory are read at four places in turn, which hides its latency. `rows` is a copy, so
// that the compiler knows that no store changes it.
template <std::int64_t kPiece, bool kExact>
void keep_rows(const std::uint64_t* words, const Rows rows, std::byte* to, const std::byte* limit) {
  constexpr std::int64_t kPlaces = 4;
  const std::int64_t count = (rows.count + kWordBits - 1) / kWordBits;
  if (!rows.from_memory) {
    for (std::int64_t i = 0; i < count; i += kBlockWords) {
      const Words block(words + i, std::min(kBlockWords, count - i));
      to = keep_block<kPiece, kExact>(block, rows, i * kWordBits, to, limit);
    }
    return;
  }
  const std::int64_t part = (count + kPlaces - 1) / kPlaces;
  std::array<std::byte*, kPlaces> next{to};
  std::array<const std::byte*, kPlaces> limits{limit, limit, limit, limit};
  for (std::int64_t place = 1; place * part < count; ++place) {
    const auto* before = reinterpret_cast<const std::byte*>(words + (place - 1) * part);
    limits[place - 1] = next[place] = next[place - 1] + count_bits(before, 8 * part) * rows.width;
  }
  for (std::int64_t first = 0; first < part; ++first) {
    for (std::int64_t place = 0, i = first; i < count; ++place, i += part) {
      next[place] = keep_block<kPiece, kExact>({words + i, 1}, rows, i * kWordBits, next[place],
                                               limits[place]);
    }
  }
}

void keep(const std::uint64_t* words, const Rows& rows, std::byte* to, const std::byte* limit) {
  static constexpr std::array kExact{keep_rows<1, true>, keep_rows<2, true>, keep_rows<4, true>,
                                     keep_rows<8, true>, keep_rows<16, true>};
  static constexpr std::array kInTwo{keep_rows<2, false>, keep_rows<4, false>, keep_rows<8, false>,
                                     keep_rows<16, false>, keep_rows<32, false>};
  const auto width = static_cast<std::uint64_t>(rows.width);
  const auto kernel = width > 64 ? keep_rows<0, true>
                      : width <= 16 && std::has_single_bit(width)
                          ? kExact[std::countr_zero(width)]
                          : kInTwo[std::bit_width(width - 1) - 2];
  kernel(words, rows, to, limit);
}

}  // namespace

CompressKernels choose_compress_kernels() { return {count_bools, count_bits, pack, keep}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

CompressKernels compress_kernels(Isa isa) {
  return LANEWISE_DISPATCH(isa, choose_compress_kernels)();
}

}  // namespace lanewise::detail
#endif

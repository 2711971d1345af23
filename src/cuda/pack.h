#pragma once

// These helpers hold elements in registers, and move them to and from memory.

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "cuda/layer.h"

namespace lanewise::detail::gpu {

inline constexpr int kVectorBytes = 16;  // This is the widest load or store of one thread.

struct alignas(16) Bits128 {
  std::uint64_t low;
  std::uint64_t high;
};

// Calls `body` with a value of the unsigned type of that many bytes: 1, 2, 4 or 8.
template <class Body>
void with_word(std::int64_t width, const Body& body) {
  if (width == 1) return body(std::uint8_t{});
  if (width == 2) return body(std::uint16_t{});
  if (width == 4) return body(std::uint32_t{});
  body(std::uint64_t{});
}

// Works like with_word(), and also takes a width of 16 bytes.
template <class Body>
void with_any_word(std::int64_t width, const Body& body) {
  if (width == 16) return body(Bits128{});
  with_word(width, body);
}

template <class T>
using WordOf = std::conditional_t<sizeof(T) == 2, std::uint16_t,
                                  std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>>;

template <class To, class From>
LANEWISE_DEVICE To bits_as(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

// Arithmetic on a float is done in this type. The next two functions convert to and from it.
template <class T>
using Wide = std::conditional_t<sizeof(T) == 2, float, T>;

template <class T>
LANEWISE_DEVICE Wide<T> value_of(WordOf<T> word) {
  if constexpr (sizeof(T) == 2) {
    return to_float(T{word});
  } else {
    return bits_as<T>(word);
  }
}

template <class T>
LANEWISE_DEVICE WordOf<T> nearest(Wide<T> value) {
  if constexpr (std::is_same_v<T, Float16>) {
    return nearest_float16(value).bits;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return nearest_bfloat16(value).bits;
  } else {
    return bits_as<WordOf<T>>(value);
  }
}

// A pack holds adjacent words. Narrow ones share 32-bit registers, so an index must be a constant
// once loops are unrolled; any other would put the pack in local memory.
template <class Word, int kCount>
struct alignas(std::min<std::size_t>(kVectorBytes, sizeof(Word) * kCount)) Pack {
  static constexpr int kPerUnit = sizeof(Word) < 4 && kCount > 1 ? 4 / sizeof(Word) : 1;
  using Unit = std::conditional_t<kPerUnit == 1, Word, std::uint32_t>;

  Unit units[kCount / kPerUnit];

  LANEWISE_DEVICE Word operator[](int i) const {
    if constexpr (kPerUnit == 1) {
      return units[i];
    } else {
      return static_cast<Word>(units[i / kPerUnit] >> (i % kPerUnit * 8 * sizeof(Word)));
    }
  }

  // Sets a word that is still zero.
  LANEWISE_DEVICE void fill(int i, Word word) {
    if constexpr (kPerUnit == 1) {
      units[i] = word;
    } else {
      units[i / kPerUnit] |= Unit{word} << (i % kPerUnit * 8 * sizeof(Word));
    }
  }
};

template <class T>
LANEWISE_DEVICE bool aligned_for(const std::byte* address) {
  return reinterpret_cast<std::uintptr_t>(address) % alignof(T) == 0;
}

// These two take an address of any alignment, although a GPU faults on a misaligned access.
template <class Word>
LANEWISE_DEVICE Word load_anywhere(const std::byte* address) {
  if (aligned_for<Word>(address)) return load<Word>(address);
  if constexpr (std::is_same_v<Word, Bits128>) {
    return {load_anywhere<std::uint64_t>(address), load_anywhere<std::uint64_t>(address + 8)};
  } else {
    Word word = 0;
    LANEWISE_NO_UNROLL
    for (int i = sizeof(Word); i-- > 0;) word = word << 8 | load<std::uint8_t>(address + i);
    return word;
  }
}

template <class Word>
LANEWISE_DEVICE void store_anywhere(std::byte* address, Word word) {
  if (aligned_for<Word>(address)) return store(address, word);
  if constexpr (std::is_same_v<Word, Bits128>) {
    store_anywhere(address, word.low);
    store_anywhere(address + 8, word.high);
  } else {
    LANEWISE_NO_UNROLL
    for (std::size_t i = 0; i < sizeof(Word); ++i) {
      store(address + i, static_cast<std::uint8_t>(word >> 8 * i));
    }
  }
}

// Finds the greatest power of two, up to kVectorBytes, that divides all of these addresses and
// sizes.
class Alignment {
 public:
  Alignment& add(std::int64_t bytes) {
    bits_ |= static_cast<std::uint64_t>(bytes);
    return *this;
  }
  Alignment& add(const void* address) { return add(reinterpret_cast<std::intptr_t>(address)); }
  int bytes() const { return static_cast<int>(bits_ & -bits_); }

 private:
  std::uint64_t bits_ = kVectorBytes;
};

}  // namespace lanewise::detail::gpu

#include "grouping/sort.h"

#include <bit>
#include <numeric>
#include <utility>

#include "core/ranges.h"

namespace lanewise::detail {
namespace {

// With digits of this many bits, the cache lines that the buckets are filling just about fit L1.
constexpr int kMostDigitBits = 10;

// The lower half of this word is a digit, and its upper half counts the earlier entries that have
// it.
struct Counted {
  std::uint16_t digit;
  std::uint16_t earlier;
};

// Counts a chunk's digits, and makes each a Counted.
void count_digits(std::uint32_t* digits, std::int64_t count, std::uint32_t* counts,
                  std::int64_t buckets) {
  std::fill_n(counts, buckets, 0);
  auto* const counted = reinterpret_cast<Counted*>(digits);
  for_each_index(digits, count, [=](std::int64_t i, std::int64_t digit) {
    counted[i].earlier = static_cast<std::uint16_t>(counts[digit]++);
  });
}

// Replaces each Counted by its entry's position in the sorted order.
void place_digits(std::uint32_t* digits, std::int64_t count, const std::uint32_t* starts) {
  const auto* const counted = reinterpret_cast<const Counted*>(digits);
#pragma GCC unroll 8
  for (std::int64_t i = 0; i < count; ++i)
    digits[i] = starts[counted[i].digit] + counted[i].earlier;
}

void extract_digits(Keys keys, std::int64_t count, int shift, std::uint32_t mask,
                    std::uint32_t* digits) {
  for (std::int64_t i = 0; i < count; ++i) {
    digits[i] = static_cast<std::uint32_t>(keys[i] >> shift) & mask;
  }
}

}  // namespace

std::int64_t chunk_size() {
  const auto fitting = static_cast<std::uint64_t>(cache_sizes().l2) / (2 * sizeof(std::uint32_t));
  return std::clamp<std::int64_t>(std::bit_floor(fitting), 1 << 11, 1 << 16);
}

Partition::Partition(ScratchLayout& layout, std::int64_t entries)
    : chunk_size_(chunk_size()),
      chunks_(ceil_div(entries, chunk_size_)),
      starts_(layout.take<std::uint32_t>(chunks_ * (most_parts() + 2))) {}

void Partition::place(std::int64_t chunk, std::uint32_t* parts, std::int64_t count) const {
  std::uint32_t* const starts = starts_ + chunk * (parts_ + 1);
  count_digits(parts, count, starts, parts_ + 1);
  std::exclusive_scan(starts, starts + parts_ + 1, starts, 0U);
  place_digits(parts, count, starts);
}

void Partition::keep(std::int64_t chunk, std::int64_t count) const {
  starts_[2 * chunk] = 0;
  starts_[2 * chunk + 1] = static_cast<std::uint32_t>(count);
}

KeySort::KeySort(ScratchLayout& layout, std::int64_t most_keys, int bits)
    : bits_(bits),
      keys_{Keys(layout, most_keys, bits > 32), Keys(layout, most_keys, bits > 32)},
      index_{take_words(layout, most_keys), take_words(layout, most_keys)},
      places_(take_words(layout, most_keys)),
      starts_(layout.take<std::uint32_t>(ceil_div(most_keys, chunk_size()) << kMostDigitBits)) {}

KeySort::Result KeySort::operator()(Keys keys, std::int64_t count, int threads) const {
  const int widest =
      std::clamp<int>(std::bit_width(static_cast<std::uint64_t>(count)), 4, kMostDigitBits);
  const int passes = std::max(1, (bits_ + widest - 1) / widest);
  const int digit_bits = (bits_ + passes - 1) / passes;
  const std::int64_t buckets = std::int64_t{1} << digit_bits;
  const std::int64_t chunk = chunk_size();
  const std::int64_t cells = ceil_div(count, chunk) * buckets;
  for (int pass = 0; pass < passes; ++pass) {
    std::uint32_t* const index = index_[1 - pass % 2];
    for_each_range(threads, count, chunk, [&](std::int64_t begin, std::int64_t end) {
      if (pass == 0) std::iota(index + begin, index + end, static_cast<std::uint32_t>(begin));
      extract_digits(keys + begin, end - begin, pass * digit_bits, buckets - 1, places_ + begin);
      count_digits(places_ + begin, end - begin, starts_ + begin / chunk * buckets, buckets);
    });
    std::uint32_t next = 0;
    for (std::int64_t digit = 0; digit < buckets; ++digit) {
      for (std::int64_t i = digit; i < cells; i += buckets) next += std::exchange(starts_[i], next);
    }
    for_each_range(threads, count, chunk, [&](std::int64_t begin, std::int64_t end) {
      place_digits(places_ + begin, end - begin, starts_ + begin / chunk * buckets);
      const auto move = [&](const std::uint32_t* from, std::uint32_t* to) {
        scatter(from + begin, places_ + begin, end - begin, to);
      };
      keys.for_each_half(keys_[pass % 2], move);
      move(index, index_[pass % 2]);
    });
    keys = keys_[pass % 2];
  }
  return {keys, index_[1 - passes % 2], places_};
}

}  // namespace lanewise::detail

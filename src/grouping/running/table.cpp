#include "grouping/running/table.h"

#include <bit>
#include <cstring>
#include <new>

#include "core/prefetch.h"
#include "core/ranges.h"
#include "grouping/running/archive.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/running/table.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Bucket = KeyTable::Bucket;

// The hash's highest bits choose the bucket, so a table that doubles is written almost in order.
// Each word is mixed after its product, since a product alone crowds the keys of some evenly spaced
// rows.
HWY_INLINE void find_homes(const KeyBlock& keys, std::int64_t buckets, std::uint32_t* homes) {
  const auto mix = [](Vector hash, std::uint32_t factor) HWY_ATTR {
    return hn::Mul(hn::Xor(hash, hn::ShiftRight<15>(hash)), all(factor));
  };
  const Vector shift = all(32 - std::countr_zero(static_cast<std::uint64_t>(buckets)));
  for (std::int64_t i = 0; i < keys.count; i += kStep) {
    Vector hash = hn::Mul(load(&keys.word[0][i]), all(0x9E3779B1));
    hash = hn::Add(mix(hash, 0x85EBCA6B), hn::Mul(load(&keys.word[1][i]), all(0x27D4EB2F)));
    hash = hn::Add(mix(hash, 0xC2B2AE35), load(&keys.word[2][i]));
    hn::StoreU(hn::Shr(mix(hn::Mul(hash, all(0x2C1B3C6D)), 0x297A2D39), shift), du, homes + i);
  }
}

// `place` stores keys that are not in the table under the numbers that they come with.
// `insert` stores the whole bucket of every key, because whether a key is new is often too random
// to branch on. `revisit` does branch, for keys that are nearly all known.
enum class Probe : std::uint8_t { find, insert, revisit, place };

// Returns the new size.
template <Probe kProbe>
std::uint32_t probe(Bucket* table, std::int64_t buckets, std::uint32_t size, KeyBlock& keys) {
  constexpr std::int64_t kAhead = 48;
  const hn::CappedTag<std::uint32_t, Bucket::kSize> d;
  constexpr std::int64_t kSlots = kLanes<decltype(d)>;
  const std::int64_t count = keys.count;
  alignas(64) KeyBlock::Words homes;
  find_homes(keys, buckets, homes.data());
  std::fill_n(&homes[count], kAhead, 0);
  for (std::int64_t i = 0; kProbe != Probe::place && i < kAhead; ++i) prefetch(table + homes[i]);
  for (std::int64_t i = 0; i < count; ++i) {
    if constexpr (kProbe != Probe::place) {
      prefetch(table + homes[i + kAhead]);
      // Once a bucket has arrived, it shows whether the next may be needed.
      const Bucket* const soon = table + homes[i + kAhead / 3];
      prefetch(soon, soon->is_full() ? sizeof(Bucket) : 0);
    }
    const auto x = hn::Set(d, keys.word[0][i]);
    const auto y = hn::Set(d, keys.word[1][i]);
    const auto z = hn::Set(d, keys.word[2][i]);
    std::int64_t home = homes[i];
    const auto word = [&](int w, std::int64_t slot)
                          HWY_ATTR { return hn::LoadU(d, &table[home].word[w][slot]); };
    std::uint64_t fits = 0;
    for (;; home = (home + 1) & (buckets - 1)) {
      for (std::int64_t s = 0; s < Bucket::kSize; s += kSlots) {
        auto other = hn::Or(hn::Xor(word(0, s), x), hn::Xor(word(1, s), y));
        other = hn::Min(hn::Or(other, hn::Xor(word(2, s), z)), word(3, s));
        fits |= mask_bits(d, hn::Eq(kProbe == Probe::place ? word(3, s) : other, hn::Zero(d))) << s;
      }
      if (HWY_LIKELY(fits != 0)) break;
    }
    const auto slot = static_cast<std::uint32_t>(std::countr_zero(fits));
    std::uint32_t stored = kProbe == Probe::place ? keys.number[i] + 1 : table[home].word[3][slot];
    if (kProbe == Probe::revisit && HWY_LIKELY(stored != 0)) {
      keys.number[i] = stored - 1;
      continue;
    }
    if constexpr (kProbe == Probe::insert || kProbe == Probe::revisit) {
      const std::uint32_t fresh = stored == 0 ? 1 : 0;
      size += fresh;
      stored |= size & -fresh;
    }
    keys.number[i] = stored - 1;
    for (std::int64_t s = 0; kProbe != Probe::find && s < Bucket::kSize; s += kSlots) {
      const auto own = hn::Eq(hn::Iota(d, static_cast<std::uint32_t>(s)), hn::Set(d, slot));
      const auto put = [&](int w, auto value) HWY_ATTR {
        hn::StoreU(hn::IfThenElse(own, value, word(w, s)), d, &table[home].word[w][s]);
      };
      put(0, x);
      put(1, y);
      put(2, z);
      put(3, hn::Set(d, stored));
    }
  }
  return size;
}

}  // namespace

auto choose_find() { return probe<Probe::find>; }
auto choose_insert(bool revisits) {
  return revisits ? probe<Probe::revisit> : probe<Probe::insert>;
}
auto choose_place() { return probe<Probe::place>; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

using Bucket = KeyTable::Bucket;

constexpr std::int64_t kBlockBuckets = KeyBlock::kSize / Bucket::kSize;
// Beyond this load of 5/8, too many keys miss their own bucket.
constexpr std::int64_t most_keys(std::int64_t buckets) { return buckets * Bucket::kSize * 5 / 8; }

void copy_entries(const Bucket* buckets, std::int64_t count, KeyBlock& keys) {
  std::int64_t size = 0;
  for (const Bucket& bucket : std::span(buckets, count)) {
    auto numbers = bucket.word[3];
    const std::int64_t used = Bucket::kSize - std::ranges::count(numbers, 0U);
    for (std::uint32_t& number : numbers) --number;
    for (int i = 0; i < 3; ++i) std::memcpy(&keys.word[i][size], &bucket.word[i], sizeof numbers);
    std::memcpy(&keys.number[size], &numbers, sizeof numbers);
    size += used;
  }
  keys.count = size;
}

}  // namespace

void KeyTable::find(KeyBlock& keys, Isa isa) const {
  if (buckets_ == 0) return keys.number.fill(kNoGroup);
  LANEWISE_DISPATCH(isa, choose_find)()(buckets(), buckets_, 0, keys);
}

void KeyTable::insert(const char* op, KeyBlock& keys, Isa isa, int threads) {
  if (keys.count == 0) return;
  if (size_ + keys.count > kMostRows) fail_value(op, "the table would have 2^31 entries or more");
  reserve(size_ + keys.count, isa, threads);
  const auto probe = LANEWISE_DISPATCH(isa, choose_insert)(revisits_);
  const std::int64_t known = size_;
  size_ = probe(buckets(), buckets_, static_cast<std::uint32_t>(known), keys);
  revisits_ = 16 * (size_ - known) < keys.count;
}

void KeyTable::reserve(std::int64_t keys, Isa isa, int threads) {
  if (keys <= most_keys(buckets_)) return;
  std::int64_t wanted = std::max(kBlockBuckets, buckets_);
  while (most_keys(wanted) < keys) wanted *= 2;
  std::shared_ptr<void> memory = allocate(wanted * std::int64_t{sizeof(Bucket)});
  auto* const table = static_cast<Bucket*>(memory.get());
  const auto place = LANEWISE_DISPATCH(isa, choose_place)();
  if (buckets_ == 0) std::fill_n(table, wanted, Bucket{});
  // The keys of a stretch between two cuts stay within that stretch of the larger table.
  for_each_range(threads, buckets_, 4 * kBlockBuckets, [&](std::int64_t first, std::int64_t end) {
    const std::int64_t growth = wanted / buckets_;
    for_each_piece(cut_after(first), cut_after(end), [&](std::int64_t at, std::int64_t count) {
      std::memset(table + at * growth, 0, count * growth * sizeof(Bucket));
    });
    KeyBlock entries{};
    for_each_piece(cut_after(first), cut_after(end), [&](std::int64_t at, std::int64_t count) {
      copy_entries(buckets() + at, count, entries);
      place(table, wanted, 0, entries);
    });
  });
  memory_ = std::move(memory);
  buckets_ = wanted;
}

std::int64_t KeyTable::cut_after(std::int64_t bucket) const {
  while (buckets()[bucket & (buckets_ - 1)].is_full()) ++bucket;
  return bucket + 1;
}

void KeyTable::for_each_piece(std::int64_t first, std::int64_t end,
                              FunctionRef<void(std::int64_t, std::int64_t)> body) const {
  for (std::int64_t count = 0; first < end; first += count) {
    const std::int64_t at = first & (buckets_ - 1);
    count = std::min({kBlockBuckets, buckets_ - at, end - first});
    body(at, count);
  }
}

// The walk starts at a cut, so each key goes back to a bucket that the walk has reached.
void KeyTable::renumber(FunctionRef<void(KeyBlock&)> change, Isa isa) noexcept {
  if (size_ == 0) return;
  const auto place = LANEWISE_DISPATCH(isa, choose_place)();
  const std::int64_t start = cut_after(0);
  size_ = 0;
  KeyBlock keys{};
  for_each_piece(start, start + buckets_, [&](std::int64_t first, std::int64_t count) {
    copy_entries(buckets() + first, count, keys);
    std::fill_n(buckets() + first, count, Bucket{});
    change(keys);
    for (std::int64_t i = 0, all = std::exchange(keys.count, 0); i < all; ++i) {
      if (keys.number[i] == kNoGroup) continue;
      keys.push({keys.word[0][i], keys.word[1][i], keys.word[2][i]}, keys.number[i]);
    }
    place(buckets(), buckets_, 0, keys);
    size_ += keys.count;
  });
  shrink(isa);
}

void KeyTable::shrink(Isa isa) noexcept {
  const std::int64_t room = 2 * size_ + KeyBlock::kSize;
  if (4 * room > most_keys(buckets_)) return;
  KeyTable smaller;
  try {
    smaller.reserve(room, isa, 1);
  } catch (const std::bad_alloc&) {
    return;  // The large table still serves.
  }
  const auto place = LANEWISE_DISPATCH(isa, choose_place)();
  for_each([&](KeyBlock& keys) { place(smaller.buckets(), smaller.buckets_, 0, keys); });
  smaller.size_ = size_;
  *this = std::move(smaller);
}

void KeyTable::for_each(FunctionRef<void(KeyBlock&)> body) const {
  KeyBlock keys{};
  for (std::int64_t first = 0; first < buckets_; first += kBlockBuckets) {
    copy_entries(buckets() + first, kBlockBuckets, keys);
    body(keys);
  }
}

void KeyTable::write_keys(std::uint32_t* keys) const {
  for_each([=](const KeyBlock& entries) {
    for (std::int64_t i = 0; i < entries.count; ++i) {
      prefetch(keys, 12 * std::int64_t{entries.number[i + 32]});
      std::uint32_t* const key = keys + 3 * std::int64_t{entries.number[i]};
      for (int w = 0; w < 3; ++w) key[w] = entries.word[w][i];
    }
  });
}

void KeyTable::transfer(Archive& archive, Isa isa) {
  const std::int64_t count = archive.count(size_, 12);
  archive.require(count <= kMostRows - KeyBlock::kSize);
  std::vector<std::uint32_t> words(3 * count);
  if (!archive.reads()) write_keys(words.data());
  archive.bytes(words.data(), 12 * count);
  if (!archive.reads()) return;
  reserve(count, isa, 1);
  KeyBlock keys{};
  for (std::int64_t i = 0; i < count; ++i) {
    keys.push({words[3 * i], words[3 * i + 1], words[3 * i + 2]});
    if (keys.count < KeyBlock::kSize && i + 1 < count) continue;
    insert("", keys, isa, 1);
    keys.count = 0;
  }
  archive.require(size_ == count);
}

}  // namespace lanewise::detail
#endif

#include "point_ops/sparse_conv/map_kernels.h"

#include <bit>

#include "point_ops/sparse_conv/table.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/sparse_conv/map_kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/compress-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Words = hn::ScalableTag<std::uint32_t>;
constexpr std::int64_t kWords = kLanes<Words>;

std::array<SparseCell, 2> bounds(const SparseCell* cells, std::int64_t count) {
  const hn::CappedTag<std::int32_t, 4> d;
  std::array<SparseCell, 2> result{};
  for (int axis = 0; axis < 4; axis += kLanes<decltype(d)>) {
    auto lowest = hn::LoadU(d, &cells[0][axis]);
    auto highest = lowest;
    for (std::int64_t i = 1; i < count; ++i) {
      lowest = hn::Min(lowest, hn::LoadU(d, &cells[i][axis]));
      highest = hn::Max(highest, hn::LoadU(d, &cells[i][axis]));
    }
    hn::StoreU(lowest, d, &result[0][axis]);
    hn::StoreU(highest, d, &result[1][axis]);
  }
  return result;
}

// The compiler vectorizes this loop.
template <class Key>
void write_keys_as(const BoxKeys box, std::int64_t count, std::uint32_t* __restrict low,
                   std::uint32_t* __restrict high) {
  for (std::int64_t i = 0; i < count; ++i) {
    Key key = 0;
    std::uint32_t inside = 1;
#pragma GCC unroll 4
    for (int axis = 0; axis < 4; ++axis) {
      const std::uint32_t at = box.cells[axis][i] - box.corner[axis];
      inside &= at < box.sides[axis] ? 1 : 0;
      key += axis < 3 ? at * static_cast<Key>(box.steps[axis]) : at;
    }
    key = inside != 0 ? key : static_cast<Key>(box.outside);
    low[i] = static_cast<std::uint32_t>(key);
    if constexpr (sizeof key == 8) high[i] = static_cast<std::uint32_t>(key >> 32);
  }
}

void write_keys(const BoxKeys& box, std::int64_t count, Keys keys) {
  const auto write =
      keys.high != nullptr ? write_keys_as<std::uint64_t> : write_keys_as<std::uint32_t>;
  write(box, count, keys.low, keys.high);
}

// For each slot, `places` gets the position of the first cell that is not below the first tap's,
// and `hits` gets a bit for each tap that has a cell.
//
// Both lists ascend, so a vector of slots needs only a short stretch of cells. Each of them is
// compared with all the lanes, by the lower halves of the keys.
void locate(const Search& search, std::uint32_t* places, std::uint32_t* hits) {
  constexpr std::int64_t kBatch = std::max<std::int64_t>(kWords, 4);
  const Words d;
  const hn::RebindToSigned<Words> di;
  const auto [cells, first, outputs, count, shift, taps] = search;
  for (std::int64_t slot = 0; slot < kTileRows; ++slot) {
    places[slot] = static_cast<std::uint32_t>(outputs[slot] + shift);
  }
  std::int64_t at = first;
  for (std::int64_t slot = 0; slot < count; slot += kWords) {
    const std::int64_t lowest = outputs[slot] + shift;
    const std::int64_t highest = outputs[slot + kWords - 1] + shift + taps - 1;
    while (cells[at + kBatch - 1] < lowest) at += kBatch;
    const auto wanted = hn::LoadU(d, places + slot);
    auto place = hn::Set(d, static_cast<std::uint32_t>(at));
    auto hit = hn::Zero(d);
    const std::int64_t* next = cells + at;
    do {
#pragma GCC unroll 4
      for (int i = 0; i < kBatch; ++i) {
        const auto gap = hn::Sub(hn::Set(d, static_cast<std::uint32_t>(next[i])), wanted);
        place = hn::Sub(place, hn::BitCast(d, hn::BroadcastSignBit(hn::BitCast(di, gap))));
        hit = hn::Or(hit, hn::Shl(hn::Set(d, 1), hn::Min(gap, hn::Set(d, kWidestSearch))));
      }
      next += kBatch;
    } while (next[-1] < highest);
    hn::StoreU(place, d, places + slot);
    hn::StoreU(hit, d, hits + slot);
    if (std::max(next[-1], highest) - std::min(cells[at], lowest) > kMostRows) [[unlikely]] {
      // The differences did not fit the lanes.
      for (std::int64_t lane = slot; lane < slot + kWords; ++lane) {
        const std::int64_t key = outputs[lane] + shift;
        while (cells[at] < key) ++at;
        places[lane] = static_cast<std::uint32_t>(at);
        hits[lane] = 0;
        for (std::int64_t i = at; cells[i] < key + taps; ++i) hits[lane] |= 1U << (cells[i] - key);
      }
    }
    at = places[slot + kWords - 1];
  }
  std::fill(hits + count, hits + round_up(count, kWords), 0);
}

std::int64_t search_tile(const Search& search, std::uint32_t* inputs, std::uint8_t* slots,
                         std::uint32_t* counts) {
  const Words d;
  alignas(kCacheLine) std::array<std::uint32_t, kTileRows> places;
  alignas(kCacheLine) std::array<std::uint32_t, kTileRows> hits;
  alignas(kCacheLine) std::array<std::uint32_t, kTileRows> found_slots;
  locate(search, places.data(), hits.data());
  const std::int64_t count = search.count;
  const std::int64_t next_first = places[count - 1];

  const auto one = hn::Set(d, 1);
  for (std::int64_t tap = 0; tap < search.taps; ++tap) {
    std::int64_t found = 0;
    auto numbers = hn::Iota(d, 0);
    for (std::int64_t slot = 0; slot < count; slot += kWords) {
      const auto place = hn::LoadU(d, &places[slot]);
      const auto hit = hn::LoadU(d, &hits[slot]);
      const auto present = hn::And(hit, one);
      const std::uint64_t keep = mask_bits(d, hn::Eq(present, one));
      hn::StoreU(compress(d, place, keep), d, inputs + found);
      hn::StoreU(compress(d, numbers, keep), d, &found_slots[found]);
      found += std::popcount(keep);
      hn::StoreU(hn::Add(place, present), d, &places[slot]);
      hn::StoreU(hn::ShiftRight<1>(hit), d, &hits[slot]);
      numbers = hn::Add(numbers, hn::Set(d, kWords));
    }
    const hn::RebindToSigned<Words> di;
    const hn::Rebind<std::uint8_t, Words> d8;
    for (std::int64_t i = 0; i < found; i += kWords) {
      hn::StoreU(hn::DemoteTo(d8, hn::BitCast(di, hn::LoadU(d, &found_slots[i]))), d8, slots + i);
    }
    counts[tap] = static_cast<std::uint32_t>(found);
    inputs += found;
    slots += found;
  }
  return next_first;
}

// This is compiled for each target to get its instruction that counts bits.
std::int64_t number_keys(std::uint32_t* keys, std::int64_t count, std::uint64_t* bits,
                         std::uint32_t* ranks, std::int64_t words, std::uint32_t* distinct) {
  constexpr std::uint64_t kOne = 1;
  std::fill_n(bits, words, 0);
  for_each_in_streams(keys, count, [=](int, std::int64_t, std::uint64_t key) {
    bits[key / 64] |= kOne << key % 64;
  });
  std::uint32_t total = 0;
#pragma GCC unroll 4
  for (std::int64_t word = 0; word < words; ++word) {
    ranks[word] = total;
    total += std::popcount(bits[word]);
  }
  constexpr std::int64_t kBatch = 256;
  std::array<std::uint32_t, kBatch> batch;
  for (; count > 0; count -= kBatch, keys += kBatch) {
    const std::int64_t size = std::min(count, kBatch);
    for (std::int64_t i = 0; i < size; ++i) {
      const std::uint32_t key = batch[i] = keys[i];
      keys[i] = ranks[key / 64] + std::popcount(bits[key / 64] & ((kOne << key % 64) - 1));
    }
    for_each_index(keys, size, [=, from = batch.data()](std::int64_t i, std::int64_t rank) {
      distinct[rank] = from[i];
    });
  }
  return total;
}

std::uint32_t largest(const std::uint32_t* values, std::int64_t count) {
  const Words d;
  auto most = hn::Zero(d);
  std::int64_t i = 0;
  for (; i + kWords <= count; i += kWords) most = hn::Max(most, hn::LoadU(d, values + i));
  std::uint32_t result = hn::GetLane(hn::MaxOfLanes(d, most));
  for (; i < count; ++i) result = std::max(result, values[i]);
  return result;
}

}  // namespace

MapKernels target_map_kernels() { return {bounds, write_keys, search_tile, number_keys, largest}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

MapKernels map_kernels(Isa isa) { return LANEWISE_DISPATCH(isa, target_map_kernels)(); }

}  // namespace lanewise::detail
#endif

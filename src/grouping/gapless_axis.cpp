#include "grouping/gapless_axis.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/check.h"

namespace lanewise::detail {
namespace {

// Every coordinate is compared with each range.
constexpr std::size_t kMostRanges = 8;
// A range reaches at least this far beyond its samples, which takes in the sparse rim of a scan.
constexpr std::int64_t kLeastMargin = 2048;
// A stray costs about as much as grouping this many rows once more.
constexpr std::int64_t kStrayCost = 8;
// No coordinate gets this number, as the ranges and the strays each have at most kMostRows.
constexpr std::uint32_t kNowhere = ~std::uint32_t{0};

std::int64_t margin_for(const std::vector<std::uint32_t>& sorted) {
  if (sorted.size() < 2) return kLeastMargin;
  std::vector<std::uint32_t> gaps(sorted.size());
  std::adjacent_difference(sorted.begin(), sorted.end(), gaps.begin());
  gaps[0] = 0;
  const auto usual = gaps.begin() + (std::ssize(gaps) - 1) * 3 / 4;
  std::ranges::nth_element(gaps, usual);
  return std::max(kLeastMargin, 16 * std::int64_t{*usual});
}

}  // namespace

GaplessAxis::GaplessAxis(std::int64_t extent, std::vector<std::uint32_t> sample, std::int64_t drawn)
    : extent_(extent) {
  if (extent <= 4 * kLeastMargin) return;
  std::ranges::sort(sample);
  const std::int64_t margin = margin_for(sample);
  for (std::int64_t begin = 0, end = 1; begin < std::ssize(sample); begin = end++) {
    while (end < std::ssize(sample) && sample[end] - sample[end - 1] <= 2 * margin) ++end;
    if (end - begin == 1) continue;
    const std::int64_t first = std::max<std::int64_t>(sample[begin] - margin, 0);
    const std::int64_t size = std::min(sample[end - 1] + margin + 1, extent) - first;
    if (size > kMostRows) return;
    ranges_.push_back(
        {static_cast<std::uint32_t>(first), static_cast<std::uint32_t>(size), 0, end - begin});
  }
  std::ranges::sort(ranges_, std::greater(), &Range::samples);
  ranges_.resize(std::min(ranges_.size(), kMostRanges));
  std::int64_t size = 0;
  std::int64_t strays = std::ssize(sample);
  for (const Range& range : ranges_) {
    size += range.size;
    strays -= range.samples;
  }
  changes_ = size <= extent / 2 - 1 && strays * kStrayCost <= drawn;
}

bool GaplessAxis::in_first_range(std::span<const std::uint32_t> coordinates,
                                 const std::uint32_t* absent) const {
  if (ranges_.empty()) return false;
  const Range range = ranges_[0];
  std::uint32_t outside = 0;
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    outside |= (coordinates[i] - range.first < range.size ? 0 : kNowhere) & ~absent[i];
  }
  return outside == 0;
}

template <class Stray>
void GaplessAxis::move_ranges(std::span<const std::uint32_t> coordinates,
                              const std::uint32_t* absent, std::uint32_t* __restrict places,
                              const Stray& stray) const {
  const std::int64_t count = std::ssize(coordinates);
  std::fill_n(places, count, kNowhere);
  for (const Range range : ranges_) {
    for (std::int64_t i = 0; i < count; ++i) {
      const std::uint32_t offset = coordinates[i] - range.first;
      places[i] &= (range.place + offset) | (offset < range.size ? 0 : kNowhere);
    }
  }
  const auto is_stray = [&](std::int64_t i) { return (places[i] == kNowhere) & (absent[i] == 0); };
  int strays = 0;
  for (std::int64_t i = 0; i < count; ++i) strays += is_stray(i);
  for (std::int64_t i = 0; strays > 0; ++i) {
    if (!is_stray(i)) continue;
    stray(i);
    --strays;
  }
}

void GaplessAxis::find_strays(std::span<const std::uint32_t> coordinates,
                              const std::uint32_t* absent,
                              std::vector<std::uint32_t>& strays) const {
  if (!changes_ || in_first_range(coordinates, absent)) return;
  std::array<std::uint32_t, kBlock> places;
  move_ranges(coordinates, absent, places.data(),
              [&](std::int64_t i) { strays.push_back(coordinates[i]); });
}

// Counts the strays and the ranges' cells below a stray, or below the first cell of a range.
std::uint32_t GaplessAxis::place_of(std::uint32_t coordinate) const {
  auto place = std::ranges::lower_bound(strays_, coordinate) - strays_.begin();
  for (const Range& range : ranges_) place += range.first < coordinate ? range.size : 0;
  return static_cast<std::uint32_t>(place);
}

void GaplessAxis::set_strays(std::vector<std::uint32_t> strays) {
  if (!changes_) return;
  strays_ = std::move(strays);
  std::ranges::sort(strays_);
  strays_.erase(std::unique(strays_.begin(), strays_.end()), strays_.end());
  extent_ = std::ssize(strays_);
  for (Range& range : ranges_) {
    range.place = place_of(range.first);
    extent_ += range.size;
  }
}

void GaplessAxis::renumber(std::span<std::uint32_t> coordinates, std::uint32_t* absent) const {
  if (!changes_) return;
  if (in_first_range(coordinates, absent)) {
    const std::uint32_t shift = ranges_[0].place - ranges_[0].first;
    for (std::uint32_t& coordinate : coordinates) coordinate += shift;
    return;
  }
  std::array<std::uint32_t, kBlock> places;
  move_ranges(coordinates, absent, places.data(), [&](std::int64_t i) {
    places[i] = place_of(coordinates[i]);
    if (!std::ranges::binary_search(strays_, coordinates[i])) absent[i] = kNowhere;
  });
  std::copy_n(places.begin(), coordinates.size(), coordinates.begin());
}

}  // namespace lanewise::detail

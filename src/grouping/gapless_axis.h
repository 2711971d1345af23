#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace lanewise::detail {

// Renumbers the coordinates along one axis so that they keep their order and lose their wide gaps.
// A far outlier then adds 1 to the extent, not its distance.
//
// A sample shows a few dense ranges, each of which moves as a whole. The rare coordinates outside
// them, the strays, are listed one by one. The sample thus decides the cost, but not the result.
//
//   before    x . . . . . . [xx.xxx.x] . . . . . x . . . . . . . . [x.xx]
//   after     x[xx.xxx.x]x[x.xx]
//
// The functions take at most kBlock `coordinates`, and ignore those whose `absent` is not 0.
class GaplessAxis {
 public:
  static constexpr std::int64_t kBlock = 256;

  // `sample` has the coordinates of `drawn` random rows, without those of absent ones. An axis that
  // is short, or has no dense ranges, stays as it is.
  GaplessAxis(std::int64_t extent, std::vector<std::uint32_t> sample, std::int64_t drawn);

  // Call find_strays() on all rows, then set_strays() once, and then renumber().
  void find_strays(std::span<const std::uint32_t> coordinates, const std::uint32_t* absent,
                   std::vector<std::uint32_t>& strays) const;
  void set_strays(std::vector<std::uint32_t> strays);
  // A row becomes absent if find_strays() did not see its coordinate, as happens if another thread
  // of the caller's is writing the input.
  void renumber(std::span<std::uint32_t> coordinates, std::uint32_t* absent) const;

  bool changes() const { return changes_; }
  std::int64_t extent() const { return extent_; }

 private:
  struct Range {
    std::uint32_t first;
    std::uint32_t size;
    std::uint32_t place;  // This is the new number of `first`.
    std::int64_t samples;
  };

  // Most blocks lie within the range that has the most rows, and need only this quick look.
  bool in_first_range(std::span<const std::uint32_t> coordinates,
                      const std::uint32_t* absent) const;
  // Renumbers the coordinates in the ranges into `places`, and calls `stray(i)` for the others.
  template <class Stray>
  void move_ranges(std::span<const std::uint32_t> coordinates, const std::uint32_t* absent,
                   std::uint32_t* places, const Stray& stray) const;
  std::uint32_t place_of(std::uint32_t coordinate) const;

  std::int64_t extent_;
  bool changes_ = false;
  std::vector<Range> ranges_;
  std::vector<std::uint32_t> strays_;  // They are distinct, and in ascending order.
};

}  // namespace lanewise::detail

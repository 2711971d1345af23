#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <span>

namespace lanewise::detail {

// Packs up to four coordinates into bit fields, the first highest, so that keys sort as the
// coordinates do and unpack without a division.
struct KeyLayout {
  KeyLayout() = default;
  // Coordinate i lies in [0, extents[i]). The other members mean nothing if `bits` exceeds 64.
  explicit KeyLayout(std::span<const std::int64_t> extents)
      : axes(static_cast<int>(extents.size())) {
    for (int axis = axes; axis-- > 0;) {
      const auto last = static_cast<std::uint64_t>(extents[axis] - 1);
      const auto width = static_cast<int>(std::bit_width(last));
      if (width > 0 && bits + width <= 64) {
        shift[axis] = bits;
        mask[axis] = (std::uint64_t{1} << width) - 1;
        largest |= last << bits;
      }
      bits += width;
    }
  }

  bool wide() const { return bits > 32; }

  int axes = 0;
  int bits = 0;
  std::array<int, 4> shift{};
  std::array<std::uint64_t, 4> mask{};
  std::uint64_t largest = 0;
};

}  // namespace lanewise::detail

#pragma once

// Several tests use these random inputs.

#include <array>
#include <string>

#include "lanewise/voxelize.h"
#include "twin.h"

namespace lanewise::test {

inline constexpr std::array kFloats{DType::float16, DType::bfloat16, DType::float32,
                                    DType::float64};

inline std::string describe(DType dtype, const Layout& layout) {
  std::string text = name_of(dtype);
  detail::append(text, layout.shape);
  detail::append(text, layout.strides);
  return text + " + " + std::to_string(layout.offset);
}

// Makes most elements one of a few values, so that ties and special values meet each other.
inline void make_ties(Twin& twin, DType dtype) {
  twin.edit([&](std::byte* element) {
    constexpr std::array<double, 8> kValues{0.0, -0.0, 1, -1, 0.1, INFINITY, -INFINITY, NAN};
    const std::uint64_t choice = random_bits() % 12;
    if (choice >= kValues.size()) return;
    const std::uint64_t bits =
        detail::is_float(dtype) ? bits_of(dtype, kValues[choice]) : choice - 3;
    std::memcpy(element, &bits, size_of(dtype));
  });
}

// Sets the elements, in the order of their addresses, to the numbers that `next()` returns.
template <class Next>
void assign(Twin& twin, const Next& next) {
  const DType dtype = twin.cpu().dtype();
  twin.edit([&](std::byte* element) {
    const auto value = next();
    const std::uint64_t bits = detail::is_float(dtype) ? bits_of(dtype, static_cast<double>(value))
                                                       : static_cast<std::int64_t>(value);
    std::memcpy(element, &bits, size_of(dtype));
  });
}

inline std::int64_t random_between(std::int64_t low, std::int64_t end) {
  return low + static_cast<std::int64_t>(random_bits() % (end - low));
}

// Makes whole numbers from `low` up to but not including `end`.
inline Twin make_numbers(DType dtype, const Layout& layout, std::int64_t low, std::int64_t end) {
  Twin twin(dtype, layout);
  assign(twin, [=] { return random_between(low, end); });
  return twin;
}

// Makes int64 indices that are 0, apart from one at this place in memory.
inline Twin zeros_but_one(const Layout& layout, std::int64_t place, std::int64_t value) {
  Twin twin(DType::int64, layout);
  assign(twin, [&] { return place-- == 0 ? value : 0; });
  return twin;
}

// Makes coordinates in and around the grid of kSmallGrid. With `wild`, some are NaN, huge or on a
// boundary.
inline double random_coordinate(bool wild) {
  constexpr std::array<double, 8> kWild{NAN, INFINITY, -1e30, -0.0, 0.3, 0.6, -1.2, 1.2};
  const std::uint64_t choice = random_bits() % 100;
  const double uniform = static_cast<double>(random_bits() >> 11) * 0x1p-53 * 2.8 - 1.4;
  return wild && choice < kWild.size() ? kWild[choice] : uniform;
}

inline Twin make_cloud(DType dtype, const Layout& layout, bool wild) {
  Twin cloud(dtype, layout);
  assign(cloud, [=] { return random_coordinate(wild); });
  return cloud;
}

inline constexpr VoxelSettings kSmallGrid{{0.3, 0.15, 0.6}, {-1.2, -1.2, -1.2, 1.2, 1.2, 1.2}, 3};

}  // namespace lanewise::test

#pragma once

// These vector kernels compute the bounds and the cells of points.

#include <array>
#include <cstdint>
#include <limits>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "lanewise/quantize.h"

namespace lanewise::detail {

// The bounds include their faces, and start empty.
struct Bounds {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();

  std::array<double, 3> low{kInfinity, kInfinity, kInfinity};
  std::array<double, 3> high{-kInfinity, -kInfinity, -kInfinity};
};

struct QuantizeKernels {
  // Returns the box around the finite points in [begin, end).
  Bounds (*find_bounds)(const RowView& points, std::int64_t begin, std::int64_t end);
  // Writes the cells minus `lowest`, as unsigned numbers. A point outside of `bounds` gets -1 on
  // the first and the fourth axis. The box must not be empty, and its cells must fit int32.
  void (*find_cells)(const UnboundedGrid& grid, const Bounds& bounds,
                     std::array<std::int32_t, 3> lowest, const RowView& points, std::int64_t first,
                     std::int64_t count, CellBlock& block);
  std::array<double, 3> (*read_point)(const RowView& points, std::int64_t row);
};

QuantizeKernels quantize_kernels(Isa isa, DType dtype);

}  // namespace lanewise::detail

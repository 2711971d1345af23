#pragma once

// Every back end checks a row of a canvas's coordinates with this function.

#include <cmath>

#include "core/check.h"
#include "grouping/rows.h"
#include "lanewise/scatter.h"

namespace lanewise::detail {

// Returns (b * ny + y) * nx + x on a canvas of this shape, or -1 for an unused row that is skipped.
// Any other row outside the canvas is an error, whose message calls it row `index`.
inline std::int64_t checked_cell(const char* op, const std::byte* row, DType dtype,
                                 std::int64_t columns, std::int64_t index, UnusedRows unused,
                                 const Dims& shape) {
  const auto coordinate = [&](std::int64_t column) {
    if (!is_float(dtype)) return load_index(row, dtype, column);
    const double value = dtype == DType::float32 ? load_unaligned<float>(row, column)
                                                 : load_unaligned<double>(row, column);
    if (value != std::trunc(value) || std::abs(value) >= 0x1p63) {
      fail_value(op, Name("coors", index), " holds ", value, ", expected a whole number of cells");
    }
    return static_cast<std::int64_t>(value);
  };
  const std::int64_t b = columns == 4 ? coordinate(0) : 0;
  const std::int64_t y = coordinate(columns - 2);
  const std::int64_t x = coordinate(columns - 1);
  const bool is_unused = y == -1 && x == -1;
  if (is_unused && unused == UnusedRows::skip) return -1;
  if (b < 0 || b >= shape[0] || y < 0 || y >= shape[2] || x < 0 || x >= shape[3]) {
    fail_value(op, Name("coors", index), " has b = ", b, ", y = ", y, ", x = ", x,
               ", outside a canvas with batch size ", shape[0], ", ny = ", shape[2],
               ", nx = ", shape[3], is_unused ? "; ask to skip unused rows (skip_unused)" : "");
  }
  return (b * shape[2] + y) * shape[3] + x;
}

}  // namespace lanewise::detail

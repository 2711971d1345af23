#pragma once

// A batch is the rows of one call, as columns of any dtypes, with the group of each row.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/function_ref.h"
#include "grouping/indices.h"
#include "lanewise/context.h"
#include "lanewise/dtype.h"

namespace lanewise::detail {

// The elements have any stride and alignment.
struct Column {
  std::byte* operator[](std::int64_t row) const { return data + row * stride; }
  Column from(std::int64_t row) const { return {(*this)[row], stride, dtype}; }

  std::byte* data = nullptr;
  std::int64_t stride = 0;
  DType dtype = DType::boolean;
};

// `missing` has a null pointer if no value is missing.
struct MaskedColumn {
  bool lacks(std::int64_t row) const {
    return missing.data != nullptr && *missing[row] != std::byte{0};
  }

  Column values;
  Column missing;
};

// Lists some rows or groups. A null pointer stands for the first `count`.
struct Selection {
  std::int64_t operator[](std::int64_t i) const { return list != nullptr ? list[i] : i; }

  const std::uint32_t* list;
  std::int64_t count;
};

// Converts the selected elements to `to[0]`, `to[step]` and so on.
void load_doubles(Column column, Selection rows, double* to, std::int64_t step = 1);
// Converts `count` values, rounding to the nearest. An integer dtype must hold them.
void store_doubles(const double* from, std::int64_t count, Column column);

// Returns whether the columns are the start of rows of one dtype.
bool are_adjacent(std::span<const Column> columns);

// The threads of a call divide the groups into a power of two of parts.
struct Share {
  std::uint32_t part = 0;
  std::uint32_t parts = 1;
};

// These are some rows of a batch, in order, and their groups.
struct Members {
  static constexpr std::int64_t kSize = 512;

  alignas(64) std::array<std::uint32_t, kSize + 2 * kStride> row, group;
  std::int64_t count;
};

struct Batch {
  // Shows `body` the rows of the share's groups, apart from those whose value `filter` lacks.
  void for_each_block(Share share, const MaskedColumn& filter,
                      FunctionRef<void(const Members&)> body) const;

  std::span<const MaskedColumn> columns;
  const std::uint32_t* ids;  // It comes from take_words(), and holds groups or kNoGroup.
  std::int64_t rows;
  std::int64_t known;   // This many groups were there before. The others are in first-seen order.
  std::int64_t groups;  // This includes them.
  Isa isa;
  // Unless it is null, this row-major 3 x 4 matrix moves the first three columns as they are read.
  // They must then be all float32 or all float64, complete, and summed or averaged.
  const double* pose = nullptr;
};

}  // namespace lanewise::detail

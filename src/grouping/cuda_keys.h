#pragma once

// These helpers group rows on a GPU by an id or by a cell, and allocate the scratch memory for it.

#include <array>
#include <bit>
#include <optional>

#include "cuda/result.h"
#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {

class OwnedGroups {
 public:
  OwnedGroups(const Queue& queue, const GroupingPlan& plan)
      : memory_(lay_out_on(queue,
                           [&](ScratchLayout& layout) { groups_.emplace(queue, plan, layout); })) {}

  Groups* operator->() { return &*groups_; }

 private:
  std::optional<Groups> groups_;
  Tensor memory_;
};

// An id is its row's key, and must be below `count`. A row with a negative id has no key.
struct IdKey {
  Matrix ids;
  std::int64_t count;

  LANEWISE_DEVICE bool operator()(std::int64_t row, Key& key) const {
    const std::int64_t id = ids.integer(row);
    if (id >= count) fail_on_device("an id is not less than the number of segments or cells");
    key.minor = id;
    return id >= 0 && id < count;
  }

  LANEWISE_DEVICE void operator()(std::int64_t row) const {
    Key key;
    (*this)(row, key);
  }
};

// A call whose result is empty has nothing to compute, but still checks its ids.
inline void check_ids(const Queue& queue, const TensorView& ids, std::int64_t count) {
  for_each_thread(queue, ids.size(), IdKey{Matrix(ids), count});
}

// Groups rows by their ids, without waiting. `count` is at least 1.
inline OwnedGroups group_by_id(const Queue& queue, const TensorView& ids, std::int64_t count) {
  OwnedGroups groups(queue,
                     {ids.size(), {0, static_cast<std::uint64_t>(count - 1)}, Numbering::by_key});
  groups->find(IdKey{Matrix(ids), count});
  return groups;
}

// A cell has four coordinates, of which the first is not negative. Cells sort lexicographically.
using Cell = std::array<std::int32_t, 4>;

enum class CellStatus : std::uint8_t { found, none, too_far };

// Each member is a minimum, so all of them start with every bit set. Coordinates are biased to be
// unsigned.
struct CellBounds {
  static LANEWISE_DEVICE std::uint32_t biased(std::int32_t coordinate) {
    return static_cast<std::uint32_t>(coordinate) ^ 0x80000000;
  }

  std::array<std::uint32_t, 4> low;
  std::array<std::uint32_t, 4> inverted_high;
  std::uint32_t first_too_far;
};

template <class CellOf>
struct FindBounds {
  CellOf cell_of;
  std::int64_t rows;
  std::int64_t threads;
  CellBounds* bounds;

  LANEWISE_DEVICE void operator()(std::int64_t thread) const {
    std::uint32_t low[4]{~0U, ~0U, ~0U, ~0U};
    std::uint32_t high[4]{};
    for (std::int64_t row = thread; row < rows; row += threads) {
      Cell cell{};
      const CellStatus status = cell_of(row, cell);
      if (status == CellStatus::too_far) {
        lower_to(&bounds->first_too_far, static_cast<std::uint32_t>(row));
      }
      if (status != CellStatus::found) continue;
      LANEWISE_UNROLL
      for (int axis = 0; axis < 4; ++axis) {
        const std::uint32_t value = CellBounds::biased(cell[axis]);
        if (value < low[axis]) low[axis] = value;
        if (value > high[axis]) high[axis] = value;
      }
    }
    LANEWISE_UNROLL
    for (int axis = 0; axis < 4; ++axis) {
      lower_to(&bounds->low[axis], low[axis]);
      lower_to(&bounds->inverted_high[axis], ~high[axis]);
    }
  }
};

// Packs a cell's offsets from the bounds, two to each half of the key, into as few bits as they
// need.
template <class CellOf>
struct CellKey {
  CellOf cell_of;
  std::array<std::uint32_t, 4> low;
  std::array<int, 4> bits;

  constexpr Key pack(const std::array<std::uint64_t, 4>& offset) const {
    return {offset[0] << bits[1] | offset[1], offset[2] << bits[3] | offset[3]};
  }

  LANEWISE_DEVICE bool operator()(std::int64_t row, Key& key) const {
    Cell cell{};
    const bool found = cell_of(row, cell) == CellStatus::found;
    std::array<std::uint64_t, 4> offset{};
    LANEWISE_UNROLL
    for (int axis = 0; axis < 4; ++axis) offset[axis] = CellBounds::biased(cell[axis]) - low[axis];
    key = pack(offset);
    return found;
  }
};

// Groups rows by the cells that `cell_of(row, cell)` sets on the device. It waits for their bounds,
// and calls `refuse(row)`, which throws, with the first row that is too far.
template <class CellOf, class Refuse>
OwnedGroups group_by_cell(const Queue& queue, std::int64_t rows, const CellOf& cell_of,
                          Numbering numbering, const Refuse& refuse) {
  CellBounds* on_device = nullptr;
  const Tensor memory =
      lay_out_on(queue, [&](ScratchLayout& layout) { on_device = layout.take<CellBounds>(1); });
  const std::int64_t threads = threads_for_totals(rows);
  fill_bytes(queue, on_device, 0xFF, sizeof(CellBounds));
  for_each_thread(queue, threads, FindBounds<CellOf>{cell_of, rows, threads, on_device});
  const CellBounds bounds = read_back(queue, on_device);
  if (bounds.first_too_far < rows) refuse(bounds.first_too_far);

  CellKey<CellOf> key{cell_of, bounds.low, {}};
  std::array<std::uint64_t, 4> span{};
  for (int axis = 0; axis < 4; ++axis) {
    span[axis] = std::max(~bounds.inverted_high[axis], bounds.low[axis]) - bounds.low[axis];
    key.bits[axis] = static_cast<int>(std::bit_width(span[axis]));
  }
  OwnedGroups groups(queue, {rows, key.pack(span), numbering});
  groups->find(key);
  return groups;
}

}  // namespace lanewise::detail::gpu

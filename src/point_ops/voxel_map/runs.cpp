#include "point_ops/voxel_map/runs.h"

#include <cmath>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/voxel_map/runs.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"
// These build on the helpers above.
#include "grouping/columns-inl.h"
#include "simd/truncate-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Doubles = hn::ScalableTag<double>;
constexpr Doubles dd;
using Positions = std::array<std::array<double, kStride>, 3>;
// These are a brick's three words and the place in it. Each starts at kStride, after a spare entry.
using Cells = std::array<std::array<std::uint32_t, kStride + KeyBlock::kSize>, 4>;

// Loads kStride rows that start with x, y and z, if there is a fast way.
HWY_INLINE bool load_rows([[maybe_unused]] const RowView& rows, [[maybe_unused]] std::int64_t first,
                          [[maybe_unused]] Positions& xyz) {
#if !LANEWISE_PORTABLE
  // A row of float32 is loaded with a fourth element, which lies before the next row's end.
  if (rows.dtype == DType::float32 && first + kStride < rows.count) {
    const hn::ScalableTag<float> d;
    alignas(64) std::array<std::array<float, kStride>, 3> narrow;
    for (std::int64_t i = 0; i < kStride; i += kLanes<decltype(d)>) {
      prefetch_ahead<kLanes<decltype(d)> * 4>(reinterpret_cast<const float*>(rows[first + i]));
      const auto columns = load_columns<float>(d, rows[first + i], rows.stride);
      for (int axis = 0; axis < 3; ++axis) hn::StoreU(columns[axis], d, &narrow[axis][i]);
    }
    for (int axis = 0; axis < 3; ++axis) {
      for (std::int64_t i = 0; i < kStride; i += kLanes<Doubles>) {
        const auto given = hn::LoadU(hn::Rebind<float, Doubles>(), &narrow[axis][i]);
        hn::StoreU(hn::PromoteTo(dd, given), dd, &xyz[axis][i]);
      }
    }
    return true;
  }
  if (rows.dtype == DType::float64 && first + kStride <= rows.count) {
    for (std::int64_t i = 0; i < kStride; i += kLanes<Doubles>) {
      prefetch_ahead<kLanes<Doubles> * 4>(reinterpret_cast<const double*>(rows[first + i]));
      const auto columns = load_columns<double>(dd, rows[first + i], rows.stride);
      for (int axis = 0; axis < 3; ++axis) hn::StoreU(columns[axis], dd, &xyz[axis][i]);
    }
    return true;
  }
#endif
  return false;
}

HWY_INLINE void move(const Pose& pose, const Positions& from, Positions& to) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const auto a = hn::Set(dd, pose[4 * axis]);
    const auto b = hn::Set(dd, pose[4 * axis + 1]);
    const auto c = hn::Set(dd, pose[4 * axis + 2]);
    const auto shift = hn::Set(dd, pose[4 * axis + 3]);
    for (std::int64_t i = 0; i < kStride; i += kLanes<Doubles>) {
      auto sum = hn::Mul(a, hn::LoadU(dd, &from[0][i]));
      sum = hn::Add(sum, hn::Mul(b, hn::LoadU(dd, &from[1][i])));
      sum = hn::Add(sum, hn::Mul(c, hn::LoadU(dd, &from[2][i])));
      hn::StoreU(hn::Add(sum, shift), dd, &to[axis][i]);
    }
  }
}

// Writes the cells of kStride points from `at` on. Returns a bit for each point whose cell fits.
HWY_INLINE std::uint64_t write_cells(const UnboundedGrid grid, const Positions& xyz, Cells& cells,
                                     std::int64_t at) {
  const hn::Rebind<std::int32_t, Doubles> di;
  std::uint64_t fit = 0;
  for (std::int64_t i = 0; i < kStride; i += kLanes<Doubles>) {
    const auto write = [&](int axis) HWY_ATTR {
      const auto offset = hn::Sub(hn::LoadU(dd, &xyz[axis][i]), hn::Set(dd, grid.origin[axis]));
      const auto cell = hn::Div(offset, hn::Set(dd, grid.voxel_size[axis]));
      const auto fits =
          hn::And(hn::Ge(cell, hn::Set(dd, -0x1p31)), hn::Lt(cell, hn::Set(dd, 0x1p31)));
      hn::StoreU(floor_to_int(di, hn::IfThenElseZero(fits, cell)), di,
                 reinterpret_cast<std::int32_t*>(&cells[axis][at + i]));
      return fits;
    };
    fit |= mask_bits(dd, hn::And(hn::And(write(0), write(1)), write(2))) << i;
  }
  for (std::int64_t i = at; i < at + kStride; i += kStep) {
    const Vector x = load(&cells[0][i]);
    const Vector y = load(&cells[1][i]);
    hn::StoreU(hn::ShiftRight<2>(x), du, &cells[0][i]);
    hn::StoreU(hn::ShiftRight<2>(y), du, &cells[1][i]);
    hn::StoreU(hn::Or(hn::And(x, all(3)), hn::ShiftLeft<2>(hn::And(y, all(3)))), du, &cells[3][i]);
  }
  return fit;
}

void find_runs(const Scan& scan, std::int64_t first, Runs& runs) {
  const std::array columns{scan.xyz[0].values, scan.xyz[1].values, scan.xyz[2].values};
  const bool in_rows = are_adjacent(columns) && columns[0].stride >= 12 &&
                       std::ranges::none_of(scan.xyz, [](auto& c) { return c.missing.data; });
  const RowView rows{columns[0].data, columns[0].stride, in_rows ? scan.count : 0, 3,
                     columns[0].dtype};
  runs.first = first;
  runs.count = std::min(KeyBlock::kSize, scan.count - first);
  runs.far = -1;
  alignas(64) Cells cells;
  alignas(64) Positions given{}, moved;
  const Positions& placed = scan.pose != nullptr ? moved : given;
  for (std::int64_t i = 0; i < runs.count; i += kStride) {
    const std::int64_t count = std::min(kStride, runs.count - i);
    for (int axis = load_rows(rows, first + i, given) ? 3 : 0; axis < 3; ++axis) {
      load_doubles(columns[axis].from(first + i), {nullptr, count}, given[axis].data());
      for (std::int64_t j = 0; scan.xyz[axis].missing.data != nullptr && j < count; ++j) {
        if (scan.xyz[axis].lacks(first + i + j)) given[axis][j] = std::nan("");
      }
    }
    if (scan.pose != nullptr) move(*scan.pose, given, moved);
    for (int axis = 0; axis < 3 && scan.placed[0] != nullptr; ++axis) {
      std::memcpy(scan.placed[axis] + first + i, &placed[axis], sizeof placed[axis]);
    }
    const std::uint64_t present = ~std::uint64_t{0} >> (kStride - count);
    const std::uint64_t unfit = present & ~write_cells(scan.grid, placed, cells, kStride + i);
    runs.without_cell[i / kStride] = unfit;
    for (std::uint64_t bits = unfit; bits != 0; bits &= bits - 1) {
      const int j = std::countr_zero(bits);
      const auto is_finite = [j](const auto& axis) { return std::isfinite(axis[j]); };
      cells[0][kStride + i + j] = kNoGroup;  // No brick has this word, so a run follows.
      if (runs.far < 0 && std::ranges::all_of(given, is_finite)) runs.far = first + i + j;
    }
  }

  for (auto& word : cells) word[kStride - 1] = kNoGroup;
  std::int64_t bricks = 0;
  std::int64_t size = 0;
  for (std::int64_t i = 0; i < runs.count; i += kStride) {
    const auto change = [&](int word, std::int64_t j) HWY_ATTR {
      const std::uint32_t* const own = &cells[word][kStride + i + j];
      return hn::Xor(load(own), load(own - 1));
    };
    alignas(64) std::array<std::uint32_t, kStride> places;
    const std::uint64_t with_cell = ~runs.without_cell[i / kStride];
    const std::uint64_t new_brick =
        with_cell & choose(runs.count - i, [&](auto j) HWY_ATTR {
          const Vector changes = hn::Or(hn::Or(change(0, j), change(1, j)), change(2, j));
          const auto differs = hn::Not(hn::Eq(changes, all(0)));
          const Vector place = load(&cells[3][kStride + i + j]);
          hn::StoreU(hn::Or(place, hn::IfThenElseZero(differs, all(kBrickCells))), du, &places[j]);
          return differs;
        });
    const std::uint64_t new_place = with_cell & choose(runs.count - i, [&](auto j) HWY_ATTR {
                                      return hn::Not(hn::Eq(change(3, j), all(0)));
                                    });
    for (int word = 0; word < 3; ++word) {
      copy_chosen(new_brick, &cells[word][kStride + i], &runs.bricks.word[word][bricks]);
    }
    const std::uint64_t starts = runs.starts[i / kStride] = new_brick | new_place;
    copy_chosen(starts, places.data(), &runs.cells[size]);
    bricks += std::popcount(new_brick);
    size += std::popcount(starts);
  }
  runs.bricks.count = bricks;
  runs.cell_count = size;
}

void spread_numbers(const Runs& runs, std::uint32_t* ids) {
  const std::uint32_t* number = runs.cells.data();
  std::int64_t run = -1;
  for (std::int64_t i = 0; i < runs.count; i += kStride) {
    const std::uint64_t starts = runs.starts[i / kStride];
#pragma GCC unroll 64
    for (std::int64_t j = 0; j < kStride; ++j) {
      run += static_cast<std::int64_t>(starts >> j & 1);
      ids[i + j] = number[std::max<std::int64_t>(run, 0)];
    }
    for (auto bits = runs.without_cell[i / kStride]; bits != 0; bits &= bits - 1) {
      ids[i + std::countr_zero(bits)] = kNoGroup;
    }
  }
}

}  // namespace

RunKernels target_run_kernels() { return {find_runs, spread_numbers}; }

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

static_assert(kStride == 64, "A word of Runs::Bits holds one stride.");

RunKernels run_kernels(Isa isa) { return LANEWISE_DISPATCH(isa, target_run_kernels)(); }

}  // namespace lanewise::detail
#endif

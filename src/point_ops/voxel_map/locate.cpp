#include "point_ops/voxel_map/locate.h"

#include <cmath>
#include <limits>

#include "core/ranges.h"
#include "point_ops/quantize/backend.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/voxel_map/locate.cpp"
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
// Each axis starts at kStride, and has the previous point's cell before that.
using Cells = std::array<std::array<std::uint32_t, kStride + KeyBlock::kSize>, 3>;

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
  return fit;
}

}  // namespace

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
    for (std::uint64_t bits = unfit; bits != 0 && runs.far < 0; bits &= bits - 1) {
      const int j = std::countr_zero(bits);
      const auto is_finite = [j](const auto& axis) { return std::isfinite(axis[j]); };
      if (std::ranges::all_of(given, is_finite)) runs.far = first + i + j;
    }
  }

  for (auto& axis : cells) axis[kStride - 1] = 0;
  std::int64_t size = 0;
  std::uint64_t carry = 1;  // A run also starts the block, and follows a point without a cell.
  for (std::int64_t i = 0; i < runs.count; i += kStride) {
    const std::uint64_t unfit = runs.without_cell[i / kStride];
    const std::uint64_t changes = choose(runs.count - i, [&](std::int64_t j) HWY_ATTR {
      const auto change = [&](int axis) HWY_ATTR {
        const std::uint32_t* const cell = &cells[axis][kStride + i + j];
        return hn::Xor(load(cell), load(cell - 1));
      };
      return hn::Not(hn::Eq(hn::Or(hn::Or(change(0), change(1)), change(2)), all(0)));
    });
    const std::uint64_t present =
        ~std::uint64_t{0} >> (kStride - std::min(kStride, runs.count - i));
    const std::uint64_t starts = (changes | unfit << 1 | carry) & ~unfit & present;
    carry = unfit >> (kStride - 1);
    runs.starts[i / kStride] = starts;
    for (int axis = 0; axis < 3; ++axis) {
      copy_chosen(starts, &cells[axis][kStride + i], &runs.cells.word[axis][size]);
    }
    size += std::popcount(starts);
  }
  runs.cells.count = size;
}

// Gives each point the number of its run's cell. It writes up to the next multiple of kStride.
void spread_numbers(const Runs& runs, std::uint32_t* ids) {
  const std::uint32_t* number = runs.cells.number.data();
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

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

static_assert(kStride == 64, "A word of Runs::Bits holds one stride.");

[[noreturn]] void refuse(const char* op, const Scan& scan, std::int64_t row) {
  std::array<double, 3> point{};
  for (int axis = 0; axis < 3; ++axis) {
    load_doubles(scan.xyz[axis].values.from(row), {nullptr, 1}, &point[axis]);
    if (scan.pose != nullptr) point[axis] = scan.placed[axis][row];
  }
  refuse_far_point(op, row, point, scan.grid);
}

}  // namespace

// Numbering in first-seen order is serial. So the work goes in rounds, in which one task inserts
// the runs of the last round while the others find those of the next, and spread those before.
void insert_cells(const char* op, const Scan& scan, KeyTable& table, std::uint32_t* ids, Isa isa,
                  int threads) {
  const auto find = LANEWISE_DISPATCH(isa, find_runs);
  const auto spread = LANEWISE_DISPATCH(isa, spread_numbers);
  const std::int64_t blocks = ceil_div(scan.count, KeyBlock::kSize);
  const std::int64_t round = threads > 1 ? std::min<std::int64_t>(blocks, 8) : 1;
  const std::shared_ptr<void> memory = allocate(2 * round * std::int64_t{sizeof(Runs)});
  const auto runs = [&](std::int64_t block) -> Runs& {
    return static_cast<Runs*>(memory.get())[block % (2 * round)];
  };
  const auto exists = [=](std::int64_t block) { return block >= 0 && block < blocks; };
  for (std::int64_t first = 0; blocks > 0 && first < blocks + 2 * round; first += round) {
    parallel_for(threads, 1 + round, [&](std::int64_t task, int /*worker*/) {
      for (std::int64_t block = first - round; task == 0 && block < first; ++block) {
        if (!exists(block)) continue;
        if (runs(block).far >= 0) refuse(op, scan, runs(block).far);
        table.insert(op, runs(block).cells, isa, threads);
      }
      if (task == 0) return;
      const std::int64_t block = first + task - 1;
      if (exists(block - 2 * round)) spread(runs(block), ids + runs(block).first);
      if (exists(block)) find(scan, block * KeyBlock::kSize, runs(block));
    });
  }
}

void find_cells(const Scan& scan, const KeyTable& table, std::int64_t* rows, Isa isa, int threads) {
  const auto find = LANEWISE_DISPATCH(isa, find_runs);
  const auto spread = LANEWISE_DISPATCH(isa, spread_numbers);
  for_each_range(threads, scan.count, KeyBlock::kSize, [&](std::int64_t first, std::int64_t end) {
    Runs runs;
    KeyBlock::Words ids;
    find(scan, first, runs);
    table.find(runs.cells, isa);
    spread(runs, ids.data());
    std::transform(ids.begin(), ids.begin() + (end - first), rows + first,
                   [](std::uint32_t id) { return static_cast<std::int32_t>(id); });
  });
}

}  // namespace lanewise::detail
#endif

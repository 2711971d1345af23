// This file runs scatter_reduce on the CPU.

#include <algorithm>
#include <mutex>
#include <span>

#include "core/isa.h"
#include "core/ranges.h"
#include "grouping/cells.h"
#include "grouping/segments.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/scatter/kernels.h"

namespace lanewise::detail {
namespace {

Largest find_largest(const char* op, const RowView& coors, Isa isa, int threads) {
  const CoordinateKernels kernels = coordinate_kernels(isa, coors.dtype);
  Largest largest{};
  std::mutex mutex;
  for_each_range(threads, coors.count, chunk_size(), [&](std::int64_t begin, std::int64_t end) {
    const Largest own = kernels.find_largest(coors, begin, end);
    const std::lock_guard lock(mutex);
    for (int axis = 0; axis < 4; ++axis) largest[axis] = std::max(largest[axis], own[axis]);
  });
  if (std::ranges::max(largest) <= kMostRows) return largest;
  std::int64_t row = 0;
  std::int64_t value = 0;
  for (; row < coors.count && value <= kMostRows; ++row) {
    value = std::ranges::max(kernels.find_largest(coors, row, row + 1));
  }
  fail_value(op, Name("coors", row - 1), " holds ", value, ", which does not fit int32");
}

// The same walk counts the voxels' rows, which the reduction does again.
void copy_leaders_cells(const GroupTile& tile, const RowView& cells, const Scattered& out) {
  auto* const coors = out.coors.data_as<std::int32_t>();
  tile.for_each_leader(out.num_points.data_as<std::int32_t>(), [=](const MemberBlock& block) {
    for (std::int64_t j = 0; j < block.count; ++j) {
      for (std::int64_t axis = 0; axis < cells.columns; ++axis) {
        coors[block.group[j] * cells.columns + axis] =
            static_cast<std::int32_t>(load_index(cells[block.row[j]], cells.dtype, axis));
      }
    }
  });
}

}  // namespace

void cpu::scatter_reduce(const char* op, const TensorView& features, const TensorView& coors,
                         Reduce reduce, FunctionRef<const Scattered&(std::int64_t)> reserve,
                         const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const DType dtype = features.dtype();
  const std::int64_t axes = coors.shape()[1];
  const std::int64_t row_bytes = features.shape()[1] * size_of(wide_dtype(dtype));
  const int threads = plan_threads(op, context, coors.shape()[0] * (16 + row_bytes));
  const int key_threads = plan_threads(op, context, coors.shape()[0] * 2);
  const Rows cells(coors, coors.dtype(), isa, key_threads);
  const Largest largest = find_largest(op, cells, isa, key_threads);
  Largest extents = largest;
  for (std::int64_t& extent : extents) ++extent;
  const CoordinateKernels kernels = coordinate_kernels(isa, cells.dtype);
  CellGroups found = group_cells(
      std::span(extents).first(axes), cells.count, true,
      [&](std::int64_t first, std::int64_t count, CellBlock& block) {
        kernels.read_cells(cells, largest, first, count, block);
      },
      isa, threads);
  OwnedGroups& groups = found.groups;
  groups->number(found.count, row_bytes + (axes + 1) * 4, row_bytes, threads);

  const Scattered& out = reserve(found.count);
  groups->write_ids(0, out.voxel_ids.data_as<std::int64_t>(), threads);
  groups->for_each_tile(threads, [&](const GroupTile& tile) {
    if (!found.keys_are_cells) return copy_leaders_cells(tile, cells, out);
    tile.write_coordinates({}, out.coors.data_as<std::int32_t>());
  });
  reduce_groups(*groups, features, reduce,
                {out.features.data(), out.num_points.data_as<std::int32_t>()}, isa, threads);
}

}  // namespace lanewise::detail

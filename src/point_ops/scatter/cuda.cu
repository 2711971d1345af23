// On a GPU, scatter_reduce groups the rows by their coordinates, and reduces those segments.

#include "grouping/cuda_keys.h"
#include "grouping/cuda_reduce.h"
#include "point_ops/scatter/backend.h"

namespace lanewise::detail::gpu {
namespace {

// With three columns, the cell's fourth coordinate is 0.
struct CellOfRow {
  Matrix coors;
  std::int64_t axes;

  LANEWISE_DEVICE CellStatus operator()(std::int64_t row, Cell& cell) const {
    bool negative = false;
    bool too_far = false;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t value = axis < axes ? coors.integer(row, axis) : 0;
      negative |= value < 0;
      too_far |= value > kMostRows;
      cell[axis] = static_cast<std::int32_t>(value);
    }
    return too_far ? CellStatus::too_far : negative ? CellStatus::none : CellStatus::found;
  }
};

struct DescribeVoxels {
  CellOfRow in;
  GroupList voxels;
  std::int32_t* coors;
  std::int32_t* num_points;

  LANEWISE_DEVICE void operator()(std::int64_t voxel) const {
    const std::uint32_t leader = voxels.leader(voxel);
    for (std::int64_t axis = 0; axis < in.axes; ++axis) {
      coors[voxel * in.axes + axis] = static_cast<std::int32_t>(in.coors.integer(leader, axis));
    }
    num_points[voxel] = static_cast<std::int32_t>(voxels.members[voxel].count);
  }
};

}  // namespace

void scatter_reduce(const Queue& queue, const TensorView& features, const TensorView& coors,
                    Reduce reduce, FunctionRef<const Scattered&(std::int64_t)> reserve) {
  const CellOfRow cell_of{Matrix(coors), coors.shape()[1]};
  const auto refuse = [&](std::int64_t row) {
    std::array<std::int64_t, 4> values{};  // Only int64 coordinates can be too large.
    copy_row_to_host(queue, reinterpret_cast<std::byte*>(values.data()), coors, row, cell_of.axes);
    fail_value(queue.op, Name("coors", row), " holds ", std::ranges::max(values),
               ", which does not fit int32");
  };
  OwnedGroups groups = group_by_cell(queue, coors.shape()[0], cell_of, Numbering::sorted, refuse);
  const std::int64_t voxels = groups->wait_for_count();
  const Scattered& out = reserve(voxels);
  groups->write_ids(static_cast<std::int64_t*>(out.voxel_ids.data()));
  for_each_thread(
      queue, voxels,
      DescribeVoxels{cell_of, groups->list(), static_cast<std::int32_t*>(out.coors.data()),
                     static_cast<std::int32_t*>(out.num_points.data())});
  reduce_groups(queue, groups->list(), features, reduce, {out.features.data()});
}

}  // namespace lanewise::detail::gpu

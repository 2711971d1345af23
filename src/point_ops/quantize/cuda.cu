// This file runs quantize, pick and downsample on a GPU.

#include <cmath>

#include "grouping/cuda_keys.h"
#include "grouping/cuda_reduce.h"
#include "point_ops/quantize/backend.h"

namespace lanewise::detail::gpu {
namespace {

// Computes a point's cell as (0, x, y, z).
struct CellOfPoint {
  Matrix points;
  std::array<double, 3> origin;
  std::array<double, 3> size;

  LANEWISE_DEVICE CellStatus operator()(std::int64_t row, Cell& cell) const {
    bool finite = true;
    bool fits = true;
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const auto value = points.value<double>(row, axis);
      const double index = std::floor((value - origin[axis]) / size[axis]);
      finite = finite && std::isfinite(value);
      fits = fits && index >= -0x1p31 && index < 0x1p31;
      cell[1 + axis] = static_cast<std::int32_t>(fits ? index : 0);
    }
    return !finite ? CellStatus::none : fits ? CellStatus::found : CellStatus::too_far;
  }
};

struct WidenPoint {
  Matrix points;
  std::int64_t row;
  double* xyz;

  LANEWISE_DEVICE void operator()(std::int64_t axis) const {
    xyz[axis] = points.value<double>(row, axis);
  }
};

OwnedGroups group_points(const Queue& queue, const TensorView& points, const UnboundedGrid& grid,
                         Numbering numbering) {
  const auto refuse = [&](std::int64_t row) {
    const Tensor xyz = allocate_on(queue.op, queue.device, DType::float64, {3}, queue.context);
    for_each_thread(queue, 3, WidenPoint{Matrix(points), row, static_cast<double*>(xyz.data())});
    refuse_far_point(queue.op, row,
                     read_back(queue, static_cast<const std::array<double, 3>*>(xyz.data())), grid);
  };
  return group_by_cell(queue, points.shape()[0],
                       CellOfPoint{Matrix(points), grid.origin, grid.voxel_size}, numbering,
                       refuse);
}

struct DescribeCells {
  CellOfPoint cell_of;
  GroupList list;
  std::int32_t* cells;
  std::int64_t* index;
  std::int64_t* counts;

  LANEWISE_DEVICE void operator()(std::int64_t group) const {
    Cell cell{};
    cell_of(list.leader(group), cell);
    LANEWISE_UNROLL
    for (int axis = 0; axis < 3; ++axis) cells[3 * group + axis] = cell[1 + axis];
    index[group] = list.leader(group);
    counts[group] = list.members[group].count;
  }
};

struct PickPoints {
  GroupList list;
  Matrix each_k;  // It has no data if `k` serves all cells.
  std::int64_t k;
  std::int64_t* out;

  LANEWISE_DEVICE void operator()(std::int64_t cell) const {
    const Members members = list.members[cell];
    out[cell] = -1;
    if (members.count == 0) return;
    const std::int64_t rest = (each_k.data != nullptr ? each_k.integer(cell) : k) % members.count;
    out[cell] = list.rows[members.start + (rest < 0 ? rest + members.count : rest)];
  }
};

// These two keep the cells that have enough points. `kept` holds marks, and then their running sum.
struct MarkFullCells {
  GroupList list;
  std::int64_t min_points;
  std::uint32_t* kept;

  LANEWISE_DEVICE bool is_full(std::int64_t cell) const {
    return cell < list.size() && list.members[cell].count >= min_points;
  }
  LANEWISE_DEVICE void operator()(std::int64_t cell) const { kept[cell] = is_full(cell); }
};

struct ListFullCells {
  MarkFullCells all;
  Members* members;

  LANEWISE_DEVICE void operator()(std::int64_t cell) const {
    if (all.is_full(cell)) members[all.kept[cell] - 1] = all.list.members[cell];
  }
};

// Changes the list, and returns the memory that it then points to.
Tensor drop_sparse_cells(const Queue& queue, std::int64_t min_points, GroupList& list) {
  const std::int64_t bytes = sum_workspace_bytes(queue, list.most);
  ListFullCells kernel{{list, min_points, nullptr}, nullptr};
  std::byte* workspace = nullptr;
  Tensor memory = lay_out_on(queue, [&](ScratchLayout& layout) {
    kernel.all.kept = layout.take<std::uint32_t>(list.most);
    kernel.members = layout.take<Members>(list.most);
    workspace = layout.take<std::byte>(bytes);
  });
  for_each_thread(queue, list.most, kernel.all);
  running_sum(queue, {workspace, static_cast<std::size_t>(bytes)}, kernel.all.kept, list.most);
  for_each_thread(queue, list.most, kernel);
  list.members = kernel.members;
  list.count = kernel.all.kept + list.most - 1;
  return memory;
}

struct CopyFirstPoints {
  Matrix points;
  GroupList list;
  std::int64_t columns;
  Output out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t cell = index / columns;
    out.set_bits(index, points.bits(list.leader(cell), index - cell * columns));
  }
};

}  // namespace

void quantize(const Queue& queue, const TensorView& points, const UnboundedGrid& grid,
              VoxelOrder order, FunctionRef<const Quantized&(std::int64_t)> reserve) {
  OwnedGroups groups = group_points(
      queue, points, grid, order == VoxelOrder::sorted ? Numbering::sorted : Numbering::first_seen);
  const std::int64_t cells = groups->wait_for_count();
  const Quantized& out = reserve(cells);
  groups->write_ids(static_cast<std::int64_t*>(out.inverse.data()));
  for_each_thread(queue, cells,
                  DescribeCells{{Matrix(points), grid.origin, grid.voxel_size},
                                groups->list(),
                                static_cast<std::int32_t*>(out.cells.data()),
                                static_cast<std::int64_t*>(out.index.data()),
                                static_cast<std::int64_t*>(out.counts.data())});
}

void pick(const Queue& queue, const TensorView& inverse, const TensorView& k, std::int64_t* out) {
  if (k.size() == 0) return check_ids(queue, inverse, 0);
  OwnedGroups groups = group_by_id(queue, inverse, k.size());
  PickPoints kernel{groups->list(), {}, 0, out};
  if (k.device().type == DeviceType::cpu) {
    kernel.k = *static_cast<const std::int64_t*>(k.data());
  } else {
    kernel.each_k = Matrix(k);
  }
  for_each_thread(queue, k.size(), kernel);
}

void downsample(const Queue& queue, const TensorView& points, const UnboundedGrid& grid,
                Downsample reduce, std::int64_t min_points,
                FunctionRef<const Tensor&(std::int64_t)> reserve) {
  OwnedGroups groups = group_points(queue, points, grid, Numbering::first_seen);
  GroupList list = groups->list();
  std::optional<Tensor> memory;
  if (min_points > 1 && list.most > 0) memory = drop_sparse_cells(queue, min_points, list);
  list.most = read_back(queue, list.count);
  const Tensor& out = reserve(list.most);
  if (reduce == Downsample::mean) {
    reduce_groups(queue, list, points, Reduce::mean, {out.data()}, DType::float64);
  } else {
    for_each_thread(queue, out.size(),
                    CopyFirstPoints{Matrix(points), list, points.shape()[1], Output(out)});
  }
}

}  // namespace lanewise::detail::gpu

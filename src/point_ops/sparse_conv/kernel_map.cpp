// This file checks the arguments of kernel_map, and reads its cells.

#include <bit>
#include <functional>
#include <utility>

#include "core/isa.h"
#include "grouping/rows.h"
#include "point_ops/sparse_conv/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "kernel_map";

// `filler` is the value of the axis that two dimensions lack.
Axes for_each_axis(const char* name, const Dims& values, std::size_t rank, std::int64_t least,
                   std::int64_t filler) {
  if (values.size() != 1 && values.size() != rank) {
    fail_value(kOp, name, " is ", values, ", expected one number or ", rank);
  }
  Axes axes{filler};
  for (std::size_t axis = 0; axis < rank; ++axis) {
    const std::int64_t value = values[values.size() == 1 ? 0 : axis];
    if (value < least || value > kMostRows) {
      fail_value(kOp, name, " is ", values, ", expected numbers from ", least, " to ", kMostRows);
    }
    axes[3 - rank + axis] = value;
  }
  return axes;
}

Dims last_axes(const Axes& axes, std::size_t rank) { return std::span(axes).last(rank); }

// A coordinate beyond int32 becomes -1.
template <class T, int kRank>
void read_cells(const RowView coors, SparseCell* cells) {
  for (std::int64_t row = 0; row < coors.count; ++row) {
    std::array<T, kRank + 1> values;
    std::memcpy(values.data(), coors[row], sizeof values);
    const auto at = [&](int column) {
      return std::in_range<std::int32_t>(values[column]) ? static_cast<std::int32_t>(values[column])
                                                         : -1;
    };
    cells[row] = {at(0), kRank == 3 ? at(1) : 0, at(kRank - 1), at(kRank)};
  }
}

void check_cells(const MapRequest& request, const RowView& coors, const Axes& shape) {
  const auto inside = [&](const SparseCell& cell) {
    return *std::min_element(cell.begin(), cell.end()) >= 0 &&
           std::equal(shape.begin(), shape.end(), cell.begin() + 1, std::greater());
  };
  if (inside(request.lowest) && inside(request.highest)) return;
  const std::int64_t row =
      std::find_if_not(request.cells.begin(), request.cells.end(), inside) - request.cells.begin();
  Dims cell;
  for (int i = 0; i < coors.columns; ++i) cell.push_back(load_index(coors[row], coors.dtype, i));
  fail_value(kOp, Name("coors", row), " is ", cell, ", expected a sample from 0 to ", kMostRows,
             " and a cell inside the spatial_shape ", last_axes(shape, request.header.rank));
}

MapRequest checked_request(const SparseKernel& kernel, const Axes& shape, std::size_t rank) {
  MapRequest request{};
  request.op = kOp;
  request.header.rank = static_cast<std::int64_t>(rank);
  const Axes size = request.header.kernel = for_each_axis("kernel_size", kernel.size, rank, 1, 1);
  request.stride = for_each_axis("stride", kernel.stride, rank, 1, 1);
  request.padding = for_each_axis("padding", kernel.padding, rank, 0, 0);
  request.dilation = for_each_axis("dilation", kernel.dilation, rank, 1, 1);
  request.output_shape = shape;
  if (size[0] * size[1] > kMostTaps || request.header.taps() > kMostTaps) {
    fail_value(kOp, "kernel_size is ", kernel.size, ", expected at most ", kMostTaps, " taps");
  }
  for (int axis = 0; axis < 3; ++axis) {
    if (kernel.submanifold) {
      if (size[axis] % 2 == 0 || request.stride[axis] != 1) {
        fail_value(kOp, "kernel_size is ", kernel.size, " and stride is ", kernel.stride,
                   ", but a submanifold kernel must be odd and have a stride of 1");
      }
      continue;
    }
    const std::int64_t room =
        shape[axis] + 2 * request.padding[axis] - request.dilation[axis] * (size[axis] - 1) - 1;
    request.output_shape[axis] = room / request.stride[axis] + 1;
    if (room < 0 || request.output_shape[axis] > kMostRows) {
      fail_value(kOp, "kernel_size ", kernel.size, " with padding ", kernel.padding,
                 " and dilation ", kernel.dilation,
                 room < 0 ? " does not fit into" : " overflows the output of",
                 " the spatial_shape ", last_axes(shape, rank));
    }
  }
  return request;
}

}  // namespace

detail::KeyGrid::KeyGrid(const char* op, const std::array<std::int64_t, 4>& sides) {
  for (int axis = 3; axis >= 0; --axis) {
    steps[axis] = volume;
    if (__builtin_mul_overflow(volume, sides[axis], &volume) || volume > std::int64_t{1} << 60) {
      fail_value(op, "the cells and their kernels span a box of ", Dims(sides),
                 " cells, whose size overflows; expected at most 2^60");
    }
  }
  bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(volume)));
}

KernelMap kernel_map(const TensorView& coors, const SparseKernel& kernel, const Dims& spatial_shape,
                     const Context& context) {
  const std::size_t rank = spatial_shape.size();
  if (rank != 2 && rank != 3) {
    fail_value(kOp, "spatial_shape is ", spatial_shape, ", expected 2 or 3 axes");
  }
  const Axes shape = for_each_axis("spatial_shape", spatial_shape, rank, 1, 1);
  MapRequest request = checked_request(kernel, shape, rank);
  require_cpu(kOp, "coors", coors);
  check_index_dtype(kOp, "coors", coors);
  if (coors.rank() != 2 || coors.shape()[1] != request.header.rank + 1) {
    fail_value(kOp, "coors has shape ", coors.shape(), ", expected [N, ", rank + 1,
               "]: the sample, and then each axis of spatial_shape");
  }
  check_row_count(kOp, "coors", coors.shape()[0]);

  const Isa isa = resolve_isa(kOp, context);
  const Rows rows(coors, coors.dtype(), isa, 1);
  const std::shared_ptr<void> memory = allocate(rows.count * std::int64_t{sizeof(SparseCell)});
  auto* const cells = static_cast<SparseCell*>(memory.get());
  constexpr std::array kReaders{read_cells<std::int32_t, 2>, read_cells<std::int32_t, 3>,
                                read_cells<std::int64_t, 2>, read_cells<std::int64_t, 3>};
  kReaders[(rows.dtype == DType::int64 ? 2 : 0) + rank - 2](rows, cells);
  request.cells = {cells, static_cast<std::size_t>(rows.count)};
  request.header.inputs = rows.count;
  if (rows.count > 0) {
    const auto [lowest, highest] = map_kernels(isa).bounds(cells, rows.count);
    request.lowest = lowest;
    request.highest = highest;
    check_cells(request, rows, shape);
  }

  KernelMap map;
  map.coors = map.input_coors = Tensor(coors, nullptr);
  map.spatial_shape = last_axes(request.output_shape, rank);
  map.input_shape = spatial_shape;
  map.kernel_size = last_axes(request.header.kernel, rank);
  map.table = kernel.submanifold ? cpu::submanifold_map(request, context).tensor()
                                 : cpu::regular_map(request, map.coors, context).tensor();
  return map;
}

}  // namespace lanewise

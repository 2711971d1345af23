// This file runs quantize, pick and downsample on the CPU.

#include <algorithm>

#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/place.h"
#include "grouping/segments.h"
#include "point_ops/quantize/backend.h"
#include "point_ops/quantize/cells.h"

namespace lanewise::detail {

void cpu::quantize(const char* op, const TensorView& points, const UnboundedGrid& grid,
                   VoxelOrder order, FunctionRef<const Quantized&(std::int64_t)> reserve,
                   const Context& context) {
  const OccupiedCells cells(op, points, grid, order == VoxelOrder::sorted, 32, 0, context);
  const Groups& groups = cells.groups();
  const Quantized& out = reserve(groups.count());
  auto* const index = out.index.data_as<std::int64_t>();
  const Tensor sizes(DType::int32, {groups.count()});
  auto* const size = sizes.data_as<std::int32_t>();
  groups.write_ids(0, out.inverse.data_as<std::int64_t>(), cells.threads());
  groups.for_each_tile(cells.threads(), [&](const GroupTile& tile) {
    tile.for_each_leader(size, [=](const MemberBlock& block) {
      for_each_index(block.group.data(), block.count,
                     [&](std::int64_t j, std::int64_t group) { index[group] = block.row[j]; });
    });
    std::copy(size + tile.first, size + tile.end, out.counts.data_as<std::int64_t>() + tile.first);
    cells.write_cells(tile, index, out.cells.data_as<std::int32_t>());
  });
}

void cpu::pick(const char* op, const TensorView& inverse, const TensorView& k, std::int64_t* out,
               const Context& context) {
  const int threads = plan_threads(op, context, inverse.size() * 16);
  const Segments segments(op, "inverse", inverse, k.size(), 16, 0, resolve_isa(op, context),
                          threads);
  const Tensor scratch(DType::int32, {2, k.size()});
  auto* const counts = scratch.data_as<std::int32_t>();
  auto* const wanted = counts + k.size();
  segments.groups().for_each_tile(threads, [&](const GroupTile& tile) {
    tile.count_members(counts);
    std::int64_t limit = 1;
    for (std::int64_t cell = tile.first; cell < tile.end; ++cell) {
      const std::int64_t count = std::max(counts[cell], 1);
      const auto* const entry =
          static_cast<const std::byte*>(k.data()) + cell * k.byte_strides()[0];
      const std::int64_t rest = load_index(entry, k.dtype()) % count;
      wanted[cell] = static_cast<std::int32_t>(rest < 0 ? rest + count : rest);
      limit = std::max<std::int64_t>(limit, wanted[cell] + 1);
      out[cell] = -1;
    }
    tile.for_each_block(limit, counts, [=](const MemberBlock& block) {
      std::int64_t unwanted = 0;
      for_each_index(block.group.data(), block.count, [&](std::int64_t j, std::int64_t cell) {
        *(std::int64_t{block.slot[j]} == wanted[cell] ? out + cell : &unwanted) = block.row[j];
      });
    });
  });
}

void cpu::downsample(const char* op, const TensorView& points, const UnboundedGrid& grid,
                     Downsample reduce, std::int64_t min_points,
                     FunctionRef<const Tensor&(std::int64_t)> reserve, const Context& context) {
  const bool mean = reduce == Downsample::mean;
  const std::int64_t columns = points.shape()[1];
  const std::int64_t row_bytes = columns * size_of(points.dtype());
  const OccupiedCells cells(op, points, grid, false, 4 + (mean ? columns * 8 : row_bytes),
                            mean ? row_bytes : 0, context);
  const Groups& groups = cells.groups();
  const bool filters = min_points > 1;
  const Tensor all =
      filters ? Tensor(points.dtype(), {groups.count(), columns}) : reserve(groups.count());
  const Tensor sizes(DType::int32, {groups.count()});
  auto* const size = sizes.data_as<std::int32_t>();
  if (mean) {
    reduce_groups(groups, points, Reduce::mean, {all.data(), size}, cells.isa(), cells.threads(),
                  DType::float64);
  } else {
    const Rows rows(points, points.dtype(), cells.isa(), cells.threads());
    groups.for_each_tile(cells.threads(), [&](const GroupTile& tile) {
      tile.for_each_leader(size, [&](const MemberBlock& block) {
        place_rows(rows, block.row.data(), block, 1, all.data(), cells.isa());
      });
    });
  }
  if (!filters) return;

  const auto is_kept = [=](std::int32_t count) { return count >= min_points; };
  auto* to =
      static_cast<std::byte*>(reserve(std::count_if(size, size + groups.count(), is_kept)).data());
  for (std::int64_t cell = 0; cell < groups.count(); ++cell) {
    if (!is_kept(size[cell])) continue;
    to = std::copy_n(static_cast<const std::byte*>(all.data()) + cell * row_bytes, row_bytes, to);
  }
}

}  // namespace lanewise::detail

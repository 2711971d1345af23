// This file packs weights and runs the convolution.

#include <numeric>
#include <utility>
#include <vector>

#include "core/isa.h"
#include "core/parallel.h"
#include "point_ops/sparse_conv/backend.h"
#include "point_ops/sparse_conv/kernels.h"
#include "point_ops/sparse_conv/nonzeros.h"

namespace lanewise::detail {
namespace {

// A task takes at most this many panels of a tile, so that its sums stay in L2.
constexpr std::int64_t kPanelsInTask = 8;

// Returns a vector of the epilogue as float32, or `absent` in its place, padded to whole panels.
std::vector<float> by_channel(const std::optional<TensorView>& vector, float absent,
                              std::int64_t panels, Isa isa) {
  std::vector<float> values(panels * kPanel, absent);
  if (vector) {
    const Rows rows(as_matrix(*vector), DType::float32, isa, 1);
    for (std::int64_t i = 0; i < rows.count; ++i) values[i] = load_unaligned<float>(rows[i]);
  }
  return values;
}

bool repeats_a_slot(PairList list) {
  std::array<std::uint8_t, kTileRows> seen{};
  for_each_index(list.slots, list.count, [&](std::int64_t, std::int64_t slot) { seen[slot] = 1; });
  // Only a whole tile has a count that a byte cannot hold.
  const std::uint8_t distinct = std::accumulate(seen.begin(), seen.end(), std::uint8_t{0});
  return (distinct == 0 ? kTileRows : distinct) < list.count;
}

// Where cells occur twice, a list may repeat a slot. It is then cut before each repetition.
void for_each_piece(PairList list, FunctionRef<void(PairList)> body) {
  while (list.count > 0) {
    std::array<bool, kTileRows> seen{};
    std::int64_t count = 0;
    while (count < list.count && !std::exchange(seen[list.slots[count]], true)) ++count;
    body({list.inputs, list.slots, count});
    list = list.after(count);
  }
}

}  // namespace

// The order is [panel of C_out, tap, C_in, kPanel], and zeros fill each panel to its packed depth.
Tensor cpu::pack_weight(const char* op, const TensorView& weight, const Context& context) {
  const Dims& shape = weight.shape();
  const Dims& strides = weight.byte_strides();
  const std::int64_t panels = ceil_div(shape[0], kPanel);
  const std::int64_t depth = shape.back();
  std::vector<std::int64_t> taps{0};  // These are their offsets in bytes.
  for (std::size_t axis = 1; axis + 1 < shape.size(); ++axis) {
    for (const std::int64_t outer : std::exchange(taps, {})) {
      for (std::int64_t i = 0; i < shape[axis]; ++i) taps.push_back(outer + i * strides[axis]);
    }
  }
  Tensor packed(DType::float32, {panels, packed_depth(std::ssize(taps) * depth), kPanel});
  const std::int64_t panel_floats = packed.shape()[1] * kPanel;
  const auto pack = conv_kernels(resolve_isa(op, context), weight.dtype()).pack;
  const int threads = plan_threads(op, context, packed.size() * 8);
  if (packed.size() == 0) return packed;
  parallel_for(threads, panels, [&](std::int64_t panel, int /*worker*/) {
    const auto* const from = static_cast<std::byte*>(weight.data()) + panel * kPanel * strides[0];
    const std::int64_t rows = std::min(kPanel, shape[0] - panel * kPanel);
    float* to = packed.data_as<float>() + panel * panel_floats;
    float* const end = to + panel_floats;
    for (const std::int64_t offset : taps) {
      pack({from + offset, rows, strides[0], depth, strides.back()}, to);
      to += depth * kPanel;
    }
    std::fill(to, end, 0.F);
  });
  return packed;
}

void cpu::sparse_conv(const char* op, const TensorView& features, const PackedWeight& weight,
                      const Table& table, const Epilogue& epilogue, const TensorView& out,
                      const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const std::int64_t channels = out.shape()[1];
  const std::int64_t depth = features.shape()[1];
  const std::int64_t panels = ceil_div(channels, kPanel);
  const int threads =
      plan_threads(op, context, product_cost(table.pairs + table.outputs, depth, channels));
  if (out.size() == 0) return;

  const ConvKernels kernels = conv_kernels(isa, out.dtype());
  const Rows left(features, DType::float32, isa, threads);
  std::optional<Rows> residual;
  if (epilogue.residual) residual.emplace(*epilogue.residual, DType::float32, isa, threads);
  const std::vector<float> bias = by_channel(epilogue.bias, 0.F, panels, isa);
  const std::vector<float> scale = by_channel(epilogue.scale, 1.F, panels, isa);
  const std::vector<float> shift = by_channel(epilogue.shift, -0.F, panels, isa);
  const bool scales = epilogue.scale || epilogue.shift;
  const RowView result{static_cast<std::byte*>(out.data()), channels * size_of(out.dtype()),
                       table.outputs, channels, out.dtype()};

  const std::int64_t taps = table.taps();
  const Nonzeros nonzeros(left, weight.data(), panels, table, isa, threads);
  const std::int64_t tiles = table.tiles();
  const std::int64_t width = std::min(panels, kPanelsInTask) * kPanel;
  const Tensor scratch(DType::float32, {threads, kTileRows, width});
  const std::int64_t tasks = ceil_div(panels, kPanelsInTask) * tiles;
  parallel_for(threads, tasks, [&](std::int64_t task, int worker) {
    const std::int64_t tile = task % tiles;
    const std::int64_t panel = task / tiles * kPanelsInTask;
    const std::int64_t column = panel * kPanel;
    const std::int64_t rows = table.rows_in(tile);
    const std::span<const std::uint32_t> tile_rows(table.rows + tile * kTileRows, rows);

    Product product{.left = left.data,
                    .left_row = left.stride,
                    .left_step = sizeof(float),
                    .depth = depth,
                    .right = weight.data() + column * packed_depth(taps * depth),
                    .right_panel = packed_depth(taps * depth) * kPanel,
                    .panels = std::min(kPanelsInTask, panels - panel),
                    .sums = scratch.data_as<float>() + worker * kTileRows * width,
                    .sums_row = std::min(kPanelsInTask, panels - panel) * kPanel};
    // Every sum starts as its bias, and each copy doubles the rows that have it.
    std::copy_n(&bias[column], product.sums_row, product.sums);
    for (std::int64_t done = 1; done < rows; done *= 2) {
      std::copy_n(product.sums, std::min(done, rows - done) * product.sums_row,
                  product.sums + done * product.sums_row);
    }
    for (std::int64_t tap = 0; tap < taps; ++tap, product.right += depth * kPanel) {
      prefetch_share(result, tile_rows, tap, taps, column, product.sums_row);
      if (residual) prefetch_share(*residual, tile_rows, tap, taps, column, product.sums_row);
      const PairList list = table.list(tile, tap);
      if (list.count == 0) continue;
      const auto multiply = [&](PairList pairs) {
        kernels.multiply(nonzeros.multiply(product, pairs), pairs);
      };
      if (table.symmetric == 0 && repeats_a_slot(list)) {
        for_each_piece(list, multiply);
      } else {
        multiply(list);
      }
    }
    kernels.finish({.sums = product.sums,
                    .sums_row = product.sums_row,
                    .rows = tile_rows.data(),
                    .count = rows,
                    .first_column = column,
                    .columns = std::min(product.sums_row, channels - column),
                    .unsigned_zero = true,
                    .scale = scales ? scale.data() : nullptr,
                    .shift = shift.data(),
                    .residual = residual ? RowView(*residual) : RowView(),
                    .relu = epilogue.relu,
                    .out = result});
  });
}

}  // namespace lanewise::detail

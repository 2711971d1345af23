#include "point_ops/sparse_conv/table.h"

#include <cstring>
#include <numeric>

#include "core/isa.h"
#include "core/memory.h"
#include "point_ops/sparse_conv/map_kernels.h"

namespace lanewise::detail {
namespace {

bool is_valid(const TableHeader& header) {
  const auto is_count = [](std::int64_t count) { return count >= 0 && count <= kMostRows; };
  const auto is_side = [](std::int64_t side) { return side >= 1 && side <= kMostTaps; };
  return header.format == TableHeader().format && (header.rank == 2 || header.rank == 3) &&
         std::all_of(header.kernel.begin(), header.kernel.end(), is_side) &&
         (header.rank == 3 || header.kernel[0] == 1) && header.taps() <= kMostTaps &&
         is_count(header.inputs) && is_count(header.outputs) && is_count(header.pairs) &&
         (header.symmetric == 0 || header.inputs == header.outputs);
}

}  // namespace

Dims TableHeader::weight_shape(std::int64_t out_channels, std::int64_t in_channels) const {
  Dims shape{out_channels};
  for (std::int64_t axis = 3 - rank; axis < 3; ++axis) shape.push_back(kernel[axis]);
  shape.push_back(in_channels);
  return shape;
}

void check_pair_count(const char* op, std::int64_t pairs) {
  if (pairs > kMostRows) {
    fail_value(op, "the map would have more than ", kMostRows, " pairs; split the batch");
  }
}

std::int64_t Table::lay_out_in(void* block) {
  ScratchLayout layout(block);
  layout.take<TableHeader>(1);
  rows = layout.take<std::uint32_t>(tiles() * kTileRows);
  starts = layout.take<std::uint32_t>(tiles() * taps() + 1);
  input_rows = layout.take<std::uint32_t>(pairs + kPairsAhead);
  slots = layout.take<std::uint8_t>(pairs);
  return layout.bytes();
}

Table::Table(const char* op, const TableHeader& header) : TableHeader(header) {
  check_pair_count(op, pairs);
  const std::int64_t bytes = lay_out_in(nullptr);
  tensor_ = Tensor(DType::int32, {bytes / 4});
  auto* const block = static_cast<std::uint8_t*>(tensor_.data());
  lay_out_in(block);
  // The gaps are cleared, so that equal maps have equal tables.
  const auto clear = [](void* from, void* to) {
    std::fill(static_cast<std::uint8_t*>(from), static_cast<std::uint8_t*>(to), 0);
  };
  clear(block, rows);
  clear(rows + outputs, input_rows);
  clear(input_rows + pairs, slots);
  clear(slots + pairs, block + bytes);
  std::memcpy(block, &header, sizeof header);
  std::iota(rows, rows + outputs, 0U);
  starts[tiles() * taps()] = static_cast<std::uint32_t>(pairs);
}

Table::Table(const char* op, const Tensor& tensor, const Context& context) : tensor_(tensor) {
  require_cpu(op, "pairs", tensor);
  const auto require = [&](bool condition) {
    if (!condition)
      fail_value(op, "pairs has a table that kernel_map did not make, or was changed");
  };
  TableHeader& header = *this;
  require(tensor.dtype() == DType::int32 && tensor.contiguous() &&
          offset_in_line(tensor.data()) % 4 == 0 &&
          tensor.size() >= std::int64_t{sizeof header / 4});
  std::memcpy(&header, tensor.data(), sizeof header);
  require(is_valid(header) && lay_out_in(nullptr) == tensor.size() * 4);
  lay_out_in(tensor.data());
  const std::int64_t lists = tiles() * taps();
  require(std::is_sorted(starts, starts + lists + 1) && starts[lists] == pairs);
  const auto largest = map_kernels(resolve_isa(op, context)).largest;
  require(outputs == 0 || largest(rows, tiles() * kTileRows) < outputs);
  require(pairs == 0 || largest(input_rows, pairs) < inputs);
}

Table Table::inverse(const char* op, const Context& context) const {
  if (symmetric != 0) {
    Table table = *this;
    table.mirrored_ = !mirrored_;
    return table;
  }
  TableHeader header = *this;
  std::swap(header.inputs, header.outputs);
  const int threads = plan_threads(op, context, pairs * 32);
  return tile_pairs(op, header, threads, [&](std::int64_t tap, const auto body) {
    for (std::int64_t tile = 0; tile < tiles(); ++tile) {
      const std::uint32_t* const row = rows + tile * kTileRows;
      const PairList found = list(tile, tap);
      for (std::int64_t i = 0; i < found.count; ++i) body(row[found.slots[i]], found.inputs[i]);
    }
  });
}

}  // namespace lanewise::detail

#include "point_ops/sparse_conv/table.h"

#include <cstring>
#include <numeric>
#include <utility>
#include <vector>

#include "core/isa.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "grouping/indices.h"
#include "point_ops/sparse_conv/map_kernels.h"

namespace lanewise::detail {
namespace {

constexpr int kStretch = 16;

bool is_valid(const TableHeader& header) {
  const auto is_count = [](std::int64_t count) { return count >= 0 && count <= kMostRows; };
  const auto is_side = [](std::int64_t side) { return side >= 1 && side <= kMostTaps; };
  return header.format == TableHeader().format && (header.rank == 2 || header.rank == 3) &&
         std::all_of(header.kernel.begin(), header.kernel.end(), is_side) &&
         (header.rank == 3 || header.kernel[0] == 1) && header.taps() <= kMostTaps &&
         is_count(header.inputs) && is_count(header.outputs) && is_count(header.pairs) &&
         (header.symmetric == 0 || header.inputs == header.outputs);
}

// Sorted cells give long stretches of pairs whose outputs share a tile. This calls
// `together(tile, pairs)` for such stretches, and `apart(pairs)` for the others, in their order.
template <class Together, class Apart>
void for_each_stretch(const PairRun run, std::int64_t outputs, const Together& together,
                      const Apart& apart) {
  const auto from = [&](std::int64_t begin, std::int64_t count) {
    return PairRun{run.inputs + begin, run.outputs + begin, count};
  };
  std::int64_t done = 0;
  for (std::int64_t i = 0; i + kStretch <= run.count; i += kStretch) {
    const std::uint32_t first = run.outputs[i];
    std::uint32_t changes = 0;
#pragma GCC unroll 1
    for (int j = 0; j < kStretch; ++j) changes |= run.outputs[i + j] ^ first;
    if (changes >= kTileRows || (first | (kTileRows - 1)) >= outputs) continue;
    if (done < i) apart(from(done, i - done));
    together(first / kTileRows, from(i, kStretch));
    done = i + kStretch;
  }
  apart(from(done, run.count - done));
}

void count_pairs(const PairRun run, std::int64_t outputs, std::uint32_t* counts) {
  for_each_stretch(
      run, outputs, [=](std::int64_t tile, PairRun) { counts[tile] += kStretch; },
      [=](PairRun pairs) {
        for_each_index(pairs.outputs, pairs.count, [=](std::int64_t, std::int64_t output) {
          if (output < outputs) ++counts[output / std::uint64_t{kTileRows}];
        });
      });
}

// Finding the places of many pairs before storing any helps for the reason that for_each_index()
// gives.
void place_apart(const PairRun run, std::uint32_t* next, const Table& table) {
  constexpr std::int64_t kBatch = 256;
  constexpr std::uint32_t kNone = -1;
  const std::int64_t limit = table.outputs;
  std::array<std::uint32_t, kBatch> places;
  for (std::int64_t done = 0; done < run.count; done += kBatch) {
    const std::int64_t count = std::min(kBatch, run.count - done);
    const std::uint32_t* const outputs = run.outputs + done;
    for_each_index(outputs, count, [=, to = places.data()](std::int64_t i, std::int64_t output) {
      to[i] = output < limit ? next[output / std::uint64_t{kTileRows}]++ : kNone;
    });
    for_each_index(places.data(), count,
                   [outputs, from = run.inputs + done, inputs = table.input_rows,
                    slots = table.slots](std::int64_t i, std::int64_t place) {
                     if (place == kNone) return;
                     inputs[place] = from[i];
                     slots[place] = static_cast<std::uint8_t>(outputs[i]);
                   });
  }
}

// `next` holds the next place in each tile's list.
void place_pairs(const PairRun run, std::uint32_t* next, const Table& table) {
  for_each_stretch(
      run, table.outputs,
      [&](std::int64_t tile, PairRun pairs) {
        std::array<std::uint8_t, kStretch> slots;
        std::copy_n(pairs.outputs, kStretch, slots.begin());
        const std::uint32_t place = std::exchange(next[tile], next[tile] + kStretch);
        std::memcpy(table.input_rows + place, pairs.inputs, kStretch * sizeof(std::uint32_t));
        std::memcpy(table.slots + place, slots.data(), kStretch);
      },
      [&](PairRun pairs) { place_apart(pairs, next, table); });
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
  return tile_pairs(op, header, threads, [&](std::int64_t tap, FunctionRef<void(PairRun)> body) {
    std::array<std::uint32_t, kTileRows> found_rows;
    for (std::int64_t tile = 0; tile < tiles(); ++tile) {
      const std::uint32_t* const row = rows + tile * kTileRows;
      const PairList found = list(tile, tap);
      for (std::int64_t done = 0; done < found.count; done += kTileRows) {
        const std::int64_t count = std::min(kTileRows, found.count - done);
        for (std::int64_t i = 0; i < count; ++i) found_rows[i] = row[found.slots[done + i]];
        body({found_rows.data(), found.inputs + done, count});
      }
    }
  });
}

Table tile_pairs(const char* op, TableHeader header, int threads, RunsOfTap for_each_run) {
  const std::int64_t taps = header.taps();
  const std::int64_t tiles = header.tiles();
  const std::int64_t outputs = header.outputs;
  const std::int64_t stride = tiles + kCacheLine / 4;  // No two threads count in one cache line.
  std::vector<std::uint32_t> places(taps * stride);
  parallel_for(threads, taps, [&](std::int64_t tap, int /*worker*/) {
    for_each_run(tap, [&](PairRun run) { count_pairs(run, outputs, &places[tap * stride]); });
  });
  header.pairs = std::accumulate(places.begin(), places.end(), std::int64_t{0});
  const Table table(op, header);
  std::uint32_t next = 0;
  for (std::int64_t tile = 0; tile < tiles; ++tile) {
    for (std::int64_t tap = 0; tap < taps; ++tap) {
      table.starts[tile * taps + tap] = next;
      next += std::exchange(places[tap * stride + tile], next);
    }
  }
  parallel_for(threads, taps, [&](std::int64_t tap, int /*worker*/) {
    for_each_run(tap, [&](PairRun run) { place_pairs(run, &places[tap * stride], table); });
  });
  return table;
}

}  // namespace lanewise::detail

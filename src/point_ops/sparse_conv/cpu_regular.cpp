// This file finds the output cells and the pairs of a regular layer.
//
// Dividing `cell + padding` by the stride gives a coarse cell and a remainder, its phase. Dividing
// `tap * dilation` gives an offset and a phase too. A tap takes exactly the cells of its own phase,
// each to the coarse cell minus the offset. So the cells are sorted by phase, and nothing is tried
// in vain.

#include <bit>
#include <numeric>
#include <utility>
#include <vector>

#include "core/isa.h"
#include "core/ranges.h"
#include "grouping/sort.h"
#include "point_ops/sparse_conv/backend.h"
#include "point_ops/sparse_conv/map_kernels.h"

namespace lanewise::detail {
namespace {

// The taps of an axis have at most `count` phases, and tap t has the same phase as tap t % count.
class AxisPhases {
 public:
  AxisPhases(const MapRequest& request, int axis)
      : stride_(request.stride[axis]),
        padding_(request.padding[axis]),
        dilation_(request.dilation[axis]),
        count_(std::min<std::int64_t>(request.header.kernel[axis],
                                      stride_ / std::gcd(stride_, dilation_))),
        shift_(std::has_single_bit(stride_) ? std::countr_zero(stride_) : -1) {}

  std::uint32_t count() const { return count_; }
  // The usual layers are plain, and have loops of their own without a division or a branch.
  bool plain() const { return shift_ >= 0 && dilation_ == 1; }
  template <bool kPlain = false>
  std::uint32_t coarse(std::int32_t cell) const {
    return kPlain ? (cell + padding_) >> shift_ : (cell + padding_) / stride_;
  }
  std::int64_t offset(std::int64_t tap) const { return tap * dilation_ / stride_; }
  // Returns the first tap that has this cell's phase, or count() or more if none has.
  template <bool kPlain>
  std::uint32_t first_tap(std::int32_t cell) const {
    const std::uint32_t phase =
        kPlain ? (cell + padding_) & (stride_ - 1) : (cell + padding_) % stride_;
    if (kPlain || dilation_ == 1) return phase;
    std::uint32_t tap = 0;
    while (tap < count_ && std::uint64_t{tap} * dilation_ % stride_ != phase) ++tap;
    return tap;
  }

 private:
  std::uint32_t stride_;
  std::uint32_t padding_;
  std::uint32_t dilation_;
  std::uint32_t count_;
  int shift_;
};

using Phases = std::array<AxisPhases, 3>;

// Holds the rows and their coarse cells, in the order of their phases.
class PhasedCells {
 public:
  PhasedCells(std::span<const SparseCell> cells, const Phases& phases) : phases_(phases) {
    memory_ = lay_out([&](ScratchLayout& layout) {
      rows = take_words(layout, std::ssize(cells));
      for (std::uint32_t*& axis : coarse) axis = take_words(layout, std::ssize(cells));
    });
    if (phases[0].plain() && phases[1].plain() && phases[2].plain()) {
      sort<true>(cells.data(), std::ssize(cells));
    } else {
      sort<false>(cells.data(), std::ssize(cells));
    }
  }

  // Returns the cells that a tap takes.
  Run run(const Axes& tap) const {
    std::int64_t phase = 0;
    for (int axis = 0; axis < 3; ++axis) {
      phase = phase * phases_[axis].count() + tap[axis] % phases_[axis].count();
    }
    const std::uint32_t begin = starts_[phase * kStreams];
    return {begin, starts_[(phase + 1) * kStreams] - begin};
  }

  std::uint32_t* rows = nullptr;
  std::array<std::uint32_t*, 4> coarse{};

 private:
  template <bool kPlain>
  void sort(const SparseCell* __restrict cells, std::int64_t count) {
    const Phases phases = phases_;
    const std::uint32_t none = phases[0].count() * phases[1].count() * phases[2].count();
    std::uint32_t* const places = coarse[0];
    for (std::int64_t row = 0; row < count; ++row) {
      std::uint32_t phase = 0;
      std::uint32_t reached = 1;
#pragma GCC unroll 3
      for (int axis = 0; axis < 3; ++axis) {
        const std::uint32_t tap = phases[axis].first_tap<kPlain>(cells[row][axis + 1]);
        reached &= tap < phases[axis].count() ? 1 : 0;
        phase = phase * phases[axis].count() + tap;
      }
      places[row] = reached != 0 ? phase : none;
    }
    starts_.resize((none + 1) * kStreams);
    std::uint32_t* const starts = starts_.data();
    for_each_in_streams(places, count, [=](int stream, std::int64_t, std::int64_t phase) {
      ++starts[phase * kStreams + stream];
    });
    std::exclusive_scan(starts_.begin(), starts_.end(), starts, 0U);
    std::vector<std::uint32_t> next = starts_;
    for_each_in_streams(places, count,
                        [places, at = next.data()](int stream, std::int64_t i, std::int64_t phase) {
                          places[i] = at[phase * kStreams + stream]++;
                        });
    for_each_index(places, count, [to = rows](std::int64_t i, std::int64_t place) {
      to[place] = static_cast<std::uint32_t>(i);
    });
    const auto to = coarse;
    const std::uint32_t* const from = rows;
    for (std::int64_t i = 0; i < count; ++i) {
      const SparseCell cell = cells[from[i]];
      places[i] = cell[0];
#pragma GCC unroll 3
      for (int axis = 1; axis < 4; ++axis)
        to[axis][i] = phases[axis - 1].coarse<kPlain>(cell[axis]);
    }
  }
  Phases phases_;
  std::vector<std::uint32_t> starts_;  // [phase, stream]
  std::shared_ptr<void> memory_;
};

// This is the part of the output's grid that the cells can reach.
struct Box {
  Box(const MapRequest& request, const Phases& phases) {
    corner[0] = request.lowest[0];
    sides[0] = request.highest[0] - corner[0] + 1;
    for (int axis = 1; axis < 4; ++axis) {
      const AxisPhases& phase = phases[axis - 1];
      const std::int64_t last = std::min<std::int64_t>(phase.coarse(request.highest[axis]),
                                                       request.output_shape[axis - 1] - 1);
      const std::int64_t reach = phase.offset(request.header.kernel[axis - 1] - 1);
      corner[axis] = std::clamp<std::int64_t>(phase.coarse(request.lowest[axis]) - reach, 0, last);
      sides[axis] = last - corner[axis] + 1;
    }
  }

  std::array<std::int64_t, 4> corner{};
  std::array<std::int64_t, 4> sides{};
};

// Replaces the lower half of each key by its rank, and returns the number of distinct keys.
std::int64_t number_keys(Keys keys, std::int64_t count, const KeyGrid& grid, Keys distinct, Isa isa,
                         int threads) {
  // A bit for each cell of the box is faster than a sort, where it takes no more memory.
  if (const std::int64_t words = grid.volume / 64 + 1; grid.bits <= 32 && words <= 4 * count) {
    std::uint64_t* bits = nullptr;
    std::uint32_t* ranks = nullptr;
    const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
      bits = layout.take<std::uint64_t>(words);
      ranks = layout.take<std::uint32_t>(words);
    });
    return map_kernels(isa).number_keys(keys.low, count, bits, ranks, words, distinct.low);
  }
  KeySort sort;
  const std::shared_ptr<void> memory =
      lay_out([&](ScratchLayout& layout) { sort = KeySort(layout, count, grid.bits); });
  const KeySort::Result sorted = sort(keys, count, threads);
  std::int64_t rank = -1;
  std::uint64_t previous = -1;
  for (std::int64_t i = 0; i < count; ++i) {
    const std::uint64_t key = sorted.keys[i];
    rank += key != std::exchange(previous, key) ? 1 : 0;
    distinct.set(rank, key);
    keys.low[sorted.index[i]] = static_cast<std::uint32_t>(rank);
  }
  return rank + 1;
}

// Turns ascending keys into rows of coordinates.
void write_cells(const Keys keys, std::int64_t count, const Box box, const KeyGrid grid,
                 std::int64_t rank, std::int32_t* out) {
  std::int64_t plane_key = -grid.steps[1];
  std::int64_t sample = 0;
  std::int64_t z = 0;
  for (std::int64_t i = 0; i < count; ++i, out += rank + 1) {
    const auto key = static_cast<std::int64_t>(keys[i]);
    if (key - plane_key >= grid.steps[1]) {
      plane_key = key - key % grid.steps[1];
      sample = key / grid.steps[0] + box.corner[0];
      z = key % grid.steps[0] / grid.steps[1] + box.corner[1];
    }
    out[0] = static_cast<std::int32_t>(sample);
    out[1] = static_cast<std::int32_t>(z);
    out[rank - 1] = static_cast<std::int32_t>((key - plane_key) / grid.steps[2] + box.corner[2]);
    out[rank] = static_cast<std::int32_t>((key - plane_key) % grid.steps[2] + box.corner[3]);
  }
}

}  // namespace

Table cpu::regular_map(const MapRequest& request, Tensor& coors, const Context& context) {
  TableHeader header = request.header;
  const std::int64_t taps = header.taps();
  const Phases phases{AxisPhases(request, 0), AxisPhases(request, 1), AxisPhases(request, 2)};
  const Box box(request, phases);
  const KeyGrid grid(request.op, box.sides);
  const PhasedCells cells(request.cells, phases);

  // Each tap has one key for each of its cells.
  std::vector<std::int64_t> starts(taps + 1);
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    starts[tap + 1] = starts[tap] + cells.run(header.place_of(tap)).count;
  }
  const std::int64_t count = starts[taps];
  check_pair_count(request.op, count);
  const int threads = plan_threads(request.op, context, count * 32);
  const Isa isa = resolve_isa(request.op, context);
  Keys keys;
  Keys distinct;
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    keys = Keys(layout, count, grid.bits > 32);
    distinct = Keys(layout, count, grid.bits > 32);
  });
  parallel_for(threads, taps, [&](std::int64_t tap, int /*worker*/) {
    const Axes place = header.place_of(tap);
    const Run run = cells.run(place);
    BoxKeys shifted{{}, {}, {}, grid.steps, grid.volume};
    for (int axis = 0; axis < 4; ++axis) {
      const std::int64_t corner =
          box.corner[axis] + (axis > 0 ? phases[axis - 1].offset(place[axis - 1]) : 0);
      shifted.cells[axis] = cells.coarse[axis] + run.begin;
      shifted.corner[axis] = static_cast<std::uint32_t>(corner);
      shifted.sides[axis] =
          std::clamp<std::int64_t>((std::int64_t{1} << 32) - corner, 0, box.sides[axis]);
    }
    map_kernels(isa).write_keys(shifted, run.count, keys + starts[tap]);
  });

  std::int64_t outputs = number_keys(keys, count, grid, distinct, isa, threads);
  if (outputs > 0 && std::cmp_equal(distinct[outputs - 1], grid.volume)) --outputs;
  header.outputs = outputs;
  coors = Tensor(DType::int32, {outputs, header.rank + 1});
  for_each_range(threads, outputs, 4096, [&](std::int64_t begin, std::int64_t end) {
    write_cells(distinct + begin, end - begin, box, grid, header.rank,
                coors.data_as<std::int32_t>() + begin * (header.rank + 1));
  });
  return tile_pairs(request.op, header, threads,
                    [&](std::int64_t tap, FunctionRef<void(PairRun)> body) {
                      const Run run = cells.run(header.place_of(tap));
                      body({cells.rows + run.begin, keys.low + starts[tap], run.count});
                    });
}

}  // namespace lanewise::detail

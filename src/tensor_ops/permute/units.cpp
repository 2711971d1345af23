// Transposes thin or small matrices that together exceed the cache. Memory is fastest when reads
// and writes overlap, so three things advance together, a unit of a few cache lines at a time: the
// input ahead is prefetched, this unit is transposed into L1, and the one before is streamed out.

#include "core/memory.h"
#include "simd/targets.h"
#include "tensor_ops/permute/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor_ops/permute/units.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

// Prefetches as much as the unit reads, further along the input. Short rows that follow each other
// are one run, in which the unit's place is what the units to its left have read.
HWY_INLINE void prefetch_beyond(const SwapBlock& unit, std::int64_t column, std::int64_t columns) {
  const std::int64_t step = unit.from_strides.column;
  const std::int64_t rows = unit.size.row;
  if (step != unit.width) return;
  if (unit.from_strides.row == columns * step && columns * step < kLongRun) {
    const std::int64_t first = (column * (rows - 1) + columns * rows) * step + 4 * kLongRun;
    const std::int64_t bytes = unit.size.batch * rows * unit.size.column * step;
    for (std::int64_t at = 0; at < bytes; at += kCacheLine) prefetch(unit.from, first + at);
    return;
  }
  // Other short rows end before the lead, so it is a few matrices instead.
  const std::int64_t lead =
      columns * step < kLongRun ? (unit.size.batch + 1) * unit.from_strides.batch : kLongRun;
  for (std::int64_t row = 0; row < rows; ++row) {
    for (std::int64_t at = 0; at < unit.size.column * step + (lead == kLongRun ? 0 : kCacheLine);
         at += kCacheLine) {
      prefetch(unit.from, row * unit.from_strides.row + lead + at);
    }
  }
}

// A transposed unit waits in its buffer as `count` runs of `bytes` each. The alignment keeps this
// within a page, since a store across two pages would wait for all earlier streaming stores.
struct alignas(kCacheLine) Runs {
  std::byte* from;
  std::byte* to;
  std::int64_t count;
  std::int64_t bytes;
  // Writing part of a cache line makes the CPU read it from memory first. So where a later unit
  // continues a run, the partial line waits here, and is then put in front of that unit's run.
  std::byte* carry;
  bool carry_in;
  bool carry_out;
};

// The last step takes the remainder with it, so that it is never too short for a vector.
HWY_INLINE std::int64_t step(std::int64_t left, std::int64_t unit) {
  return left < 2 * unit ? left : unit;
}

HWY_INLINE void write(const UnitPlan& plan, const Runs& pending) {
  const Runs runs = pending;  // No store can alias copies, so they stay in registers.
  const std::int64_t from_stride = plan.buffer_strides.column;
  const std::int64_t to_stride = plan.whole.to_strides.column;
  for (std::int64_t i = 0; i < runs.count; ++i) {
    const std::byte* from = runs.from + i * from_stride;
    std::byte* to = runs.to + i * to_stride;
    std::int64_t at =
        runs.carry_in ? -offset_in_line(to) : std::min(bytes_to_line_start(to), runs.bytes);
    if (at > 0) std::memcpy(to, from, at);
    for (; at + kCacheLine <= runs.bytes; at += kCacheLine) stream_line(to + at, from + at);
    if (runs.carry_out) {
      copy_line(runs.carry + i * kCacheLine, from + runs.bytes - kCacheLine);
    } else if (at < runs.bytes) {
      std::memcpy(to + at, from + at, runs.bytes - at);
    }
  }
}

HWY_NOINLINE void move_units(TransposeKernel transpose, const UnitPlan& plan, std::int64_t begin,
                             std::int64_t end, std::byte* scratch) {
  std::byte* buffer = scratch + kCacheLine;
  std::byte* other_buffer = buffer + plan.buffer_bytes;
  std::byte* const carry = scratch + 2 * plan.buffer_bytes;
  Runs pending{};
  const auto move = [&](const SwapBlock& unit, Triple at, bool more_rows) HWY_ATTR
      __attribute__((always_inline)) {
    prefetch_beyond(unit, at.column, plan.whole.size.column);
    transpose({unit.from, buffer, unit.width, unit.size, unit.from_strides, plan.buffer_strides});
    Runs runs{buffer,
              unit.to,
              unit.size.column,
              unit.size.row * unit.width,
              carry + at.column * kCacheLine,
              at.row > 0,
              more_rows};
    if (plan.dense_output) {
      pending.carry_out = pending.bytes >= kCacheLine && pending.to + pending.bytes == unit.to;
      runs = {buffer, unit.to,           1,    unit.size.batch * runs.count * runs.bytes,
              carry,  pending.carry_out, false};
    }
    // Each unit is written during the next, when its stores to the buffer have long been completed.
    write(plan, pending);
    const bool carries =
        runs.carry_in && (offset_in_line(unit.to) | unit.to_strides.column % kCacheLine) != 0;
    for (std::int64_t i = 0; carries && i < runs.count; ++i) {
      copy_line(buffer + i * plan.buffer_strides.column - kCacheLine, runs.carry + i * kCacheLine);
    }
    pending = runs;
    std::swap(buffer, other_buffer);
  };
  for (std::int64_t index = begin; index < end; ++index) {
    const SwapBlock tile = plan.tile_at(index);
    // Long columns that all start alike need no carry, if their first unit ends with a line.
    const bool alike = !plan.dense_output && tile.to_strides.column % kCacheLine == 0;
    const std::int64_t head = alike ? bytes_to_line_start(tile.to) / tile.width : 0;
    for (Triple at{}, size{}; at.batch < tile.size.batch; at.batch += size.batch) {
      size.batch = step(tile.size.batch - at.batch, plan.unit.batch);
      for (at.row = 0; at.row < tile.size.row; at.row += size.row) {
        size.row = step(tile.size.row - at.row, plan.unit.row + (at.row == 0 ? head : 0));
        for (at.column = 0; at.column < tile.size.column; at.column += size.column) {
          size.column = step(tile.size.column - at.column, plan.unit.column);
          move(tile.part(at, size), at, at.row + size.row < tile.size.row);
        }
      }
    }
  }
  write(plan, pending);
  finish_streaming();
}

}  // namespace

void run_pipeline(TransposeKernel transpose, const UnitPlan& plan, Sharing sharing) {
  const std::shared_ptr<void> scratch = allocate(plan.scratch_bytes * sharing.threads);
  sharing.run(plan.tiles, [&](std::int64_t begin, std::int64_t end, int worker) HWY_ATTR {
    move_units(transpose, plan, begin, end,
               static_cast<std::byte*>(scratch.get()) + plan.scratch_bytes * worker);
  });
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void lanewise::detail::run_plan(Isa isa, TransposeKernel transpose, const UnitPlan& plan,
                                Sharing sharing) {
  LANEWISE_DISPATCH(isa, run_pipeline)(transpose, plan, sharing);
}
#endif

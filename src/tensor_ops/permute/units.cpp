// Transposes thin or small matrices that together exceed the cache. Memory is fastest when reads
// and writes overlap, so three things advance together, a unit of a few cache lines at a time: the
// input ahead is prefetched, this unit is transposed into a buffer in L1, and the previous one is
// streamed out.

#include <utility>

#include "core/check.h"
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

// A transposed unit waits in its buffer as `count` runs of `bytes` each, until it is written out.
// The alignment keeps it within one page of the stack, since a store across two pages would wait
// for all earlier streaming stores.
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

class Pipeline {
 public:
  Pipeline(TransposeKernel transpose, const UnitPlan& plan, std::byte* scratch)
      : transpose_(transpose),
        plan_(plan),
        buffer_(scratch + kCacheLine),
        other_buffer_(buffer_ + plan.buffer_bytes),
        carry_(scratch + 2 * plan.buffer_bytes) {}

  HWY_INLINE void run_tile(const SwapBlock& tile) {
    const std::int64_t head = rows_to_alignment(tile);
    Triple at{};
    Triple size{};
    for (at.batch = 0; at.batch < tile.size.batch; at.batch += size.batch) {
      size.batch = step(tile.size.batch - at.batch, plan_.unit.batch);
      for (at.row = 0; at.row < tile.size.row; at.row += size.row) {
        size.row = step(tile.size.row - at.row, plan_.unit.row + (at.row == 0 ? head : 0));
        for (at.column = 0; at.column < tile.size.column; at.column += size.column) {
          size.column = step(tile.size.column - at.column, plan_.unit.column);
          run_unit(tile.part(at, size), at, at.row + size.row < tile.size.row);
        }
      }
    }
  }

  void finish() {
    write_pending();
    finish_streaming();
  }

 private:
  // If the first band takes this many more rows, the later ones need no carry.
  std::int64_t rows_to_alignment(const SwapBlock& tile) const {
    if (plan_.dense_output || tile.to_strides.column % kCacheLine != 0) return 0;
    return (-reinterpret_cast<std::intptr_t>(tile.to) & (2 * kCacheLine - 1)) / plan_.width;
  }

  HWY_INLINE void run_unit(const SwapBlock& unit, Triple at, bool more_rows) {
    const std::int64_t column_bytes = unit.size.row * plan_.width;
    const std::int64_t bytes = unit.size.batch * unit.size.column * column_bytes;
    if (unit.from_strides.column == plan_.width)
      prefetch_beyond(unit, at.column, plan_.whole.size.column);
    transpose_({unit.from, buffer_, unit.size, unit.from_strides, plan_.buffer_strides});

    Runs runs{buffer_,    unit.to,  unit.size.column, column_bytes, carry_ + at.column * kCacheLine,
              at.row > 0, more_rows};
    if (plan_.dense_output) {
      pending_.carry_out = pending_.bytes >= kCacheLine && pending_.to + pending_.bytes == unit.to;
      runs = {buffer_, unit.to, 1, bytes, carry_, pending_.carry_out, false};
    }
    // Each unit is written during the next, when its stores to the buffer have long been completed.
    write_pending();
    if (runs.carry_in && !aligned(runs)) {
      for (std::int64_t i = 0; i < runs.count; ++i) {
        copy_line(runs.from + i * plan_.buffer_strides.column - kCacheLine,
                  runs.carry + i * kCacheLine);
      }
    }
    pending_ = runs;
    std::swap(buffer_, other_buffer_);
  }

  HWY_INLINE bool aligned(const Runs& runs) const {
    const std::int64_t stride = runs.count > 1 ? plan_.whole.to_strides.column : 0;
    return ((reinterpret_cast<std::intptr_t>(runs.to) | stride) & (kCacheLine - 1)) == 0;
  }

  HWY_INLINE void write_pending() const {
    const Runs runs = pending_;
    const std::int64_t from_stride = plan_.buffer_strides.column;
    const std::int64_t to_stride = plan_.whole.to_strides.column;
    const bool whole_lines = aligned(runs) && runs.bytes % kCacheLine == 0;
    for (std::int64_t i = 0; i < runs.count; ++i) {
      const std::byte* from = runs.from + i * from_stride;
      std::byte* to = runs.to + i * to_stride;
      std::int64_t at = 0;
      if (whole_lines) {
        for (; at < runs.bytes; at += kCacheLine) stream_line(to + at, from + at);
        continue;
      }
      if (runs.carry_in) {
        at = -offset_in_line(to);
      } else {
        at = std::min(bytes_to_line_start(to), runs.bytes);
        std::memcpy(to, from, at);
      }
      for (; at + kCacheLine <= runs.bytes; at += kCacheLine) stream_line(to + at, from + at);
      if (runs.carry_out) {
        copy_line(runs.carry + i * kCacheLine, from + runs.bytes - kCacheLine);
      } else {
        std::memcpy(to + at, from + at, runs.bytes - at);
      }
    }
  }

  TransposeKernel transpose_;
  const UnitPlan& plan_;
  std::byte* buffer_;
  std::byte* other_buffer_;
  std::byte* carry_;
  Runs pending_{};
};

}  // namespace

void run_pipeline(TransposeKernel transpose, const UnitPlan& plan, Sharing sharing) {
  const std::shared_ptr<void> scratch = allocate(plan.scratch_bytes * sharing.threads);
  sharing.run(plan.tiles, [&](std::int64_t begin, std::int64_t end, int worker) HWY_ATTR {
    Pipeline pipeline(transpose, plan,
                      static_cast<std::byte*>(scratch.get()) + plan.scratch_bytes * worker);
    for (std::int64_t index = begin; index < end; ++index) pipeline.run_tile(plan.tile_at(index));
    pipeline.finish();
  });
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

UnitsKernel units_kernel(Isa isa) { return LANEWISE_DISPATCH(isa, run_pipeline); }

}  // namespace lanewise::detail
#endif

#include "elementwise/run.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/check.h"
#include "core/float_environment.h"
#include "core/machine.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "elementwise/staging.h"

namespace lanewise::detail {
namespace {

// Rows that are at least this long get tiles of their own; shorter ones share a staged tile.
constexpr std::int64_t kLongRow = 256;
// Tiles start on multiples of this, which is a whole number of vectors and of mask words.
constexpr std::int64_t kGrain = 64;
// Each thread gets several tasks, so that the others can take over the work of a delayed one.
constexpr std::int64_t kTasksPerThread = 16;
// A tile with fewer bytes of output gains less from streaming stores than their fence costs.
constexpr std::int64_t kShortestStream = 4096;
// Vectors that straddle cache lines take up to 70% longer. From this many bytes of output on, that
// costs more than a separate call for the elements before the first whole line.
constexpr std::int64_t kShortestAligned = 16 << 10;

// The buffers of all operands fill half of L1.
std::int64_t staged_tile_size(const ElementwisePlan& plan) {
  std::int64_t width = 1;
  for (const OperandKind kind : plan.kinds()) width += kind.width;
  return std::max(kLongRow, cache_sizes().l1 / 2 / width / kGrain * kGrain);
}

std::int64_t byte_offset(OperandKind kind, std::int64_t element) {
  return kind.packed() ? element / 8 : element * kind.width;
}

enum class Access : std::uint8_t { dense, dense_rows, staged };

Access choose_access(const StridedOperand& operand) {
  const std::int64_t unit = std::max(operand.kind.width, 1);
  auto misalignment = reinterpret_cast<std::intptr_t>(operand.base);
  bool dense = !operand.kind.packed() || operand.lengths.size() == 1;
  std::int64_t expected = unit;
  for (std::size_t axis = 0; axis < operand.lengths.size(); ++axis) {
    misalignment |= operand.strides[axis];
    dense = dense && operand.strides[axis] == expected;
    expected *= operand.lengths[axis];
  }
  if (operand.strides[0] != unit || (misalignment & (unit - 1)) != 0) return Access::staged;
  if (dense) return Access::dense;
  return operand.lengths[0] >= kLongRow ? Access::dense_rows : Access::staged;
}

// Each thread has one of these.
struct Workspace {
  std::byte** data;
  std::byte** buffers;
  Access* access;
};

Workspace lay_out(const ElementwisePlan& plan, std::int64_t tile_size, ScratchLayout& layout) {
  const auto operands = std::ssize(plan.kinds());
  const Workspace space{layout.take<std::byte*>(operands), layout.take<std::byte*>(operands),
                        layout.take<Access>(operands)};
  for (std::int64_t i = 0; i < operands && !plan.all_dense(); ++i) {
    auto* buffer = layout.take<std::byte>(byte_offset(plan.kinds()[i], tile_size) + 1);
    if (space.buffers != nullptr) space.buffers[i] = buffer;
  }
  return space;
}

class Pass {
 public:
  Pass(const ElementwisePlan& plan, FunctionRef<void(const Tile&)> kernel)
      : plan_(plan), kernel_(kernel), tile_size_(plan.all_dense() ? 0 : staged_tile_size(plan)) {
    const OperandKind first = plan.kinds()[0];
    const bool writes_lines = first.output && !first.packed();
    from_memory_ = exceeds_cache(plan.bytes());
    // An update in place has just read the output's cache lines, so streaming would save nothing.
    stream_ = from_memory_ && writes_lines && !plan.in_place();
    const auto wider = [&](OperandKind kind) { return kind.width > first.width; };
    align_ = writes_lines && std::ranges::none_of(plan.kinds(), wider);
  }

  std::int64_t tile_size() const { return tile_size_; }

  // Runs the elements from `begin` to `end`. Both are rounded down to where a tile may start, so
  // adjacent ranges leave no gap and do not overlap.
  void run(std::int64_t begin, std::int64_t end, int worker, const Workspace& space) const {
    const std::vector<Problem>& problems = plan_.problems();
    auto problem = std::partition_point(problems.begin(), problems.end(), [&](const Problem& p) {
      return p.begin + p.size <= begin;
    });
    for (; problem != problems.end() && problem->begin < end; ++problem) {
      const std::int64_t from = snap(*problem, begin - problem->begin);
      const std::int64_t to = snap(*problem, end - problem->begin);
      if (problem->rank == 0) {
        run_dense(*problem, from, to, worker, space);
      } else {
        run_strided(*problem, from, to, worker, space);
      }
    }
  }

 private:
  // Returns the nearest element at or below `element` where a tile may start.
  std::int64_t snap(const Problem& problem, std::int64_t element) const {
    if (element <= 0) return 0;
    if (element >= problem.size) return problem.size;
    if (problem.rank <= 1 || !plan_.has_packed()) return element - element % kGrain;
    const std::int64_t columns = plan_.lengths(problem)[0];
    return element - (columns < kLongRow ? element % columns : element % columns % kGrain);
  }

  // Runs a tile. A long one is split at the first whole cache line of the output.
  void call(const Problem& problem, std::int64_t size, bool may_stream, int worker,
            const Workspace& space) const {
    const int width = plan_.kinds()[0].width;
    may_stream = may_stream && stream_ && size * width >= kShortestStream;
    const bool aligns = may_stream || (align_ && size * width >= kShortestAligned);
    const std::int64_t head = aligns ? bytes_to_line_start(space.data[0]) / width : 0;
    if (head % 8 != 0 && plan_.has_packed()) {
      may_stream = false;
    } else if (head > 0) {
      kernel_({space.data, head, worker, false, problem.position});
      for (std::size_t i = 0; i < plan_.kinds().size(); ++i) {
        space.data[i] += byte_offset(plan_.kinds()[i], head);
      }
      size -= head;
    }
    kernel_({space.data, size, worker, may_stream, problem.position, from_memory_});
  }

  void run_dense(const Problem& problem, std::int64_t from, std::int64_t to, int worker,
                 const Workspace& space) const {
    if (from == to) return;
    std::byte* const* bases = plan_.bases(problem);
    for (std::size_t i = 0; i < plan_.kinds().size(); ++i) {
      space.data[i] = bases[i] + byte_offset(plan_.kinds()[i], from);
    }
    call(problem, to - from, true, worker, space);
  }

  void run_strided(const Problem& problem, std::int64_t from, std::int64_t to, int worker,
                   const Workspace& space) const {
    const auto operands = std::ssize(plan_.kinds());
    const auto operand = [&](std::ptrdiff_t i) {
      return StridedOperand{plan_.bases(problem)[i], plan_.kinds()[i], plan_.lengths(problem),
                            plan_.strides(problem, i), from_memory_};
    };
    bool any_staged = false;
    bool outputs_direct = true;
    for (std::ptrdiff_t i = 0; i < operands; ++i) {
      space.access[i] = choose_access(operand(i));
      if (space.access[i] != Access::staged) continue;
      any_staged = true;
      outputs_direct = outputs_direct && !plan_.kinds()[i].output;
    }
    const auto stage_all = [&](bool outputs, std::int64_t begin, std::int64_t size) {
      for (std::ptrdiff_t i = 0; i < operands; ++i) {
        if (space.access[i] == Access::staged && plan_.kinds()[i].output == outputs) {
          stage(operand(i), begin, size, space.buffers[i]);
        }
      }
    };

    const std::int64_t columns = plan_.lengths(problem)[0];
    for (std::int64_t begin = from, size = 0; begin < to; begin += size) {
      size = any_staged ? tile_size_ : problem.size;
      if (columns >= kLongRow) {
        size = std::min(size, columns - begin % columns);
      } else if (plan_.has_packed()) {
        size -= size % columns;
      }
      size = std::min(size, to - begin);
      for (std::ptrdiff_t i = 0; i < operands; ++i) {
        const bool staged = space.access[i] == Access::staged;
        space.data[i] = staged ? space.buffers[i] : operand(i).address(begin);
      }
      stage_all(false, begin, size);
      call(problem, size, outputs_direct, worker, space);
      stage_all(true, begin, size);
    }
  }

  const ElementwisePlan& plan_;
  FunctionRef<void(const Tile&)> kernel_;
  std::int64_t tile_size_;
  bool stream_ = false;
  bool from_memory_ = false;
  bool align_ = false;
};

}  // namespace

void run_elementwise(const ElementwisePlan& plan, int threads,
                     FunctionRef<void(const Tile&)> kernel) {
  if (plan.size() == 0) return;
  const Pass pass(plan, kernel);

  ScratchLayout measure;
  lay_out(plan, pass.tile_size(), measure);
  alignas(kCacheLine) std::array<std::byte, 2048> local;  // Small calls then need no allocation.
  std::shared_ptr<void> heap;
  if (threads * measure.bytes() > std::ssize(local)) heap = allocate(threads * measure.bytes());
  std::byte* const scratch = heap ? static_cast<std::byte*>(heap.get()) : local.data();

  const auto run = [&](std::int64_t begin, std::int64_t end, int worker) {
    ScratchLayout layout(scratch + worker * measure.bytes());
    pass.run(begin, end, worker, lay_out(plan, pass.tile_size(), layout));
  };
  if (threads == 1) {
    const DefaultFloatEnvironment environment;
    return run(0, plan.size(), 0);
  }

  // Each thread begins with its own part of the range, which it may still have in its cache from
  // the last call, and then helps the others.
  const std::int64_t tasks_each = std::clamp<std::int64_t>(
      plan.bytes() / threads / (bytes_per_thread() / 2), 1, kTasksPerThread);
  const std::int64_t share = ceil_div(plan.size(), threads * tasks_each);
  std::vector<std::atomic<int>> taken(threads);
  parallel_for(threads, threads * tasks_each, [&](std::int64_t /*task*/, int worker) {
    for (int owner = worker;; owner = (owner + 1) % threads) {
      const std::int64_t index = taken[owner] < tasks_each ? taken[owner]++ : tasks_each;
      if (index >= tasks_each) continue;
      const std::int64_t begin = (owner * tasks_each + index) * share;
      return run(begin, begin + share, worker);
    }
  });
}

}  // namespace lanewise::detail

// The interpreter runs every step of a program on one short strip of the operands, then moves on to
// the next. Between steps, and within chains, it prefetches a few lines of a later strip, so that
// memory stays busy during arithmetic.

#include "tensor_ops/fuse/interpreter.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/check.h"
#include "core/isa.h"
#include "core/memory.h"
#include "core/parallel.h"
#include "core/prefetch.h"
#include "elementwise/run.h"
#include "tensor_ops/compare/kernels.h"
#include "tensor_ops/fuse/kernels.h"

namespace lanewise::detail {
namespace {

// A strip of the widest dtype has at most this many bytes. Longer strips spend less time on calls,
// while shorter ones spread their loads and stores more evenly over time.
constexpr std::int64_t kStripBytes = 2048;
// Between steps, operands are prefetched this far ahead, in bytes of the widest dtype.
constexpr std::int64_t kPrefetchBytes = 2048;
static_assert(Chain::kPrefetchBytes <= kPrefetchBytes);

// An instruction is a step with its kernel. Exactly one of the three kernels is set.
struct Instruction {
  StepKernel kernel;
  CompareKernel compare;
  ChainKernel chain;
  const Step* step;
  std::size_t prefetch_end;  // The prefetches before this index are issued ahead of the step.
};

struct Prefetch {
  Slot slot;
  std::int32_t offset;
};

// Says how an output gets to memory.
enum class Route : std::uint8_t {
  direct,    // Its step writes it where it belongs.
  copied,    // It is copied from a strip at the end, as it replaces an input that is still needed.
  streamed,  // It is copied from a strip at the end, with streaming stores.
};

// Each thread has one of these.
struct Workspace {
  std::byte** slots;
  Route* routes;
  std::byte* strips;  // Each operand has one for when it needs a copy. The buffers follow.
};

// All strips together fill at most half of L1, unless there are so many that one block each exceeds
// it.
std::int64_t strip_size(const Program& program, std::int64_t elements) {
  const auto slots = std::ssize(program.operands) + std::ssize(program.uniforms) + program.buffers;
  const std::int64_t bytes = std::min(kStripBytes, cache_sizes().l1 / 2 / slots);
  const std::int64_t size = std::bit_floor<std::uint64_t>(bytes / program.widest);
  return std::clamp(size, kFuseBlock, round_up(elements, kFuseBlock));
}

void fill(std::byte* strip, std::int64_t bytes, std::uint64_t bits, int width) {
  for (int filled = width; filled < 8; filled *= 2) bits |= bits << (8 * filled);
  for (std::int64_t i = 0; i < bytes; i += sizeof bits) std::memcpy(strip + i, &bits, sizeof bits);
}

class Interpreter {
 public:
  Interpreter(const Program& program, const ElementwisePlan& plan,
              std::span<const std::uint64_t> scalars, Isa isa, int threads)
      : program_(program),
        operands_(program.operands),
        outputs_(std::ssize(program.outputs)),
        in_place_(plan.in_place()),
        strip_(strip_size(program, plan.size())),
        strip_bytes_(strip_ * program.widest),
        kernels_(fuse_kernels(isa)),
        workspaces_(threads) {
    if (plan.bytes() > cache_sizes().l2) plan_prefetches(plan);
    choose_kernels(isa);
    ScratchLayout measure;
    lay_out(measure);
    scratch_ = allocate(measure.bytes());
    ScratchLayout layout(scratch_.get());
    set_up(lay_out(layout), scalars);
  }

  void run(const Tile& tile) const {
    const Workspace& space = workspaces_[tile.worker];
    const std::int64_t whole = tile.size / kFuseBlock * kFuseBlock;
    if (whole > 0) run_blocks(tile, whole, space);
    if (whole < tile.size) run_tail(tile, whole, space);
  }

 private:
  void plan_prefetches(const ElementwisePlan& plan) {
    // Outputs need no prefetch if they are also inputs, or if they are streamed.
    const bool with_outputs = !in_place_ && !exceeds_cache(plan.bytes());
    const std::int64_t distance = kPrefetchBytes / program_.widest;
    for (std::int64_t line = 0; line < strip_bytes_; line += kCacheLine) {
      for (auto i = with_outputs ? 0 : outputs_; i < std::ssize(operands_); ++i) {
        if (line >= operands_[i].bytes(strip_) || operands_[i].prefetched_by_chain) continue;
        const std::int64_t offset = operands_[i].bytes(distance) + line;
        prefetches_.push_back({static_cast<Slot>(i), static_cast<std::int32_t>(offset)});
      }
    }
  }

  void choose_kernels(Isa isa) {
    code_.reserve(program_.steps.size());
    for (const Step& step : program_.steps) {
      const bool compares = step.op == Opcode::compare;
      const bool chain = step.op == Opcode::chain;
      const bool plain = !compares && !chain;
      code_.push_back({plain ? kernels_.step(step.op, step.dtype, step.source_dtype) : nullptr,
                       compares ? compare_kernel(isa, step.comparison) : nullptr,
                       chain ? chain_kernel(isa, step.dtype) : nullptr, &step,
                       prefetches_.size() * (code_.size() + 1) / program_.steps.size()});
    }
  }

  // Returns the strips of the uniforms, which all threads share.
  std::byte* lay_out(ScratchLayout& layout) {
    const auto own_strips = std::ssize(operands_) + program_.buffers;
    const auto uniforms = std::ssize(program_.uniforms);
    for (Workspace& space : workspaces_) {
      space = {layout.take<std::byte*>(own_strips + uniforms), layout.take<Route>(outputs_),
               layout.take<std::byte>(own_strips * strip_bytes_)};
      // Prefetches run past a strip's end, and must not take lines from another thread.
      if (workspaces_.size() > 1) layout.take<std::byte>(kPrefetchBytes + strip_bytes_);
    }
    return layout.take<std::byte>(uniforms * strip_bytes_);
  }

  void set_up(std::byte* uniforms, std::span<const std::uint64_t> scalars) {
    auto slot = std::ssize(operands_);
    for (const Node& node : program_.uniforms) {
      fill(uniforms, strip_ * bits_in(node.dtype) / 8, node.bits(scalars), size_of(node.dtype));
      for (const Workspace& space : workspaces_) space.slots[slot] = uniforms;
      uniforms += strip_bytes_;
      ++slot;
    }
    for (const Workspace& space : workspaces_) {
      for (int i = 0; i < program_.buffers; ++i) {
        space.slots[slot + i] = own_strip(space, std::ssize(operands_) + i);
      }
    }
  }

  std::byte* own_strip(const Workspace& space, std::int64_t index) const {
    return space.strips + index * strip_bytes_;
  }

  Route choose_route(const Tile& tile, std::int64_t output) const {
    if (tile.stream && !operands_[output].kind.packed() && !operands_[output].streamed_by_chain &&
        bytes_to_line_start(tile.data[output]) == 0) {
      return Route::streamed;
    }
    for (auto i = outputs_; in_place_ && i < std::ssize(operands_); ++i) {
      if (tile.data[i] == tile.data[output] && operands_[i].node > operands_[output].node) {
        return Route::copied;
      }
    }
    return Route::direct;
  }

  void run_blocks(const Tile& tile, std::int64_t end, const Workspace& space) const {
    for (std::int64_t i = 0; i < outputs_; ++i) space.routes[i] = choose_route(tile, i);
    for (std::int64_t begin = 0; begin < end; begin += strip_) {
      const std::int64_t size = std::min(strip_, end - begin);
      for (std::int64_t i = 0; i < std::ssize(operands_); ++i) {
        const bool direct = i >= outputs_ || space.routes[i] == Route::direct;
        space.slots[i] = direct ? tile.data[i] + operands_[i].bytes(begin) : own_strip(space, i);
      }
      run_steps(space.slots, size, tile.stream);
      for (std::int64_t i = 0; i < outputs_; ++i) {
        if (space.routes[i] == Route::direct) continue;
        std::byte* const to = tile.data[i] + operands_[i].bytes(begin);
        if (space.routes[i] == Route::streamed) {
          kernels_.stream(to, space.slots[i], operands_[i].bytes(size));
        } else {
          std::memcpy(to, space.slots[i], operands_[i].bytes(size));
        }
      }
    }
    if (tile.stream) kernels_.finish_streaming();
  }

  // Runs the last elements as a padded block, so that no kernel needs a tail of its own.
  void run_tail(const Tile& tile, std::int64_t begin, const Workspace& space) const {
    const std::int64_t size = tile.size - begin;
    for (std::int64_t i = 0; i < std::ssize(operands_); ++i) {
      space.slots[i] = own_strip(space, i);
      if (i < outputs_) continue;
      const Operand& input = operands_[i];
      std::memset(space.slots[i], 0, input.bytes(kFuseBlock));
      std::memcpy(space.slots[i], tile.data[i] + input.bytes(begin), input.bytes(size));
    }
    run_steps(space.slots, kFuseBlock, false);
    for (std::int64_t i = 0; i < outputs_; ++i) {
      const Operand& output = operands_[i];
      if (output.kind.packed()) {
        space.slots[i][size / 8] &= static_cast<std::byte>((1U << (size % 8)) - 1);
      }
      std::memcpy(tile.data[i] + output.bytes(begin), space.slots[i], output.bytes(size));
    }
  }

  void run_steps(std::byte* const* slots, std::int64_t size, bool stream) const {
    const Prefetch* const prefetches = prefetches_.data();
    std::size_t next = 0;
    for (const Instruction& instruction : code_) {
      for (; next < instruction.prefetch_end; ++next) {
        prefetch(slots[prefetches[next].slot], prefetches[next].offset);
      }
      const Step& step = *instruction.step;
      const auto& [a, b, c] = step.operands;
      if (instruction.kernel != nullptr) {
        instruction.kernel(slots[step.result], slots[a], slots[b], slots[c], size);
      } else if (instruction.chain != nullptr) {
        instruction.chain(step.chain, slots, size, stream);
      } else {
        instruction.compare(step.comparison,
                            {slots[a], slots[b], slots[step.result], size, MaskMode::bit});
      }
    }
  }

  const Program& program_;
  std::span<const Operand> operands_;
  std::int64_t outputs_;
  bool in_place_;
  std::int64_t strip_;  // This is the length of a strip in elements.
  std::int64_t strip_bytes_;
  FuseKernels kernels_;
  std::vector<Workspace> workspaces_;
  std::vector<Prefetch> prefetches_;
  std::vector<Instruction> code_;
  std::shared_ptr<void> scratch_;
};

// Estimates the time of the pass as the number of bytes that memory could move meanwhile. A step
// runs in L1, where an element takes about as long as one byte of memory traffic.
std::int64_t work_in_bytes(const Program& program, const ElementwisePlan& plan) {
  std::int64_t steps = 0;
  for (const Step& step : program.steps) steps += 1 + std::ssize(step.chain.links) / 2;
  return std::max(plan.bytes(), std::min(plan.size(), kMaxBytes / steps) * steps);
}

}  // namespace

void interpret(const Program& program, const ElementwisePlan& plan,
               std::span<const std::uint64_t> scalars, const Context& context) {
  const Isa isa = resolve_isa(program.name.c_str(), context);
  const int threads = plan_threads(program.name.c_str(), context, work_in_bytes(program, plan));
  if (plan.size() == 0) return;
  const Interpreter interpreter(program, plan, scalars, isa, threads);
  run_elementwise(plan, threads, [&](const Tile& tile) { interpreter.run(tile); });
}

}  // namespace lanewise::detail

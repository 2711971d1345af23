#pragma once

// A chain is a run of float32 or float64 operations that share one pass over a strip. It works on a
// few vectors at a time, and keeps the result of each operation in registers (the accumulator) for
// the next one. That saves most of the loads, stores and calls of running one kernel for each.

#include <cstddef>
#include <cstdint>
#include <vector>

#include "lanewise/context.h"
#include "lanewise/dtype.h"

namespace lanewise::detail {

// A slot is an index into the table of pointers to a program's strips. The outputs come first, then
// the inputs that are read (together they are the planner's operands), the uniforms and the
// buffers.
using Slot = std::int32_t;
inline constexpr Slot kNoSlot = -1;

// A link is one operation of a chain. Below, `x` is the accumulator and `y` is the strip in slot
// `operand`.
struct Link {
  // The operations before `divide` are the most common, so they are dispatched in fewer branches.
  enum class Op : std::uint8_t {
    add,
    add_uniform,  // The `_uniform` operations load only the first element of y.
    multiply,
    multiply_uniform,
    subtract,
    subtract_from,     // y - x
    add_product,       // x + lhs * rhs, with both operations rounded
    add_scaled,        // The `_scaled` operations load only the first element of rhs.
    subtract_product,  // x - lhs * rhs
    subtract_scaled,
    divide,
    divide_into,  // y / x
    sqrt,
    negative,
    abs,
    minimum,
    maximum,
    keep_if_less,  // lhs < rhs ? x : y
    keep_if_less_equal,
    keep_if_equal,
    replace_if_less,  // lhs < rhs ? y : x
    replace_if_less_equal,
    replace_if_equal,
    count,
  };

  Op op;
  bool may_stream = false;  // The result is an output that the program does not read back.
  Slot load = kNoSlot;      // If set, this slot is loaded into the accumulator first.
  Slot operand = 0;
  Slot lhs = 0;
  Slot rhs = 0;
  Slot store = kNoSlot;  // If set, the result is stored in this slot.
  // The prefetches with a lower number than this are issued before the operation.
  std::uint32_t prefetch_end = 0;
};

struct Chain {
  // Prefetch n covers part `n % kParts` of the next vectors of input `prefetched[n / kParts]`. With
  // wide vectors, the prefetches are spread over the links, because a long burst stalls the core.
  static constexpr int kParts = 4;
  // Inputs are prefetched this many bytes ahead of where they are read.
  static constexpr std::int64_t kPrefetchBytes = 1024;

  std::vector<Link> links;
  std::vector<Slot> prefetched;
};

// `size` is a positive multiple of kFuseBlock. With `stream`, the results that allow it and are
// aligned to a cache line get streaming stores, and the caller must issue the fence.
using ChainKernel = void (*)(const Chain& chain, std::byte* const* slots, std::int64_t size,
                             bool stream);

ChainKernel chain_kernel(Isa isa, DType dtype);

}  // namespace lanewise::detail

#pragma once

// The compiler: it turns a graph into steps that each run one kernel over a tile.

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "elementwise/plan.h"
#include "ops/compare/plan.h"
#include "ops/fuse/graph.h"

namespace lanewise::detail {

// Steps name their tiles by slot. The outputs come first, then the inputs that are read (together
// the planner's operands), then the uniforms, then the buffers.
using Slot = std::int32_t;
inline constexpr Slot kNoSlot = -1;

// One instruction of a chain, which is a machine with a float32 accumulator. A chain saves most of
// the stores and calls that would otherwise make long formulas slower than memory.
struct Link {
  enum class Op : std::uint8_t {
    nothing,
    load,
    store,
    add,
    subtract,
    subtract_from,  // The accumulator is the right-hand operand.
    multiply,
    divide,
    divide_into,  // Likewise.
    sqrt,
    add_uniform,  // These two read one element of their operand.
    multiply_uniform,
  };

  // Each input is prefetched in this many parts, by different links. Bursts would stall the core.
  static constexpr int kParts = 4;

  Op op;
  Slot slot;
  Slot prefetched = kNoSlot;
  std::int32_t part = 0;
};

struct Step {
  Opcode op;
  DType dtype;
  DType source_dtype;  // Of the first operand.
  Slot result;
  std::array<Slot, 3> operands;  // Those that the kernel lacks are 0.
  Comparison comparison;
  std::vector<Link> links;
};

struct Operand {
  OperandKind kind;
  NodeId node = kNoNode;  // The one that writes an output, or the last that reads an input.
  bool prefetched_by_chain = false;

  std::int64_t bytes(std::int64_t elements) const {
    return kind.packed() ? (elements + 7) >> 3 : elements * kind.width;
  }
};

struct Program {
  std::string name;
  std::vector<Parameter> inputs;
  std::vector<Parameter> scalars;
  std::vector<Parameter> outputs;
  std::vector<Node> row_lengths;

  std::vector<Operand> operands;
  std::vector<Node> uniforms;  // Constants and scalars, each of which fills a tile.
  int buffers = 0;
  int widest = 1;  // The most bytes in an element of any slot.
  std::vector<Step> steps;
};

// Drops dead code and reuses buffers, in time linear in the graph.
Program compile(Graph graph, const std::vector<Formula::Value>& outputs, const std::string& name);

}  // namespace lanewise::detail

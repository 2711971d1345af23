#pragma once

// The compiler turns a graph into a program, whose steps each run one kernel over a strip.

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "elementwise/plan.h"
#include "tensor_ops/compare/plan.h"
#include "tensor_ops/fuse/chain.h"
#include "tensor_ops/fuse/graph.h"

namespace lanewise::detail {

struct Step {
  Opcode op;
  DType dtype;
  DType source_dtype;  // This is the dtype of the first operand.
  Slot result;
  std::array<Slot, 3> operands;  // An operand that the kernel does not take is 0.
  Comparison comparison;
  Chain chain;
};

struct Operand {
  OperandKind kind;
  NodeId node = kNoNode;  // This node writes the output, or is the last to read the input.
  bool prefetched_by_chain = false;
  bool streamed_by_chain = false;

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
  std::vector<Doubt> doubted;
  // A call whose scalars are out of range compiles these again.
  Graph source;
  std::vector<Formula::Value> source_outputs;

  std::vector<Operand> operands;
  std::vector<Node> uniforms;  // Each constant and scalar is repeated to fill a strip.
  int buffers = 0;
  int widest = 1;  // This is the largest element size of any slot, in bytes.
  std::vector<Step> steps;
};

// Drops dead code and reuses buffers, in time linear in the graph. With `scalars`, the program is
// for the one call that has them, and they may be out of range.
Program compile(Graph graph, std::vector<Formula::Value> outputs, const std::string& name,
                std::span<const Scalar> scalars = {});

}  // namespace lanewise::detail

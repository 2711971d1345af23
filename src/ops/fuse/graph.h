#pragma once

// A formula, reduced to the operations that have kernels.

#include <array>
#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "elementwise/list_call.h"
#include "lanewise/fuse.h"

namespace lanewise::detail {

enum class Opcode : std::uint8_t {
  input,
  scalar,
  constant,
  negative,
  abs,
  sqrt,
  exp,
  log,
  floor,
  ceil,
  round,
  add,
  subtract,
  multiply,
  divide,
  minimum,
  maximum,
  cast,
  compare,
  select,
  chain,  // Only in programs: several steps that pass their values on in registers.
};

using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;

// Masks are always bits: DType::boolean means that here, and a bool tensor's bytes are uint8.
struct Node {
  Opcode op;
  DType dtype;
  std::array<NodeId, 3> operands{kNoNode, kNoNode, kNoNode};
  // The position of an input or scalar, the bits of a constant, or a CompareOp.
  std::uint64_t detail = 0;

  bool computed() const { return op > Opcode::constant; }
  bool uniform() const { return op == Opcode::scalar || op == Opcode::constant; }
  // The value of a uniform, given the bits of a call's scalars.
  std::uint64_t bits(std::span<const std::uint64_t> scalars) const {
    return op == Opcode::scalar ? scalars[detail] : detail;
  }
  friend bool operator==(const Node&, const Node&) = default;
};

constexpr int bits_in(DType node_dtype) {
  return node_dtype == DType::boolean ? 1 : 8 * size_of(node_dtype);
}

// The bits of `value` as a node of this dtype; a true mask is all ones.
std::uint64_t scalar_bits(const char* op, const char* name, Scalar value, DType dtype);

// Operands come before their users, so no pass over a graph needs recursion.
struct Graph {
  Graph();
  static const Graph& of(const Formula& formula) { return *formula.graph_; }

  // Returns the equal node if there is one, which shares subexpressions.
  NodeId add(const Node& node);
  NodeId constant(Scalar value, DType dtype);
  NodeId select(NodeId mask, NodeId a, NodeId b);
  NodeId compare(NodeId a, NodeId b, CompareOp op);
  NodeId logical_not(NodeId mask);

  Formula::Value value_of(NodeId node, bool packed = false) const;
  // Refuses a value of another formula.
  NodeId node_of(Formula::Value value) const;

  std::vector<Node> nodes;
  std::vector<Parameter> inputs;
  std::vector<Parameter> scalars;
  std::vector<Node> row_lengths;  // The scalars and constants that unpack_bits was given.

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const;
  };

  std::uint64_t id_;
  std::unordered_map<Node, NodeId, Hash> known_;
};

}  // namespace lanewise::detail

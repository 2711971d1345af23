#pragma once

// The graph of a formula holds only the operations that have kernels, so that, for example, all
// logic on masks appears as selects.

#include <array>
#include <bit>
#include <cstdint>
#include <unordered_map>
#include <vector>

#include "core/element_bits.h"
#include "elementwise/list_call.h"
#include "lanewise/fuse.h"
#include "tensor_ops/fuse/internal.h"

namespace lanewise::detail {

enum class Opcode : std::uint8_t {
  input,
  scalar,
  rounded_scalar,  // This is a float64 scalar that was cast to a narrower float.
  wide_constant,   // This has the bits of a float64 that is out of its dtype's range (range.h).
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
  // The compiler makes the rest. The first three have a pair of factors or the two sides of a
  // comparison as their last two operands.
  add_product,
  subtract_product,
  compare_select,
  chain,  // This is a step of a program, and never a node.
};

using NodeId = std::int32_t;
inline constexpr NodeId kNoNode = -1;

using NodeOperands = std::array<NodeId, 4>;
constexpr NodeOperands node_operands(NodeId a = kNoNode, NodeId b = kNoNode, NodeId c = kNoNode) {
  return {a, b, c, kNoNode};
}

// In a node, DType::boolean means a mask with one bit for each element. A bool tensor enters as
// uint8.
struct Node {
  Opcode op;
  DType dtype;
  NodeOperands operands = node_operands();
  // This is the position of an input or scalar, the bits of a constant, or a CompareOp.
  std::uint64_t detail = 0;

  bool computed() const { return op > Opcode::constant; }
  // A uniform has the same value for every element.
  bool uniform() const { return op != Opcode::input && !computed(); }
  // Returns the bits of a uniform, given the bits of a call's scalars.
  std::uint64_t bits(std::span<const std::uint64_t> scalars) const {
    if (op == Opcode::rounded_scalar) {
      return float_bits(dtype, std::bit_cast<double>(scalars[detail]));
    }
    return op == Opcode::scalar ? scalars[detail] : detail;
  }
  friend bool operator==(const Node&, const Node&) = default;
};

constexpr int bits_in(DType node_dtype) {
  return node_dtype == DType::boolean ? 1 : 8 * size_of(node_dtype);
}

// Returns the bits of `value` in a node of this dtype. A true mask has all bits set.
std::uint64_t scalar_bits(const char* op, const char* name, Scalar value, DType dtype);

// Operands come before their users, so no pass over a graph needs recursion.
struct Graph {
  Graph();
  static Graph& of(Formula& formula) { return *formula.graph_; }
  static const Graph& of(const Formula& formula) { return *formula.graph_; }

  // Returns the existing node if an equal one was added before, so subexpressions are shared.
  NodeId add(const Node& node);
  NodeId constant(Scalar value, DType dtype);
  NodeId select(NodeId mask, NodeId a, NodeId b);
  NodeId compare(NodeId a, NodeId b, CompareOp op);
  NodeId logical_not(NodeId mask);

  Formula::Value value_of(NodeId node, bool packed = false) const;
  // Throws if the value belongs to another formula.
  NodeId node_of(Formula::Value value) const;

  std::vector<Node> nodes;
  std::vector<Parameter> inputs;
  std::vector<Parameter> scalars;
  std::vector<Node> row_lengths;  // unpack_bits was given these scalars and constants.
  std::vector<Doubt> doubted;     // This has an item for each input.

 private:
  struct Hash {
    std::size_t operator()(const Node& node) const;
  };

  std::uint64_t id_;
  std::unordered_map<Node, NodeId, Hash> known_;
};

}  // namespace lanewise::detail

#include "tensor_ops/fuse/graph.h"

#include <atomic>
#include <bit>

#include "core/float_environment.h"
#include "tensor_ops/fuse/range.h"

namespace lanewise::detail {
namespace {

std::atomic<std::uint64_t> graphs_made{0};

}  // namespace

std::uint64_t scalar_bits(const char* op, const char* name, Scalar value, DType dtype) {
  if (dtype != DType::boolean) return element_bits(op, name, value, dtype);
  const DefaultFloatEnvironment environment;  // A subnormal number must count as true.
  return value.to_double() != 0 ? ~std::uint64_t{0} : 0;
}

Graph::Graph() : id_(++graphs_made) {}

std::size_t Graph::Hash::operator()(const Node& node) const {
  std::uint64_t hash = static_cast<unsigned>(node.op) << 8 | static_cast<unsigned>(node.dtype);
  const auto mix = [&](std::uint64_t word) {
    hash = std::rotl(hash * 0x9E3779B97F4A7C15, 31) ^ word;
  };
  for (const NodeId operand : node.operands) mix(operand);
  mix(node.detail);
  return hash;
}

NodeId Graph::add(const Node& node) {
  if (const auto found = known_.find(node); found != known_.end()) return found->second;
  const auto id = static_cast<NodeId>(nodes.size());
  nodes.push_back(node);
  known_.emplace(node, id);
  return id;
}

NodeId Graph::constant(Scalar value, DType dtype) {
  if (const double number = value.to_double(); !in_range(dtype, number)) {
    return add(
        {Opcode::wide_constant, dtype, node_operands(), std::bit_cast<std::uint64_t>(number)});
  }
  const std::uint64_t bits = scalar_bits("fuse", "a constant", value, dtype);
  return add({.op = Opcode::constant, .dtype = dtype, .detail = bits});
}

NodeId Graph::select(NodeId mask, NodeId a, NodeId b) {
  return add({Opcode::select, nodes[a].dtype, node_operands(mask, a, b)});
}

NodeId Graph::logical_not(NodeId mask) {
  const NodeId no = constant(0, DType::boolean);
  return select(mask, no, constant(1, DType::boolean));
}

NodeId Graph::compare(NodeId a, NodeId b, CompareOp op) {
  if (nodes[a].dtype != DType::boolean) {
    return add(
        {Opcode::compare, DType::boolean, node_operands(a, b), static_cast<std::uint64_t>(op)});
  }
  const NodeId no = constant(0, DType::boolean);
  const NodeId yes = constant(1, DType::boolean);
  switch (op) {
    case CompareOp::eq:
      return select(a, b, logical_not(b));
    case CompareOp::ne:
      return select(a, logical_not(b), b);
    case CompareOp::lt:
      return select(a, no, b);
    case CompareOp::gt:
      return select(b, no, a);
    case CompareOp::le:
      return select(a, b, yes);
    default:
      return select(b, a, yes);
  }
}

Formula::Value Graph::value_of(NodeId node, bool packed) const {
  return {id_, node, nodes[node].dtype, packed};
}

NodeId Graph::node_of(Formula::Value value) const {
  if (value.graph_ != id_) fail_value("fuse", "a value belongs to another formula");
  return value.node_;
}

}  // namespace lanewise::detail

#include "tensor_ops/fuse/range.h"

#include <bit>
#include <cmath>

#include "core/float_environment.h"

namespace lanewise::detail {
namespace {

double number_of(const Node& wide_constant) { return std::bit_cast<double>(wide_constant.detail); }

// Returns the dtype in which `user` must be computed to take this operand.
DType dtype_for(Opcode user, const Node& operand) {
  if (operand.op != Opcode::wide_constant || user == Opcode::select || user == Opcode::cast) {
    return operand.dtype;
  }
  const double number = number_of(operand);
  const double rounded = nearest(operand.dtype, number);
  // Such a bound would be the result itself, so it is refused as a branch of a select is.
  if (std::isinf(rounded) && user == (rounded > 0 ? Opcode::maximum : Opcode::minimum)) {
    return operand.dtype;
  }
  // A subnormal element must still equal the number that it was made from.
  if (user == Opcode::compare && rounded != 0 && !std::isinf(rounded)) return operand.dtype;
  return in_range(DType::float32, number) ? DType::float32 : DType::float64;
}

NodeId convert(Graph& graph, NodeId id, DType dtype) {
  const Node node = graph.nodes[id];
  if (node.op != Opcode::wide_constant) {
    return node.dtype == dtype ? id : graph.add({Opcode::cast, dtype, node_operands(id)});
  }
  const double rounded = nearest(dtype, number_of(node));
  return std::isinf(rounded) ? id : graph.constant(rounded, dtype);
}

NodeId add_widened(Graph& graph, Node node) {
  DType wide = DType::boolean;
  for (const NodeId id : node.operands) {
    if (id == kNoNode) continue;
    const DType wanted = dtype_for(node.op, graph.nodes[id]);
    if (wanted != graph.nodes[id].dtype && wide != DType::float64) wide = wanted;
  }
  const bool widens = wide != DType::boolean;
  for (NodeId& id : node.operands) {
    if (id != kNoNode) id = convert(graph, id, widens ? wide : graph.nodes[id].dtype);
  }
  const DType result = node.dtype;
  if (widens && node.op != Opcode::compare) node.dtype = wide;
  return convert(graph, graph.add(node), result);
}

}  // namespace

double nearest(DType dtype, double number) {
  const DefaultFloatEnvironment environment;
  return float_value(dtype, float_bits(dtype, number));
}

bool in_range(DType dtype, double number) {
  if (!is_float(dtype) || dtype == DType::float64) return true;
  const double size = std::abs(number);
  if (size >= 0x1p-14 && size <= 0x1p15) return true;  // Most numbers suit every dtype.
  const DefaultFloatEnvironment environment;
  const double rounded = nearest(dtype, number);
  const double least_normal = dtype == DType::float16 ? 0x1p-14 : 0x1p-126;
  return rounded == number || std::isnan(number) || (size >= least_normal && !std::isinf(rounded));
}

void widen_operations(Graph& graph, std::vector<Formula::Value>& outputs,
                      std::span<const Scalar> scalars) {
  const DefaultFloatEnvironment environment;
  std::vector<NodeId> replacements(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(replacements); ++id) {
    Node node = graph.nodes[id];
    replacements[id] = id;
    if (node.computed()) {
      for (NodeId& operand : node.operands) {
        if (operand != kNoNode) operand = replacements[operand];
      }
      replacements[id] = add_widened(graph, node);
    } else if (node.op == Opcode::scalar && !scalars.empty() &&
               !in_range(node.dtype, scalars[node.detail].to_double())) {
      replacements[id] = graph.constant(scalars[node.detail], node.dtype);
    }
  }
  for (Formula::Value& output : outputs) {
    const NodeId id = replacements[graph.node_of(output)];
    output = graph.value_of(convert(graph, id, graph.nodes[id].dtype), output.packed());
  }
}

}  // namespace lanewise::detail

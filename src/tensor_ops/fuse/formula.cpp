// This file checks the dtypes of a formula's operations and adds them to its graph.

#include "core/check.h"
#include "tensor_ops/fuse/graph.h"
#include "tensor_ops/fuse/internal.h"
#include "tensor_ops/fuse/range.h"

namespace lanewise {
namespace {

using namespace detail;
using Value = Formula::Value;

constexpr const char* kOp = "fuse";

enum class Needs : std::uint8_t { number, real, mask };

struct Rule {
  const char* name;
  Needs needs;
  Opcode opcode;
};

// These tables are indexed by UnaryOp and BinaryOp.
constexpr std::array<Rule, 10> kUnary{{
    {"negative", Needs::number, Opcode::negative},
    {"abs", Needs::number, Opcode::abs},
    {"reciprocal", Needs::real, Opcode::divide},
    {"sqrt", Needs::real, Opcode::sqrt},
    {"exp", Needs::real, Opcode::exp},
    {"log", Needs::real, Opcode::log},
    {"floor", Needs::number, Opcode::floor},
    {"ceil", Needs::number, Opcode::ceil},
    {"round", Needs::number, Opcode::round},
    {"logical_not", Needs::mask, Opcode::select},
}};
constexpr std::array<Rule, 9> kBinary{{
    {"add", Needs::number, Opcode::add},
    {"subtract", Needs::number, Opcode::subtract},
    {"multiply", Needs::number, Opcode::multiply},
    {"divide", Needs::real, Opcode::divide},
    {"minimum", Needs::number, Opcode::minimum},
    {"maximum", Needs::number, Opcode::maximum},
    {"logical_and", Needs::mask, Opcode::select},
    {"logical_or", Needs::mask, Opcode::select},
    {"logical_xor", Needs::mask, Opcode::select},
}};

const char* type_name(Value x) { return x.packed() ? "a packed mask" : name_of(x.dtype()); }
bool is_mask(Value x) { return x.packed() || x.dtype() == DType::boolean; }
bool is_number(DType dtype) { return is_float(dtype) || dtype == DType::int32; }
bool is_castable(DType dtype) { return is_number(dtype) || size_of(dtype) <= 2; }

void check_needs(const char* name, Needs needs, Value x) {
  const auto refuse = [&](const char* wanted) {
    fail_type(kOp, name, " got ", type_name(x), ", expected ", wanted);
  };
  if (needs == Needs::mask && !is_mask(x)) refuse("bool or a packed mask");
  if (needs == Needs::real && !is_float(x.dtype())) {
    refuse("float16, bfloat16, float32 or float64");
  }
  if (needs == Needs::number && !is_number(x.dtype())) {
    refuse("float16, bfloat16, float32, float64 or int32");
  }
}

void check_same_type(const char* name, Value a, Value b) {
  if (a.dtype() != b.dtype() || a.packed() != b.packed()) {
    fail_type(kOp, name, " got ", type_name(a), " and ", type_name(b), "; cast one of them");
  }
}

void check_unpacked(const char* name, Value x) {
  if (x.packed()) fail_type(kOp, name, " got a packed mask; use unpack_bits first");
}

void check_dtype(const std::string& name, DType dtype) {
  if (is_complex(dtype)) fail_type(kOp, name, " has dtype ", dtype, ", expected a real dtype");
}

NodeId add_parameter(Graph& graph, Opcode op, Parameter parameter, DType node_dtype) {
  std::vector<Parameter>& list = op == Opcode::input ? graph.inputs : graph.scalars;
  if (parameter.name.empty()) {
    parameter.name = (op == Opcode::input ? "input " : "scalar ") + std::to_string(list.size());
  }
  check_dtype(parameter.name, parameter.dtype);
  list.push_back(std::move(parameter));
  graph.doubted.resize(graph.inputs.size());
  return graph.add({.op = op, .dtype = node_dtype, .detail = list.size() - 1});
}

NodeId nonzero(Graph& graph, NodeId x) {
  return graph.compare(x, graph.constant(0, graph.nodes[x].dtype), CompareOp::ne);
}

}  // namespace

Formula::Formula() : graph_(std::make_unique<Graph>()) {}
Formula::~Formula() = default;

Value Formula::input(DType dtype, const std::string& name) {
  const bool bytes = dtype == DType::boolean;
  const NodeId node =
      add_parameter(*graph_, Opcode::input, {name, dtype}, bytes ? DType::uint8 : dtype);
  return graph_->value_of(bytes ? nonzero(*graph_, node) : node);
}

Value Formula::packed_input(const std::string& name) {
  return graph_->value_of(
      add_parameter(*graph_, Opcode::input, {name, DType::uint8, true}, DType::boolean), true);
}

Value Formula::scalar(DType dtype, const std::string& name) {
  return graph_->value_of(add_parameter(*graph_, Opcode::scalar, {name, dtype}, dtype));
}

Value Formula::constant(Scalar value, DType dtype) {
  check_dtype("a constant", dtype);
  return graph_->value_of(graph_->constant(value, dtype));
}

Value Formula::apply(UnaryOp op, Value x) {
  if (op > UnaryOp::logical_not) fail_value(kOp, "unknown op ", static_cast<int>(op));
  const Rule& rule = kUnary[static_cast<std::size_t>(op)];
  const NodeId node = graph_->node_of(x);
  check_needs(rule.name, rule.needs, x);
  if (op == UnaryOp::logical_not) return graph_->value_of(graph_->logical_not(node), x.packed());
  if (op == UnaryOp::reciprocal) return apply(BinaryOp::divide, constant(1, x.dtype()), x);
  if (op >= UnaryOp::floor && x.dtype() == DType::int32) return x;
  return graph_->value_of(graph_->add({rule.opcode, x.dtype(), node_operands(node)}));
}

Value Formula::apply(BinaryOp op, Value a, Value b) {
  if (op > BinaryOp::logical_xor) fail_value(kOp, "unknown op ", static_cast<int>(op));
  const Rule& rule = kBinary[static_cast<std::size_t>(op)];
  NodeId first = graph_->node_of(a);
  NodeId second = graph_->node_of(b);
  check_needs(rule.name, rule.needs, a);
  check_same_type(rule.name, a, b);
  const bool commutes = op != BinaryOp::subtract && op != BinaryOp::divide;
  if (commutes && first > second) std::swap(first, second);
  const NodeId node = op == BinaryOp::logical_and  ? graph_->select(first, second, first)
                      : op == BinaryOp::logical_or ? graph_->select(first, first, second)
                      : op == BinaryOp::logical_xor
                          ? graph_->compare(first, second, CompareOp::ne)
                          : graph_->add({rule.opcode, a.dtype(), node_operands(first, second)});
  return graph_->value_of(node, a.packed());
}

Value Formula::compare(Value a, Value b, CompareOp op) {
  if (op > CompareOp::ge) fail_value(kOp, "unknown op ", static_cast<int>(op));
  check_unpacked("compare", a);
  check_same_type("compare", a, b);
  return graph_->value_of(graph_->compare(graph_->node_of(a), graph_->node_of(b), op));
}

Value Formula::select(Value condition, Value a, Value b) {
  check_needs("the condition of select", Needs::mask, condition);
  check_unpacked("a branch of select", a);
  check_same_type("select", a, b);
  return graph_->value_of(
      graph_->select(graph_->node_of(condition), graph_->node_of(a), graph_->node_of(b)));
}

Value Formula::cast(Value x, DType dtype) {
  const NodeId node = graph_->node_of(x);
  check_unpacked("cast", x);
  if (dtype == x.dtype()) return x;
  if (dtype == DType::boolean) return graph_->value_of(nonzero(*graph_, node));
  if (!is_castable(x.dtype()) || !is_castable(dtype)) {
    fail_type(kOp, "cannot cast ", x.dtype(), " to ", dtype, "; casts take float16, bfloat16, ",
              "float32, float64, int8, uint8, int16, uint16, int32 and bool");
  }
  if (x.dtype() == DType::boolean) {
    const Value one = constant(1, dtype);
    return select(x, one, constant(0, dtype));
  }
  if (x.dtype() == DType::int32 && dtype == DType::bfloat16) {
    return cast(cast(x, DType::float64), dtype);  // Through float32, it would be rounded twice.
  }
  const Node from = graph_->nodes[node];
  if (from.uniform() && from.dtype == DType::float64 && is_float(dtype)) {
    if (from.op == Opcode::constant) {
      return constant(nearest(dtype, std::bit_cast<double>(from.detail)), dtype);
    }
    return graph_->value_of(
        graph_->add({Opcode::rounded_scalar, dtype, node_operands(), from.detail}));
  }
  return graph_->value_of(graph_->add({Opcode::cast, dtype, node_operands(node)}));
}

Value Formula::pack_bits(Value mask) {
  if (mask.dtype() != DType::boolean) {
    fail_type(kOp, "pack_bits got ", type_name(mask), ", expected bool");
  }
  return graph_->value_of(graph_->node_of(mask), true);
}

Value Formula::unpack_bits(Value mask) {
  if (!mask.packed()) {
    fail_type(kOp, "unpack_bits got ", type_name(mask), ", expected a packed mask");
  }
  return graph_->value_of(graph_->node_of(mask));
}

Value Formula::unpack_bits(Value mask, Value length) {
  const Value unpacked = unpack_bits(mask);
  const Node& node = graph_->nodes[graph_->node_of(length)];
  if (!node.uniform() || node.dtype != DType::int64) {
    fail_type(kOp, "the length of unpack_bits must be a scalar or a constant of int64");
  }
  graph_->row_lengths.push_back(node);
  return unpacked;
}

void detail::doubt_packed_input(Formula& formula, Value input, Doubt doubt) {
  Graph& graph = Graph::of(formula);
  graph.doubted.at(graph.nodes[graph.node_of(input)].detail) = doubt;
}

}  // namespace lanewise

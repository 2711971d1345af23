#include "tensor_ops/fuse/program.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "tensor_ops/fuse/range.h"

namespace lanewise::detail {
namespace {

bool has_chains(DType dtype) { return dtype == DType::float32 || dtype == DType::float64; }

bool fits_chain(const Node& node) {
  using enum Opcode;
  return has_chains(node.dtype) &&
         ((node.op >= negative && node.op <= sqrt) || (node.op >= add && node.op <= maximum) ||
          node.op >= add_product);
}

// With `reversed`, the accumulator holds the node's second operand rather than its first.
// `uniform` says whether the other operand, or the second factor of a product, is a uniform.
Link::Op link_op(const Node& node, bool reversed, bool uniform) {
  using Op = Link::Op;
  switch (node.op) {
    case Opcode::add:
      return uniform ? Op::add_uniform : Op::add;
    case Opcode::subtract:
      return reversed ? Op::subtract_from : Op::subtract;
    case Opcode::multiply:
      return uniform ? Op::multiply_uniform : Op::multiply;
    case Opcode::divide:
      return reversed ? Op::divide_into : Op::divide;
    case Opcode::add_product:
      return uniform ? Op::add_scaled : Op::add_product;
    case Opcode::subtract_product:
      return uniform ? Op::subtract_scaled : Op::subtract_product;
    case Opcode::sqrt:
      return Op::sqrt;
    case Opcode::negative:
      return Op::negative;
    case Opcode::abs:
      return Op::abs;
    case Opcode::minimum:
      return Op::minimum;
    case Opcode::maximum:
      return Op::maximum;
    default:
      break;
  }
  const auto test = static_cast<CompareOp>(node.detail);
  if (test == CompareOp::lt) return reversed ? Op::replace_if_less : Op::keep_if_less;
  if (test == CompareOp::le) return reversed ? Op::replace_if_less_equal : Op::keep_if_less_equal;
  return reversed ? Op::replace_if_equal : Op::keep_if_equal;
}

// Lets each select whose condition compares values of its own dtype make that comparison itself,
// with <, <= or ==. The select then fits in a chain, and its mask never leaves the registers.
void merge_comparisons_into_selects(std::vector<Node>& nodes) {
  for (Node& node : nodes) {
    if (node.op != Opcode::select || !has_chains(node.dtype)) continue;
    const Node& mask = nodes[node.operands[0]];
    if (mask.op != Opcode::compare || nodes[mask.operands[0]].dtype != node.dtype) continue;
    NodeOperands operands{node.operands[1], node.operands[2], mask.operands[0], mask.operands[1]};
    auto test = static_cast<CompareOp>(mask.detail);
    if (test == CompareOp::ne) {
      std::swap(operands[0], operands[1]);
      test = CompareOp::eq;
    } else if (test == CompareOp::gt || test == CompareOp::ge) {
      std::swap(operands[2], operands[3]);
      test = test == CompareOp::gt ? CompareOp::lt : CompareOp::le;
    }
    node = {Opcode::compare_select, node.dtype, operands, static_cast<std::uint64_t>(test)};
  }
}

// Lets each sum or difference compute a product of inputs and uniforms itself. In `a * b + c * d`,
// the first product can then stay in the accumulator. Both operations are still rounded.
void merge_products_into_sums(std::vector<Node>& nodes) {
  const auto is_simple_product = [&](NodeId id) {
    const Node& node = nodes[id];
    return node.op == Opcode::multiply && !nodes[node.operands[0]].computed() &&
           !nodes[node.operands[1]].computed();
  };
  for (Node& node : nodes) {
    const bool adds = node.op == Opcode::add;
    if (!has_chains(node.dtype) || (!adds && node.op != Opcode::subtract)) continue;
    NodeId term = node.operands[0];
    NodeId product = node.operands[1];
    if (adds && !is_simple_product(product)) std::swap(term, product);
    if (!is_simple_product(product) || nodes[term].uniform()) continue;
    NodeOperands operands{term, kNoNode, nodes[product].operands[0], nodes[product].operands[1]};
    if (nodes[operands[2]].uniform()) std::swap(operands[2], operands[3]);
    node = {adds ? Opcode::add_product : Opcode::subtract_product, node.dtype, operands};
  }
}

class Compiler {
 public:
  Compiler(Graph& graph, Program& program) : graph_(graph), program_(program) {}

  void run(const std::vector<Formula::Value>& outputs) {
    for (const Formula::Value value : outputs) add_output(value, outputs.size());
    merge_comparisons_into_selects(graph_.nodes);
    merge_products_into_sums(graph_.nodes);
    find_last_uses();
    place_leaves();
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (graph_.nodes[id].computed() && live(id)) add_step(id);
    }
    drop_unread_stores();
    for (Step& step : program_.steps) add_prefetches(step.chain);
  }

 private:
  // Every output needs a computed node of its own, so an input, a uniform or a repeated output is
  // copied by a select that always holds.
  void add_output(Formula::Value value, std::size_t count) {
    NodeId node = graph_.node_of(value);
    if (value.dtype() == DType::boolean) {
      const NodeId one = graph_.constant(1, DType::uint8);
      node = graph_.select(node, one, graph_.constant(0, DType::uint8));
    }
    slots_.resize(graph_.nodes.size(), kNoSlot);
    if (!graph_.nodes[node].computed() || slots_[node] != kNoSlot) {
      const NodeId always = graph_.constant(1, DType::boolean);
      graph_.nodes.push_back(
          {Opcode::select, graph_.nodes[node].dtype, node_operands(always, node, node)});
      node = static_cast<NodeId>(graph_.nodes.size() - 1);
      slots_.resize(graph_.nodes.size(), kNoSlot);
    }
    const std::size_t index = program_.outputs.size();
    slots_[node] = static_cast<Slot>(index);
    const std::string name = count == 1 ? "out" : "out[" + std::to_string(index) + "]";
    program_.outputs.push_back({name, value.dtype(), value.packed()});
    program_.operands.push_back({{program_.outputs.back().width(), true}, node});
  }

  bool live(NodeId id) const { return last_use_[id] != kNoNode || slots_[id] != kNoSlot; }

  bool is_uniform(NodeId id) const { return id != kNoNode && graph_.nodes[id].uniform(); }

  void find_last_uses() {
    last_use_.assign(graph_.nodes.size(), kNoNode);
    loaded_.assign(graph_.nodes.size(), false);
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      if (!live(id)) continue;
      program_.widest = std::max(program_.widest, size_of(graph_.nodes[id].dtype));
      for (const NodeId operand : graph_.nodes[id].operands) {
        if (operand != kNoNode) last_use_[operand] = std::max(last_use_[operand], id);
      }
    }
  }

  void place_leaves() {
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      const Node& node = graph_.nodes[id];
      if (node.op != Opcode::input) continue;
      Parameter& input = graph_.inputs[node.detail];
      input.read = live(id);
      if (!input.read) continue;
      slots_[id] = static_cast<Slot>(program_.operands.size());
      program_.operands.push_back({{input.width()}, last_use_[id]});
    }
    first_buffer_ = static_cast<Slot>(program_.operands.size());
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (!is_uniform(id) || !live(id)) continue;
      if (const Node& node = graph_.nodes[id]; node.op == Opcode::wide_constant) {
        fail_value(program_.name.c_str(), "the number ", std::bit_cast<double>(node.detail),
                   " would be stored as ", node.dtype,
                   ", which cannot hold it; use an infinity, or a wider dtype");
      }
      slots_[id] = first_buffer_++;
      program_.uniforms.push_back(graph_.nodes[id]);
    }
  }

  // Frees the buffers that `user` is the last to read. `same_width` chooses between those whose
  // elements are as wide as its result's and all the others.
  void release_operands(NodeId user, bool same_width) {
    const Node& node = graph_.nodes[user];
    for (const NodeId operand : node.operands) {
      if (operand == kNoNode || last_use_[operand] != user || slots_[operand] < first_buffer_ ||
          (bits_in(graph_.nodes[operand].dtype) == bits_in(node.dtype)) != same_width) {
        continue;
      }
      free_.push_back(slots_[operand]);
      last_use_[operand] = kNoNode;
    }
  }

  Slot take_buffer() {
    if (free_.empty()) return first_buffer_ + program_.buffers++;
    const Slot slot = free_.back();
    free_.pop_back();
    return slot;
  }

  void add_step(NodeId id) {
    const Node& node = graph_.nodes[id];
    // A kernel may write over an operand only if their elements lie at the same places.
    release_operands(id, true);
    if (slots_[id] == kNoSlot) slots_[id] = take_buffer();
    release_operands(id, false);

    if (fits_chain(node)) return add_to_chain(id);

    Step step{node.op, node.dtype, graph_.nodes[node.operands[0]].dtype, slots_[id], {}, {}, {}};
    for (std::size_t i = 0; i < step.operands.size() && node.operands[i] != kNoNode; ++i) {
      step.operands[i] = read(node.operands[i]);
    }
    if (node.op == Opcode::compare) {
      step.comparison = plan_comparison(step.source_dtype, static_cast<CompareOp>(node.detail));
      if (step.comparison.swap_operands) std::swap(step.operands[0], step.operands[1]);
    }
    program_.steps.push_back(step);
    accumulator_ = kNoNode;
  }

  // Returns the slot of a value that is about to be read from memory.
  Slot read(NodeId id) {
    if (id == kNoNode) return 0;
    loaded_[id] = true;
    return slots_[id];
  }

  void add_to_chain(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (accumulator_ == kNoNode || program_.steps.back().dtype != node.dtype) {
      program_.steps.push_back({Opcode::chain, node.dtype, node.dtype, 0, {}, {}, {}});
    }
    NodeId held = node.operands[0];
    NodeId other = node.operands[1];
    const bool reversed = other != kNoNode && (other == accumulator_ || is_uniform(held));
    if (reversed) std::swap(held, other);
    const bool uniform = is_uniform(other == kNoNode ? node.operands[3] : other);
    program_.steps.back().chain.links.push_back(
        {.op = link_op(node, reversed, uniform),
         .load = held == accumulator_ ? kNoSlot : read(held),
         .operand = read(other),
         .lhs = read(node.operands[2]),
         .rhs = read(node.operands[3]),
         .store = slots_[id]});
    linked_.push_back(id);
    accumulator_ = id;
  }

  // A result that is only ever read from the accumulator needs no store, unless it is an output.
  // Such an output may be streamed.
  void drop_unread_stores() {
    auto id = linked_.begin();
    for (Step& step : program_.steps) {
      for (Link& link : step.chain.links) {
        if (loaded_[*id++]) continue;
        if (link.store >= first_buffer_) {
          link.store = kNoSlot;
        } else {
          link.may_stream = program_.operands[link.store].streamed_by_chain = true;
        }
      }
    }
  }

  // Makes a chain prefetch the inputs that it reads, unless an earlier chain already does.
  void add_prefetches(Chain& chain) {
    for (const Link& link : chain.links) {
      for (const Slot slot : {link.load, link.operand, link.lhs, link.rhs}) {
        const bool input =
            slot >= std::ssize(program_.outputs) && slot < std::ssize(program_.operands);
        if (input && !std::exchange(program_.operands[slot].prefetched_by_chain, true)) {
          chain.prefetched.push_back(slot);
        }
      }
    }
    const std::int64_t count = std::ssize(chain.prefetched) * Chain::kParts;
    for (std::int64_t i = 0, links = std::ssize(chain.links); i < links; ++i) {
      chain.links[i].prefetch_end = static_cast<std::uint32_t>(count * (i + 1) / links);
    }
  }

  Graph& graph_;
  Program& program_;
  std::vector<Slot> slots_;
  std::vector<NodeId> last_use_;  // It is kNoNode for a dead node or a released buffer.
  std::vector<bool> loaded_;      // This says which nodes are read from their slots.
  std::vector<NodeId> linked_;    // These are the nodes of all links, in order.
  std::vector<Slot> free_;
  Slot first_buffer_ = 0;
  NodeId accumulator_ = kNoNode;  // It is kNoNode unless the last step is a chain.
};

}  // namespace

Program compile(Graph graph, std::vector<Formula::Value> outputs, const std::string& name,
                std::span<const Scalar> scalars) {
  if (graph.inputs.empty()) fail_value(name.c_str(), "a formula needs at least one tensor input");
  if (outputs.empty()) fail_value(name.c_str(), "a formula needs at least one output");
  Program program;
  program.name = name;
  if (scalars.empty() && !graph.scalars.empty()) {
    program.source = graph;
    program.source_outputs = outputs;
  }
  const auto is_wide = [](const Node& node) { return node.op == Opcode::wide_constant; };
  if (!scalars.empty() || std::any_of(graph.nodes.begin(), graph.nodes.end(), is_wide)) {
    widen_operations(graph, outputs, scalars);
  }
  Compiler(graph, program).run(outputs);
  program.doubted = std::move(graph.doubted);
  program.inputs = std::move(graph.inputs);
  program.scalars = std::move(graph.scalars);
  program.row_lengths = std::move(graph.row_lengths);
  return program;
}

}  // namespace lanewise::detail

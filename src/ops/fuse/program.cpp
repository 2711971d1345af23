#include "ops/fuse/program.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"

namespace lanewise::detail {
namespace {

bool fits_chain(const Node& node) {
  return node.dtype == DType::float32 &&
         (node.op == Opcode::sqrt || (node.op >= Opcode::add && node.op <= Opcode::divide));
}

Link::Op link_op(Opcode op, bool reversed, bool uniform) {
  switch (op) {
    case Opcode::add:
      return uniform ? Link::Op::add_uniform : Link::Op::add;
    case Opcode::subtract:
      return reversed ? Link::Op::subtract_from : Link::Op::subtract;
    case Opcode::multiply:
      return uniform ? Link::Op::multiply_uniform : Link::Op::multiply;
    case Opcode::divide:
      return reversed ? Link::Op::divide_into : Link::Op::divide;
    default:
      return Link::Op::sqrt;
  }
}

class Compiler {
 public:
  Compiler(Graph& graph, Program& program) : graph_(graph), program_(program) {}

  void run(const std::vector<Formula::Value>& outputs) {
    for (const Formula::Value value : outputs) add_output(value, outputs.size());
    find_last_uses();
    place_leaves();
    for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
      if (graph_.nodes[id].computed() && live(id)) add_step(id);
    }
    for (Step& step : program_.steps) add_prefetches(step.links);
  }

 private:
  // Gives the output a computed node of its own.
  void add_output(Formula::Value value, std::size_t count) {
    NodeId node = graph_.node_of(value);
    if (value.dtype() == DType::boolean) {
      const NodeId one = graph_.constant(1, DType::uint8);
      node = graph_.select(node, one, graph_.constant(0, DType::uint8));
    }
    slots_.resize(graph_.nodes.size(), kNoSlot);
    if (!graph_.nodes[node].computed() || slots_[node] != kNoSlot) {
      const NodeId always = graph_.constant(1, DType::boolean);
      graph_.nodes.push_back({Opcode::select, graph_.nodes[node].dtype, {always, node, node}});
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
      slots_[id] = first_buffer_++;
      program_.uniforms.push_back(graph_.nodes[id]);
    }
  }

  // Frees the buffers that `user` is the last to read: those of its own width, or the others.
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
    for (std::size_t i = 0; i < node.operands.size() && node.operands[i] != kNoNode; ++i) {
      step.operands[i] = slots_[node.operands[i]];
    }
    if (node.op == Opcode::compare) {
      step.comparison = plan_comparison(step.source_dtype, static_cast<CompareOp>(node.detail));
      if (step.comparison.swap_operands) std::swap(step.operands[0], step.operands[1]);
    }
    program_.steps.push_back(step);
    accumulator_ = kNoNode;
  }

  void add_to_chain(NodeId id) {
    const Node& node = graph_.nodes[id];
    if (accumulator_ == kNoNode) {
      program_.steps.push_back({Opcode::chain, node.dtype, node.dtype, 0, {}, {}, {}});
    }
    NodeId held = node.operands[0];
    NodeId other = node.operands[1];
    const bool reversed = other != kNoNode && (other == accumulator_ || is_uniform(held));
    if (reversed) std::swap(held, other);
    if (held != accumulator_) {
      link(Link::Op::load, held);
    } else if (other != held && last_use_[held] == kNoNode && slots_[held] >= first_buffer_) {
      program_.steps.back().links.pop_back();  // Nothing would read that store.
    }
    link(link_op(node.op, reversed, is_uniform(other)), other);
    link(Link::Op::store, id);
    accumulator_ = id;
  }

  void link(Link::Op op, NodeId operand) {
    program_.steps.back().links.push_back({op, operand == kNoNode ? 0 : slots_[operand]});
  }

  // Spreads evenly over a chain the prefetches of the inputs that no earlier chain has taken.
  void add_prefetches(std::vector<Link>& links) {
    std::vector<Slot> inputs;
    for (const Link& link : links) {
      if (link.slot >= std::ssize(program_.operands)) continue;
      Operand& operand = program_.operands[link.slot];
      if (!operand.kind.output && !std::exchange(operand.prefetched_by_chain, true)) {
        inputs.push_back(link.slot);
      }
    }
    const std::size_t count = inputs.size() * Link::kParts;
    if (links.size() < count) links.resize(count, {Link::Op::nothing, 0});
    for (std::size_t i = 0; i < count; ++i) {
      Link& link = links[i * links.size() / count];
      link.prefetched = inputs[i % inputs.size()];
      link.part = static_cast<std::int32_t>(i / inputs.size());
    }
  }

  Graph& graph_;
  Program& program_;
  std::vector<Slot> slots_;
  std::vector<NodeId> last_use_;  // kNoNode for dead nodes, and once a buffer has been released.
  std::vector<Slot> free_;
  Slot first_buffer_ = 0;
  NodeId accumulator_ = kNoNode;  // What it holds, if the last step is a chain.
};

}  // namespace

Program compile(Graph graph, const std::vector<Formula::Value>& outputs, const std::string& name) {
  if (graph.inputs.empty()) fail_value(name.c_str(), "a formula needs at least one tensor input");
  if (outputs.empty()) fail_value(name.c_str(), "a formula needs at least one output");
  Program program;
  Compiler(graph, program).run(outputs);
  program.name = name;
  program.inputs = std::move(graph.inputs);
  program.scalars = std::move(graph.scalars);
  program.row_lengths = std::move(graph.row_lengths);
  return program;
}

}  // namespace lanewise::detail

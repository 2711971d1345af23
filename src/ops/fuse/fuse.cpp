// Checks the arguments of a fused kernel and plans its pass.

#include "lanewise/fuse.h"

#include <optional>

#include "core/check.h"
#include "core/overlap.h"
#include "ops/fuse/interpreter.h"

namespace lanewise {
namespace {

using namespace detail;
using List = FusedKernel::List;

std::vector<List> lists_of_one(const std::vector<TensorView>& tensors) {
  std::vector<List> lists;
  lists.reserve(tensors.size());
  for (const TensorView& tensor : tensors) lists.emplace_back(&tensor, 1);
  return lists;
}

// A call whose inputs have passed the checks. One on single tensors has lists of one.
class Call {
 public:
  Call(const Program& program, const std::vector<List>& inputs, const std::vector<Scalar>& scalars,
       bool foreach)
      : program_(program), op_(program.name.c_str()), inputs_(inputs), foreach_(foreach) {
    check_lists("inputs", program.inputs, inputs);
    check_count("scalars", program.scalars.size(), scalars.size());
    scalars_.reserve(scalars.size());
    for (std::size_t i = 0; i < scalars.size(); ++i) {
      const Parameter& scalar = program.scalars[i];
      scalars_.push_back(scalar_bits(op_, scalar.name.c_str(), scalars[i], scalar.dtype));
    }
    for (const Node& node : program.row_lengths) state_row_length(node.bits(scalars_));
    shapes_.reserve(length());
    for (std::size_t i = 0; i < length(); ++i) shapes_.push_back(check_position(i));
  }

  std::vector<std::vector<Tensor>> run_allocating(const Context& context) const {
    std::vector<std::vector<Tensor>> out(program_.outputs.size());
    for (std::size_t k = 0; k < out.size(); ++k) {
      const Parameter& output = program_.outputs[k];
      out[k].reserve(length());
      for (const Dims& shape : shapes_) {
        out[k].emplace_back(output.dtype, output.packed ? packed_shape(shape) : shape);
      }
    }
    run(out, context);
    return out;
  }

  void run_into(const std::vector<List>& out, const Context& context) const {
    check_lists("outputs", program_.outputs, out);
    ListOverlapCheck overlap(op_);
    for (std::size_t k = 0; k < out.size(); ++k) {
      const Parameter& output = program_.outputs[k];
      for (std::size_t i = 0; i < length(); ++i) {
        require_cpu(op_, name(output, i), out[k][i]);
        check_output(op_, name(output, i), out[k][i], output.dtype,
                     output.packed ? packed_shape(shapes_[i]) : shapes_[i]);
        overlap.add_output(name(output, i), out[k][i]);
      }
    }
    overlap.check_outputs();
    for (std::size_t k = 0; k < inputs_.size(); ++k) {
      const auto same_list = [&](List list) { return list.data() == inputs_[k].data(); };
      if (std::any_of(out.begin(), out.end(), same_list)) continue;
      for (std::size_t i = 0; i < length(); ++i) {
        overlap.check_input(name(program_.inputs[k], i), inputs_[k][i]);
      }
    }
    run(out, context);
  }

 private:
  std::size_t length() const { return inputs_[0].size(); }

  Name name(const Parameter& parameter, std::size_t position) const {
    return {parameter.name.c_str(), foreach_ ? static_cast<std::int64_t>(position) : -1};
  }

  void check_count(const char* what, std::size_t wanted, std::size_t given) const {
    if (given != wanted)
      fail_value(op_, "the number of ", what, " is ", given, ", expected ", wanted);
  }

  void check_lists(const char* what, const std::vector<Parameter>& parameters,
                   const std::vector<List>& lists) const {
    check_count(what, parameters.size(), lists.size());
    for (std::size_t k = 0; k < lists.size(); ++k) {
      if (lists[k].size() == length()) continue;
      fail_value(op_, parameters[k].name, " has ", lists[k].size(), " tensors but ",
                 program_.inputs[0].name, " has ", length());
    }
  }

  void state_row_length(std::uint64_t bits) {
    const auto stated = static_cast<std::int64_t>(bits);
    if (stated < 0 || stated > kMaxBytes) {
      fail_value(op_, "the length of unpack_bits is ", stated, ", expected a number of elements");
    }
    if (row_length_ && stated != *row_length_) {
      fail_value(op_, "unpack_bits got the lengths ", *row_length_, " and ", stated,
                 ", but all rows of a formula have one length");
    }
    row_length_ = stated;
  }

  // Returns the shape that the inputs at this position broadcast to.
  Dims check_position(std::size_t i) const {
    Dims shape;
    for (std::size_t k = 0; k < inputs_.size(); ++k) {
      const Parameter& input = program_.inputs[k];
      const TensorView& tensor = inputs_[k][i];
      require_cpu(op_, name(input, i), tensor);
      if (tensor.dtype() != input.dtype) {
        fail_type(op_, name(input, i), " has dtype ", tensor.dtype(), ", expected ", input.dtype);
      }
      if (!input.packed) broadcast(shape, tensor.shape(), k, i);
    }
    if (row_length_) {
      if (shape.empty()) shape.push_back(1);
      if (shape.back() != 1 && shape.back() != *row_length_) {
        fail_value(op_, "the length of unpack_bits is ", *row_length_,
                   ", but the other inputs have shape ", shape);
      }
      shape.back() = *row_length_;
    }
    for (std::size_t k = 0; k < inputs_.size(); ++k) {
      if (program_.inputs[k].packed) broadcast(shape, unpacked_shape(shape, k, i), k, i);
    }
    checked_bytes(op_, DType::uint8, shape);
    for (const Parameter& output : program_.outputs) {
      if (output.packed && shape.empty()) {
        fail_value(op_, name(output, i), " packs the last axis, but the inputs have no axes");
      }
    }
    return shape;
  }

  // The shape of the mask that input k holds, given the shape of the other inputs.
  Dims unpacked_shape(const Dims& others, std::size_t k, std::size_t i) const {
    const Name mask = name(program_.inputs[k], i);
    Dims shape = inputs_[k][i].shape();
    if (shape.empty()) fail_value(op_, mask, " is a packed mask (uint8), but has no axes");
    if (!others.empty() && shape.back() != ceil_div(others.back(), 8)) {
      fail_value(op_, mask, " is a packed mask (uint8) of shape ", shape, ", but rows of ",
                 others.back(), " elements need a last axis of ", ceil_div(others.back(), 8));
    }
    shape.back() = others.empty() ? 8 * shape.back() : others.back();
    return shape;
  }

  void broadcast(Dims& shape, const Dims& next, std::size_t k, std::size_t i) const {
    if (shape.empty()) shape = next;
    if (shape == next) return;
    shape = broadcast_shapes(op_, name(program_.inputs[k], i), next,
                             "the broadcast of other inputs", shape);
  }

  // `Lists` holds lists of TensorView or of Tensor.
  template <class Lists>
  void run(const Lists& out, const Context& context) const {
    std::vector<OperandKind> kinds;
    kinds.reserve(program_.operands.size());
    for (const Operand& operand : program_.operands) kinds.push_back(operand.kind);
    ElementwisePlan plan(std::move(kinds), length());
    std::vector<const TensorView*> views(program_.operands.size());
    for (std::size_t i = 0; i < length(); ++i) {
      for (std::size_t k = 0; k < views.size(); ++k) {
        views[k] = k < out.size() ? &out[k][i] : &inputs_[program_.operands[k].parameter][i];
      }
      plan.add(shapes_[i], views);
    }
    interpret(program_, plan, scalars_, context);
  }

  const Program& program_;
  const char* op_;
  const std::vector<List>& inputs_;
  bool foreach_;
  std::vector<std::uint64_t> scalars_;
  std::optional<std::int64_t> row_length_;
  std::vector<Dims> shapes_;
};

}  // namespace

FusedKernel::FusedKernel(const Formula& formula, const std::vector<Formula::Value>& outputs,
                         const std::string& name)
    : program_(std::make_shared<Program>(compile(Graph::of(formula), outputs, name))) {}

std::vector<Tensor> FusedKernel::operator()(const std::vector<TensorView>& inputs,
                                            const std::vector<Scalar>& scalars,
                                            const Context& context) const {
  std::vector<std::vector<Tensor>> lists =
      Call(*program_, lists_of_one(inputs), scalars, false).run_allocating(context);
  std::vector<Tensor> out;
  out.reserve(lists.size());
  for (std::vector<Tensor>& list : lists) out.push_back(std::move(list[0]));
  return out;
}

void FusedKernel::operator()(const std::vector<TensorView>& inputs,
                             const std::vector<Scalar>& scalars, const std::vector<TensorView>& out,
                             const Context& context) const {
  Call(*program_, lists_of_one(inputs), scalars, false).run_into(lists_of_one(out), context);
}

std::vector<std::vector<Tensor>> FusedKernel::for_each(const std::vector<List>& inputs,
                                                       const std::vector<Scalar>& scalars,
                                                       const Context& context) const {
  return Call(*program_, inputs, scalars, true).run_allocating(context);
}

void FusedKernel::for_each(const std::vector<List>& inputs, const std::vector<Scalar>& scalars,
                           const std::vector<List>& out, const Context& context) const {
  Call(*program_, inputs, scalars, true).run_into(out, context);
}

}  // namespace lanewise

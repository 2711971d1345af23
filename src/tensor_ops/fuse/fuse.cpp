// This file checks the arguments of a fused kernel and plans its pass.

#include "lanewise/fuse.h"

#include <algorithm>
#include <optional>

#include "core/check.h"
#include "elementwise/list_call.h"
#include "elementwise/mask_format.h"
#include "tensor_ops/fuse/interpreter.h"
#include "tensor_ops/fuse/range.h"
#include "tensor_ops/fuse/transposed.h"

namespace lanewise {
namespace {

using namespace detail;
using List = FusedKernel::List;
using Lists = std::span<const List>;

constexpr const char* kHowToState =
    "write lw.unpack_bits(mask, length) for bits, or lw.cast(mask, \"bool\") for flags";

std::vector<List> lists_of_one(const std::vector<TensorView>& tensors) {
  std::vector<List> lists;
  lists.reserve(tensors.size());
  for (const TensorView& tensor : tensors) lists.emplace_back(&tensor, 1);
  return lists;
}

// Returns the row length that was given to the formula's calls of unpack_bits, if there is one.
std::optional<std::int64_t> stated_row_length(const Program& program,
                                              std::span<const std::uint64_t> scalars) {
  std::optional<std::int64_t> length;
  for (const Node& node : program.row_lengths) {
    const auto stated = static_cast<std::int64_t>(node.bits(scalars));
    if (stated < 0 || stated > kMaxBytes) {
      fail_value(program.name.c_str(), "the length of unpack_bits is ", stated,
                 ", expected a number of elements");
    }
    if (length && stated != *length) {
      fail_value(program.name.c_str(), "unpack_bits got the lengths ", *length, " and ", stated,
                 ", but all rows of a formula have one length");
    }
    length = stated;
  }
  return length;
}

// Returns the shape of the mask that a packed input holds, given the shape of the other inputs.
Dims unpacked_shape(const char* op, Name mask, Dims shape, const Dims& others) {
  if (shape.empty()) fail_value(op, mask, " is a packed mask (uint8), but has no axes");
  if (!others.empty() && shape.back() != ceil_div(others.back(), 8)) {
    fail_value(op, mask, " is a packed mask (uint8) of shape ", shape, ", but rows of ",
               others.back(), " elements need a last axis of ", ceil_div(others.back(), 8));
  }
  shape.back() = others.empty() ? 8 * shape.back() : others.back();
  return shape;
}

// Whether a mask that is no condition gives the bytes that NumPy's operators would give for flags.
bool readings_agree(const ListCall& call, const Parameter& mask,
                    std::optional<std::int64_t> length) {
  if (length) return !mask.read || *length == 8;  // One byte with no padding keeps its bits.
  // The mask decides the row length, and so the shape of whatever is not a mask.
  const auto packed = [](const Parameter& parameter) { return parameter.packed; };
  return std::ranges::all_of(call.inputs, packed) && std::ranges::all_of(call.outputs, packed);
}

// Checks the inputs at position i, and returns the shape that they broadcast to.
Dims result_shape(const ListCall& call, const std::vector<Doubt>& doubted, std::size_t i,
                  std::optional<std::int64_t> row_length) {
  Dims shape;
  const auto broadcast = [&](std::size_t k, const Dims& next) {
    if (shape.empty()) shape = next;
    if (shape == next) return;
    shape = broadcast_shapes(call.op, call.name(call.inputs[k], i), next,
                             "the broadcast of other inputs", shape);
  };
  for (std::size_t k = 0; k < call.in.size(); ++k) {
    const Parameter& input = call.inputs[k];
    const TensorView& tensor = call.in[k][i];
    if (tensor.dtype() != input.dtype) {
      fail_type(call.op, call.name(input, i), " has dtype ", tensor.dtype(), ", expected ",
                input.dtype);
    }
    if (!input.packed) broadcast(k, tensor.shape());
  }
  if (row_length) {
    if (shape.empty()) shape.push_back(1);
    if (shape.back() != 1 && shape.back() != *row_length) {
      fail_value(call.op, "the length of unpack_bits is ", *row_length,
                 ", but the other inputs have shape ", shape);
    }
    shape.back() = *row_length;
  }
  // A mask that is known to be packed gives its row length to those that are not.
  for (const bool in_doubt : {false, true}) {
    const auto length = shape.empty() ? std::nullopt : std::optional(shape.back());
    for (std::size_t k = 0; k < call.in.size(); ++k) {
      if (!call.inputs[k].packed || (doubted[k] != Doubt::none) != in_doubt) continue;
      const Name mask = call.name(call.inputs[k], i);
      const Dims& stored = call.in[k][i].shape();
      if (in_doubt &&
          (doubted[k] == Doubt::condition || !readings_agree(call, call.inputs[k], length))) {
        require_packed_shape(call.op, mask, stored, length, kHowToState);
      }
      broadcast(k, unpacked_shape(call.op, mask, stored, shape));
    }
  }
  checked_bytes(call.op, DType::uint8, shape);
  for (const Parameter& output : call.outputs) {
    if (output.packed && shape.empty()) {
      fail_value(call.op, call.name(output, i),
                 " packs the last axis, but the inputs have no axes");
    }
  }
  return shape;
}

// Allocates and returns the results unless `out` is given. Single tensors come as lists of one.
std::vector<std::vector<Tensor>> run(const Program& compiled, Lists in,
                                     const std::vector<Scalar>& scalars, std::optional<Lists> out,
                                     bool foreach, const Context& context) {
  const char* const op = compiled.name.c_str();
  if (scalars.size() != compiled.scalars.size()) {
    fail_value(op, "the number of scalars is ", scalars.size(), ", expected ",
               compiled.scalars.size());
  }
  std::vector<std::uint64_t> bits(scalars.size());
  std::unique_ptr<Program> widened;
  for (std::size_t i = 0; i < scalars.size(); ++i) {
    const Parameter& scalar = compiled.scalars[i];
    bits[i] = scalar_bits(op, scalar.name.c_str(), scalars[i], scalar.dtype);
    if (widened || in_range(scalar.dtype, scalars[i].to_double())) continue;
    widened = std::make_unique<Program>(
        compile(compiled.source, compiled.source_outputs, compiled.name, scalars));
  }
  const Program& program = widened ? *widened : compiled;
  std::vector<std::vector<Tensor>> results(out ? 0 : program.outputs.size());
  const ListCall call{op,      program.inputs,    program.outputs, in, out.value_or(Lists()),
                      results, /*cpu_only=*/true, foreach};
  const std::optional<std::int64_t> row_length = stated_row_length(program, bits);
  Dims shape;
  const auto shape_at = [&](std::size_t i) -> const Dims& {
    return shape = result_shape(call, program.doubted, i, row_length);
  };
  const ElementwisePlan plan = call.plan(shape_at, context);
  const std::vector<std::vector<TensorView>> operands = plan.all_dense()
                                                            ? std::vector<std::vector<TensorView>>()
                                                            : with_transposed_inputs(call, context);
  if (operands.empty()) {
    interpret(program, plan, bits, context);
    return results;
  }
  const std::vector<List> lists(operands.begin(), operands.end());
  const ListCall again{op,
                       program.inputs,
                       program.outputs,
                       Lists(lists).first(in.size()),
                       Lists(lists).subspan(in.size()),
                       {},
                       /*cpu_only=*/true,
                       foreach};
  interpret(program, again.plan(shape_at, context), bits, context);
  return results;
}

}  // namespace

FusedKernel::FusedKernel(const Formula& formula, const std::vector<Formula::Value>& outputs,
                         const std::string& name)
    : program_(std::make_shared<Program>(compile(Graph::of(formula), outputs, name))) {}

std::vector<Tensor> FusedKernel::operator()(const std::vector<TensorView>& inputs,
                                            const std::vector<Scalar>& scalars,
                                            const Context& context) const {
  std::vector<std::vector<Tensor>> lists =
      run(*program_, lists_of_one(inputs), scalars, {}, false, context);
  std::vector<Tensor> out;
  out.reserve(lists.size());
  for (std::vector<Tensor>& list : lists) out.push_back(std::move(list[0]));
  return out;
}

void FusedKernel::operator()(const std::vector<TensorView>& inputs,
                             const std::vector<Scalar>& scalars, const std::vector<TensorView>& out,
                             const Context& context) const {
  run(*program_, lists_of_one(inputs), scalars, lists_of_one(out), false, context);
}

std::vector<std::vector<Tensor>> FusedKernel::for_each(const std::vector<List>& inputs,
                                                       const std::vector<Scalar>& scalars,
                                                       const Context& context) const {
  return run(*program_, inputs, scalars, {}, true, context);
}

void FusedKernel::for_each(const std::vector<List>& inputs, const std::vector<Scalar>& scalars,
                           const std::vector<List>& out, const Context& context) const {
  run(*program_, inputs, scalars, out, true, context);
}

}  // namespace lanewise

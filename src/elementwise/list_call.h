#pragma once

// ListCall checks a call on lists of tensors and plans it. The operator decides dtypes and shapes.

#include <algorithm>
#include <array>
#include <string>

#include "core/check.h"
#include "core/overlap.h"
#include "cuda/result.h"
#include "elementwise/plan.h"

namespace lanewise::detail {

// This describes an argument or a result as the caller sees it.
struct Parameter {
  std::string name;
  DType dtype;
  bool packed = false;
  bool read = true;  // The plan leaves out an input that no kernel reads.

  int width() const { return packed ? OperandKind::kPacked : size_of(dtype); }
};

struct ListCall {
  using List = std::span<const TensorView>;

  const char* op;
  std::span<const Parameter> inputs, outputs;
  std::span<const List> in, out;           // There is a list for each parameter.
  std::span<std::vector<Tensor>> results;  // If there are any, they are filled in place of `out`.
  bool cpu_only = false;
  bool indexed = true;  // It is false for single tensors, whose names have no index.

  Name name(const Parameter& parameter, std::size_t i) const {
    return {parameter.name.c_str(), indexed ? static_cast<std::int64_t>(i) : -1};
  }

  // `shape(i)` checks the dtypes and shapes of the inputs at position i, and returns the shape of
  // the results, in elements. The plan's operands are the outputs, then the inputs that are read.
  ElementwisePlan plan(const auto& shape, const Context& context) const {
    check_lengths("inputs", inputs, in);
    if (results.empty()) check_lengths("outputs", outputs, out);
    for (std::vector<Tensor>& list : results) list.reserve(in[0].size());
    std::vector<OperandKind> kinds;
    kinds.reserve(outputs.size() + inputs.size());
    for (const Parameter& output : outputs) kinds.push_back({output.width(), true});
    for (const Parameter& input : inputs) {
      if (input.read) kinds.push_back({input.width()});
    }
    std::array<const TensorView*, 8> few;  // Spares most calls an allocation.
    std::vector<const TensorView*> many(kinds.size() > few.size() ? kinds.size() : 0);
    const std::span views(many.empty() ? few.data() : many.data(), kinds.size());
    ElementwisePlan planned(std::move(kinds), in[0].size());

    const Device device = cpu_only || in[0].empty() ? Device{} : in[0][0].device();
    ListOverlapCheck overlap(op);
    for (std::size_t i = 0; i < in[0].size(); ++i) {
      for (std::size_t k = 0, next = outputs.size(); k < in.size(); ++k) {
        if (in[k][i].device() != device) refuse_device(name(inputs[k], i), in[k][i]);
        if (inputs[k].read) views[next++] = &in[k][i];
      }
      const Dims& elements = shape(i);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        const auto output = [&](const Dims& stored) -> const TensorView* {
          const DType dtype = outputs[k].dtype;
          if (!results.empty()) {
            return &results[k].emplace_back(allocate_on(op, device, dtype, stored, context));
          }
          if (out[k][i].device() != device) refuse_device(name(outputs[k], i), out[k][i]);
          check_output(op, name(outputs[k], i), out[k][i], dtype, stored);
          overlap.add_output(name(outputs[k], i), out[k][i]);
          return &out[k][i];
        };
        views[k] = outputs[k].packed ? output(packed_shape(elements)) : output(elements);
      }
      planned.add(elements, views);
    }

    overlap.check_outputs();
    for (std::size_t k = 0; k < in.size() && results.empty(); ++k) {
      const auto same_list = [&](List list) { return list.data() == in[k].data(); };
      if (std::any_of(out.begin(), out.end(), same_list)) continue;
      for (std::size_t i = 0; i < in[k].size(); ++i) {
        overlap.check_input(name(inputs[k], i), in[k][i]);
      }
    }
    return planned;
  }

 private:
  void check_lengths(const char* what, std::span<const Parameter> parameters,
                     std::span<const List> lists) const {
    if (lists.size() != parameters.size()) {
      fail_value(op, "the number of ", what, " is ", lists.size(), ", expected ",
                 parameters.size());
    }
    for (std::size_t k = 0; k < lists.size(); ++k) {
      if (lists[k].size() == in[0].size()) continue;
      fail_value(op, parameters[k].name, " has ", lists[k].size(), " tensors but ", inputs[0].name,
                 " has ", in[0].size());
    }
  }

  void refuse_device(Name label, const TensorView& tensor) const {
    if (cpu_only) require_cpu(op, label, tensor);
    check_same_device(op, label, tensor, name(inputs[0], 0), in[0][0]);
  }
};

}  // namespace lanewise::detail

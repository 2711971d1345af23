#pragma once

// lanewise.ascendc.load compiles an operator project's host file with this header, and runs its
// tiling function through these C functions.

#include "register/op_def_registry.h"

#pragma GCC visibility push(default)
extern "C" {

// Calls `sink` for each operator, and then for each of its inputs, outputs and attributes. The
// `details` are a tensor's dtypes as bytes, or the name of an attribute's type.
[[gnu::used]] inline void lanewise_operators(void (*sink)(const char* role, const char* name,
                                                          int option, const void* details,
                                                          std::size_t bytes)) {
  for (const ops::OpDef& def : ops::OpDef::registered()) {
    sink("operator", def.op_type.c_str(), def.op_core.tiling != nullptr ? 1 : 0, "", 0);
    for (const ops::OpParamDef& input : def.op_inputs)
      sink("input", input.name.c_str(), input.option, input.types.data(), input.types.size());
    for (const ops::OpParamDef& output : def.op_outputs)
      sink("output", output.name.c_str(), output.option, output.types.data(), output.types.size());
    for (const ops::OpAttrDef& attr : def.op_attrs)
      sink("attr", attr.name.c_str(), attr.is_required ? ops::REQUIRED : ops::OPTIONAL, attr.type,
           std::strlen(attr.type));
  }
}

[[gnu::used]] inline gert::TilingContext* lanewise_open(const char* op_type) {
  return new gert::TilingContext(op_type);
}

[[gnu::used]] inline void lanewise_close(gert::TilingContext* context) { delete context; }

// The parameters are the inputs, and then the outputs.
[[gnu::used]] inline void lanewise_add_tensor(gert::TilingContext* context, std::size_t parameter,
                                              int type, const std::int64_t* shape, std::size_t rank,
                                              const void* data) {
  const std::size_t inputs = context->inputs.size();
  (parameter < inputs ? context->inputs[parameter] : context->outputs[parameter - inputs])
      .emplace_back(static_cast<ge::DataType>(type), gert::Shape(std::vector(shape, shape + rank)),
                    data);
}

// `words` has at least `size` elements, and holds the values back to back.
[[gnu::used]] inline void lanewise_set_attr(gert::TilingContext* context, std::size_t index,
                                            const std::int64_t* words, std::size_t size) {
  context->attrs.values[index] = {words, size};
}

// Gives `sink` the plan, or why there is none.
[[gnu::used]] inline void lanewise_run(gert::TilingContext* context,
                                       void (*sink)(const char* failure, std::uint32_t blocks,
                                                    std::uint64_t key, std::size_t workspace,
                                                    const void* tiling, std::size_t bytes)) {
  try {
    if (context->run() != ge::GRAPH_SUCCESS)
      throw std::runtime_error("it did not return GRAPH_SUCCESS");
    gert::TilingData& data = *context->GetRawTilingData();
    sink(nullptr, context->GetBlockDim(), context->GetTilingKey(), context->workspaces[0],
         data.GetData(), std::min(data.GetDataSize(), data.GetCapacity()));
  } catch (const std::exception& error) {
    sink(error.what(), 0, 0, 0, nullptr, 0);
  }
}
}
#pragma GCC visibility pop

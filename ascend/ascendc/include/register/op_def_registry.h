#pragma once

// An operator project's host file declares its operator with an OpDef, and plans each launch in a
// tiling function.

#include <stdexcept>

#include "lanewise/ascendc/graph.h"
#include "platform/platform_ascendc.h"
#include "register/tilingdata_base.h"

namespace gert {
class TilingContext;
}

namespace ops {

enum Option : std::uint8_t { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };

// Settings for the graph compiler have no effect here.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LANEWISE_IGNORED(Class, Name) \
  template <class... Values>          \
  Class& Name(const Values&...) {     \
    return *this;                     \
  }
// NOLINTEND(bugprone-macro-parentheses)

struct OpParamDef {
  OpParamDef& ParamType(Option kind) {
    option = kind;
    return *this;
  }
  OpParamDef& DataType(std::vector<ge::DataType> list) {
    types = std::move(list);
    return *this;
  }
  OpParamDef& Format(const std::vector<ge::Format>&) { return *this; }
  OpParamDef& FormatList(const std::vector<ge::Format>&) { return *this; }
  OpParamDef& UnknownShapeFormat(const std::vector<ge::Format>&) { return *this; }
  LANEWISE_IGNORED(OpParamDef, AutoContiguous)
  LANEWISE_IGNORED(OpParamDef, IgnoreContiguous)
  LANEWISE_IGNORED(OpParamDef, ValueDepend)

  std::string name;
  Option option = REQUIRED;
  std::vector<ge::DataType> types{};  ///< The operator takes the dtypes at any one index together.
};

struct OpAttrDef {
  OpAttrDef& AttrType(Option kind) {
    is_required = kind == REQUIRED;
    return *this;
  }
  OpAttrDef& Int(std::int64_t given = 0) { return hold("Int", &given, 1); }
  OpAttrDef& Float(float given = 0) { return hold("Float", &given, 1); }
  OpAttrDef& Bool(bool given = false) { return hold("Bool", &given, 1); }
  OpAttrDef& String(const char* given = "") { return hold("String", given, std::strlen(given)); }
  OpAttrDef& ListInt(const std::vector<std::int64_t>& given = {}) {
    return hold("ListInt", given.data(), given.size());
  }
  OpAttrDef& ListFloat(const std::vector<float>& given = {}) {
    return hold("ListFloat", given.data(), given.size());
  }

  template <class T>
  OpAttrDef& hold(const char* kind, const T* values, std::size_t size) {
    type = kind;
    value = {values, size};
    return *this;
  }

  std::string name;
  bool is_required = true;
  const char* type = "Int";
  gert::ContinuousVector value{};
};

struct OpAICoreConfig {
  LANEWISE_IGNORED(OpAICoreConfig, DynamicCompileStaticFlag)
  LANEWISE_IGNORED(OpAICoreConfig, DynamicFormatFlag)
  LANEWISE_IGNORED(OpAICoreConfig, DynamicRankSupportFlag)
  LANEWISE_IGNORED(OpAICoreConfig, DynamicShapeSupportFlag)
  LANEWISE_IGNORED(OpAICoreConfig, NeedCheckSupportFlag)
  LANEWISE_IGNORED(OpAICoreConfig, PrecisionReduceFlag)
  LANEWISE_IGNORED(OpAICoreConfig, ExtendCfgInfo)
};

struct OpAICoreDef {
  OpAICoreDef& SetTiling(ge::graphStatus (*function)(gert::TilingContext*)) {
    tiling = function;
    return *this;
  }
  LANEWISE_IGNORED(OpAICoreDef, AddConfig)

  ge::graphStatus (*tiling)(gert::TilingContext*) = nullptr;
};

class OpDef {
 public:
  explicit OpDef(const char* type) : op_type(type) {}

  OpParamDef& Input(const char* name) { return named(op_inputs, name); }
  OpParamDef& Output(const char* name) { return named(op_outputs, name); }
  OpAttrDef& Attr(const char* name) { return named(op_attrs, name); }
  OpAICoreDef& AICore() { return op_core; }
  OpDef& SetInferShape(ge::graphStatus (*)(gert::InferShapeContext*)) { return *this; }
  OpDef& SetInferDataType(ge::graphStatus (*)(gert::InferDataTypeContext*)) { return *this; }

  /// Returns the operators that OP_ADD has registered.
  static std::vector<OpDef>& registered() {
    static std::vector<OpDef> all;
    return all;
  }

  std::string op_type;
  std::vector<OpParamDef> op_inputs;
  std::vector<OpParamDef> op_outputs;
  std::vector<OpAttrDef> op_attrs;
  OpAICoreDef op_core;

 private:
  template <class T>
  static T& named(std::vector<T>& list, const char* name) {
    for (T& item : list) {
      if (item.name == name) return item;
    }
    // Declarations keep references to earlier items.
    list.reserve(256);
    return list.emplace_back(T{name});
  }
};

struct OpInferDef {
  LANEWISE_IGNORED(OpInferDef, InferShape)
  LANEWISE_IGNORED(OpInferDef, InferDataType)
};

#undef LANEWISE_IGNORED

}  // namespace ops

// NOLINTBEGIN(bugprone-macro-parentheses)
#define IMPL_OP_INFERSHAPE(Operator) \
  [[maybe_unused]] static const auto lanewise_inferred_##Operator = ::ops::OpInferDef()
#define OP_ADD(Operator, ...)                                          \
  [[maybe_unused]] static const auto& lanewise_registered_##Operator = \
      ::ops::OpDef::registered().emplace_back(Operator(#Operator))
// NOLINTEND(bugprone-macro-parentheses)

namespace gert {

/// Holds what a tiling function reads and decides. The lower-case members are Lanewise's own: fill
/// in `inputs` and `outputs`, change `attrs`, and call run().
class TilingContext {
 public:
  /// There is a list for each parameter. It is empty for an optional tensor that is left out.
  using Tensors = std::vector<std::vector<Tensor>>;

  explicit TilingContext(const std::string& op_type) {
    for (const ops::OpDef& def : ops::OpDef::registered()) {
      if (def.op_type == op_type) def_ = &def;
    }
    if (def_ == nullptr || def_->op_core.tiling == nullptr)
      throw std::invalid_argument("no operator " + op_type +
                                  " with a tiling function is registered");
    inputs.resize(def_->op_inputs.size());
    outputs.resize(def_->op_outputs.size());
    for (const ops::OpAttrDef& attr : def_->op_attrs) attrs.values.push_back(attr.value);
  }
  ge::graphStatus run() { return def_->op_core.tiling(this); }

  Tensors inputs;
  Tensors outputs;
  RuntimeAttrs attrs;
  std::vector<std::size_t> workspaces = std::vector<std::size_t>(16);

  // An index counts tensors, and an `ir_index` counts the parameters of the OpDef.
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define LANEWISE_GETTERS(Kind)                                                                   \
  const Tensor* GetInput##Kind(std::size_t index) const { return find(inputs, index); }          \
  const Tensor* GetOutput##Kind(std::size_t index) const { return find(outputs, index); }        \
  const Tensor* GetRequiredInput##Kind(std::size_t ir_index) const { return find(ir_index, 0); } \
  const Tensor* GetOptionalInput##Kind(std::size_t ir_index) const { return find(ir_index, 0); } \
  const Tensor* GetDynamicInput##Kind(std::size_t ir_index, std::size_t index) const {           \
    return find(ir_index, index);                                                                \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  LANEWISE_GETTERS(Shape)
  LANEWISE_GETTERS(Tensor)
  LANEWISE_GETTERS(Desc)
#undef LANEWISE_GETTERS

  const RuntimeAttrs* GetAttrs() const { return &attrs; }
  const char* GetNodeName() const { return def_->op_type.c_str(); }
  const char* GetNodeType() const { return def_->op_type.c_str(); }
  fe::PlatFormInfos* GetPlatformInfo() const { return &platform_; }

  TilingData* GetRawTilingData() { return &data_; }
  template <class T>
  T* GetTilingData() {
    if (sizeof(T) > data_.GetCapacity()) return nullptr;
    data_.SetDataSize(sizeof(T));
    return static_cast<T*>(data_.GetData());
  }
  std::size_t* GetWorkspaceSizes(std::size_t count) {
    return count <= workspaces.size() ? workspaces.data() : nullptr;
  }

  std::uint32_t GetBlockDim() const { return blocks_; }
  ge::graphStatus SetBlockDim(std::uint32_t blocks) {
    blocks_ = blocks;
    return ge::GRAPH_SUCCESS;
  }
  std::uint64_t GetTilingKey() const { return key_; }
  ge::graphStatus SetTilingKey(std::uint64_t key) {
    key_ = key;
    return ge::GRAPH_SUCCESS;
  }
  ge::graphStatus SetNeedAtomic(bool) { return ge::GRAPH_SUCCESS; }
  ge::graphStatus SetScheduleMode(std::uint32_t) { return ge::GRAPH_SUCCESS; }

 private:
  static const Tensor* find(const Tensors& lists, std::size_t index) {
    for (const std::vector<Tensor>& list : lists) {
      if (index < list.size()) return &list[index];
      index -= list.size();
    }
    return nullptr;
  }
  const Tensor* find(std::size_t ir_index, std::size_t index) const {
    return ir_index < inputs.size() && index < inputs[ir_index].size() ? &inputs[ir_index][index]
                                                                       : nullptr;
  }

  const ops::OpDef* def_ = nullptr;
  mutable fe::PlatFormInfos platform_;
  TilingData data_;
  std::uint32_t blocks_ = 0;
  std::uint64_t key_ = 0;
};

}  // namespace gert

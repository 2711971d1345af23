#pragma once

// These types describe an operator's tensors and attributes to its host code. Kernels have macros
// named like the dtypes, so one file cannot include both this header and kernel_operator.h.

// Operator projects rely on this header for the standard ones.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "acl/acl.h"

namespace ge {

using graphStatus = std::uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0;
constexpr graphStatus GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649;

// The values are those of aclDataType and aclFormat.
// clang-format off
enum DataType : std::uint8_t {
  DT_FLOAT = 0, DT_FLOAT16 = 1, DT_INT8 = 2, DT_INT32 = 3, DT_UINT8 = 4, DT_INT16 = 6,
  DT_UINT16 = 7, DT_UINT32 = 8, DT_INT64 = 9, DT_UINT64 = 10, DT_DOUBLE = 11, DT_BOOL = 12,
  DT_COMPLEX64 = 16, DT_COMPLEX128 = 17, DT_BF16 = 27, DT_UNDEFINED = 28
};
enum Format : std::uint8_t {
  FORMAT_NCHW = 0, FORMAT_NHWC = 1, FORMAT_ND = 2, FORMAT_NC1HWC0 = 3, FORMAT_FRACTAL_NZ = 29,
  FORMAT_NCDHW = 30, FORMAT_NCL = 47
};
// clang-format on

inline int GetSizeByDataType(DataType type) {
  return static_cast<int>(aclDataTypeSize(static_cast<aclDataType>(type)));
}

}  // namespace ge

namespace gert {

class Shape {
 public:
  static constexpr std::size_t kMaxDimNum = 25;
  static constexpr std::int64_t kInvalidDimValue = std::numeric_limits<std::int64_t>::min();

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> lengths) : lengths_(lengths) {}
  explicit Shape(std::vector<std::int64_t> lengths) : lengths_(std::move(lengths)) {}

  std::size_t GetDimNum() const { return lengths_.size(); }
  bool IsScalar() const { return lengths_.empty(); }
  std::int64_t GetDim(std::size_t axis) const {
    return axis < lengths_.size() ? lengths_[axis] : 0;
  }
  std::int64_t GetShapeSize() const {
    std::int64_t size = 1;
    for (const std::int64_t length : lengths_) size *= length;
    return size;
  }
  std::int64_t operator[](std::size_t axis) const { return GetDim(axis); }
  std::int64_t& operator[](std::size_t axis) { return lengths_.at(axis); }
  bool operator==(const Shape& other) const { return lengths_ == other.lengths_; }
  bool operator!=(const Shape& other) const { return lengths_ != other.lengths_; }

  void SetDimNum(std::size_t rank) { lengths_.resize(rank); }
  void SetDim(std::size_t axis, std::int64_t length) {
    lengths_.resize(std::max(lengths_.size(), axis + 1));
    lengths_[axis] = length;
  }
  Shape& AppendDim(std::int64_t length) {
    lengths_.push_back(length);
    return *this;
  }

 private:
  std::vector<std::int64_t> lengths_;
};

/// One class describes a tensor here, so it also stands for its shapes and its compile-time
/// description. Every tensor has the format ND.
class Tensor {
 public:
  Tensor(ge::DataType type, Shape shape, const void* data = nullptr)
      : type_(type), shape_(std::move(shape)), data_(data) {}

  const Shape& GetStorageShape() const { return shape_; }
  const Shape& GetOriginShape() const { return shape_; }
  std::int64_t GetShapeSize() const { return shape_.GetShapeSize(); }
  ge::DataType GetDataType() const { return type_; }
  ge::Format GetStorageFormat() const { return ge::FORMAT_ND; }
  ge::Format GetOriginFormat() const { return ge::FORMAT_ND; }
  template <class T>
  const T* GetData() const {
    return static_cast<const T*>(data_);
  }

 private:
  ge::DataType type_;
  Shape shape_;
  const void* data_;
};
using StorageShape = Tensor;
using CompileTimeTensorDesc = Tensor;

class ContinuousVector {
 public:
  ContinuousVector() = default;
  template <class T>
  ContinuousVector(const T* values, std::size_t size) : size_(size), words_(size + 1) {
    std::copy_n(values, size, reinterpret_cast<T*>(words_.data()));
  }

  std::size_t GetSize() const { return size_; }
  const void* GetData() const { return words_.data(); }

 private:
  std::size_t size_ = 0;
  std::vector<std::int64_t> words_{0};
};

template <class T>
struct TypedContinuousVector : ContinuousVector {
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): the interface has both.
  const T* GetData() const { return static_cast<const T*>(ContinuousVector::GetData()); }
};

class RuntimeAttrs {
 public:
  std::size_t GetAttrNum() const { return values.size(); }
  /// An integer attribute has 64 bits, of which a narrower T reads the low ones.
  template <class T>
  const T* GetAttrPointer(std::size_t index) const {
    if (index >= values.size()) return nullptr;
    if constexpr (std::is_base_of_v<ContinuousVector, T>) {
      return static_cast<const T*>(&values[index]);
    } else {
      return static_cast<const T*>(values[index].GetData());
    }
  }
  auto GetInt(std::size_t index) const { return GetAttrPointer<std::int64_t>(index); }
  auto GetFloat(std::size_t index) const { return GetAttrPointer<float>(index); }
  auto GetBool(std::size_t index) const { return GetAttrPointer<bool>(index); }
  auto GetStr(std::size_t index) const { return GetAttrPointer<char>(index); }
  auto GetListInt(std::size_t index) const {
    return GetAttrPointer<TypedContinuousVector<std::int64_t>>(index);
  }
  auto GetListFloat(std::size_t index) const {
    return GetAttrPointer<TypedContinuousVector<float>>(index);
  }

  std::vector<ContinuousVector> values;  ///< A single value is a list of one.
};

class TilingData {
 public:
  void* GetData() { return words_.data(); }
  std::size_t GetCapacity() const { return words_.size() * sizeof(words_[0]); }
  std::size_t GetDataSize() const { return size_; }
  void SetDataSize(std::size_t bytes) { size_ = bytes; }

 private:
  std::vector<std::uint64_t> words_ = std::vector<std::uint64_t>(8 << 10);
  std::size_t size_ = 0;
};

// Shapes and dtypes are not inferred, since the caller brings the outputs. These two classes only
// let the functions that infer them compile.
struct InferShapeContext {
  const Shape* GetInputShape(std::size_t) const { return nullptr; }
  const Shape* GetRequiredInputShape(std::size_t) const { return nullptr; }
  const Shape* GetOptionalInputShape(std::size_t) const { return nullptr; }
  const Shape* GetDynamicInputShape(std::size_t, std::size_t) const { return nullptr; }
  const Tensor* GetInputTensor(std::size_t) const { return nullptr; }
  const Tensor* GetInputDesc(std::size_t) const { return nullptr; }
  Shape* GetOutputShape(std::size_t) { return nullptr; }
  const RuntimeAttrs* GetAttrs() const { return nullptr; }
  const char* GetNodeName() const { return ""; }
};

struct InferDataTypeContext {
  ge::DataType GetInputDataType(std::size_t) const { return ge::DT_UNDEFINED; }
  ge::DataType GetRequiredInputDataType(std::size_t) const { return ge::DT_UNDEFINED; }
  ge::graphStatus SetOutputDataType(std::size_t, ge::DataType) { return ge::GRAPH_SUCCESS; }
  const RuntimeAttrs* GetAttrs() const { return nullptr; }
};

}  // namespace gert

namespace ge {
using gert::Shape;
}

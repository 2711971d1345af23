#include "descriptors.h"

#include <algorithm>
#include <cstring>

#include "runtime.h"
#include "types.h"

namespace lanewise::ascend {
namespace {

Dims copy_dims(Name name, const std::int64_t* values, std::uint64_t count) {
  if (count > 0) check_not_null(name, values);
  Dims dims(std::span(values, count));
  if (std::any_of(dims.begin(), dims.end(), [](std::int64_t value) { return value < 0; })) {
    fail(ACL_ERROR_INVALID_PARAM, name, " is ", dims, ", expected no negative value");
  }
  return dims;
}

// Fills in `elements` and `reach`, and the strides if there are none.
void measure(Descriptor& tensor) {
  const auto multiply_add = [&](std::int64_t a, std::int64_t b, std::int64_t c) {
    if (__builtin_mul_overflow(a, b, &a) || __builtin_add_overflow(a, c, &a)) {
      fail(ACL_ERROR_INVALID_PARAM, "the extent of a tensor of shape ", tensor.shape, " overflows");
    }
    return a;
  };
  const int width = size_of(to_dtype(tensor.type));
  const bool contiguous = tensor.strides.empty();
  if (contiguous) tensor.strides = tensor.shape;
  tensor.elements = 1;
  std::int64_t last = tensor.offset;
  for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
    if (contiguous) tensor.strides[axis] = tensor.elements;
    tensor.elements = multiply_add(tensor.elements, tensor.shape[axis], 0);
    last = multiply_add(tensor.strides[axis], tensor.shape[axis] - 1, last);
  }
  tensor.reach = tensor.elements == 0 ? 0 : multiply_add(last, width, width);
}

// Returns the handle that `make(runtime)` gives, or null.
template <class Handle, class Make>
Handle* create(const char* function, const Make& make) {
  void* handle = nullptr;
  enter(function, [&](Runtime& runtime) { handle = make(runtime); });
  return static_cast<Handle*>(handle);
}

aclnnStatus get_dims(const char* function, const aclTensor* tensor, Dims Descriptor::*member,
                     std::int64_t** values, std::uint64_t* count) {
  return enter<Codes::aclnn>(function, [&](Runtime& runtime) {
    const Dims& dims = runtime.tensors.at("tensor", tensor).*member;
    check_not_null("the pointer for the array", values);
    check_not_null("the pointer for its length", count);
    *values = new std::int64_t[dims.size()];
    std::copy(dims.begin(), dims.end(), *values);
    *count = dims.size();
  });
}

}  // namespace

TensorView Descriptor::view(Name name, const Heap& heap, Uses& uses) const {
  heap.check(name, data, reach, uses);
  const DType dtype = to_dtype(type);
  void* first = elements == 0 ? data : static_cast<std::byte*>(data) + offset * size_of(dtype);
  return {first, dtype, shape, strides};
}

}  // namespace lanewise::ascend

using namespace lanewise::ascend;

aclTensor* aclCreateTensor(const int64_t* viewDims, uint64_t viewDimsNum, aclDataType dataType,
                           const int64_t* stride, int64_t offset, aclFormat format,
                           const int64_t* storageDims, uint64_t storageDimsNum, void* tensorData) {
  return create<aclTensor>(__func__, [&](Runtime& runtime) {
    if (offset < 0) fail(ACL_ERROR_INVALID_PARAM, "offset is ", offset, ", expected 0 or more");
    Descriptor tensor{.data = tensorData,
                      .type = dataType,
                      .format = format,
                      .shape = copy_dims("viewDims", viewDims, viewDimsNum),
                      .strides = copy_dims("stride", stride, stride == nullptr ? 0 : viewDimsNum),
                      .offset = offset};
    // Programs often pass an inexact storageDims, so a view is checked against its block instead.
    copy_dims("storageDims", storageDims, storageDimsNum);
    measure(tensor);
    return runtime.tensors.add(std::move(tensor));
  });
}

aclScalar* aclCreateScalar(void* value, aclDataType dataType) {
  return create<aclScalar>(__func__, [&](Runtime& runtime) {
    check_not_null("value", value);
    Number number{dataType};
    std::memcpy(number.bytes.data(), value, lanewise::size_of(to_dtype(dataType)));
    return runtime.scalars.add(number);
  });
}

aclTensorList* aclCreateTensorList(const aclTensor* const* value, uint64_t size) {
  return create<aclTensorList>(__func__, [&](Runtime& runtime) {
    if (size > 0) check_not_null("value", value);
    for (std::uint64_t i = 0; i < size; ++i) runtime.tensors.at(Name("value", i), value[i]);
    return runtime.lists.add({value, value + size});
  });
}

aclnnStatus aclDestroyTensor(const aclTensor* tensor) {
  return enter<Codes::aclnn>(__func__,
                             [&](Runtime& runtime) { runtime.tensors.take("tensor", tensor); });
}

aclnnStatus aclDestroyScalar(const aclScalar* scalar) {
  return enter<Codes::aclnn>(__func__,
                             [&](Runtime& runtime) { runtime.scalars.take("scalar", scalar); });
}

aclnnStatus aclDestroyTensorList(const aclTensorList* list) {
  return enter<Codes::aclnn>(__func__, [&](Runtime& runtime) {
    const std::vector<const aclTensor*> members = runtime.lists.take("list", list);
    auto& live = runtime.tensors.all();
    const auto dead = std::find_if(members.begin(), members.end(),
                                   [&](const aclTensor* tensor) { return !live.contains(tensor); });
    for (const aclTensor* tensor : members) live.erase(tensor);
    if (dead != members.end()) {
      fail(ACL_ERROR_INVALID_RESOURCE_HANDLE, Name("list", dead - members.begin()),
           " was already destroyed; a list owns its tensors and destroys them itself");
    }
  });
}

aclnnStatus aclGetViewShape(const aclTensor* tensor, int64_t** viewDims, uint64_t* viewDimsNum) {
  return get_dims(__func__, tensor, &Descriptor::shape, viewDims, viewDimsNum);
}

aclnnStatus aclGetViewStrides(const aclTensor* tensor, int64_t** strides, uint64_t* stridesNum) {
  return get_dims(__func__, tensor, &Descriptor::strides, strides, stridesNum);
}

aclnnStatus aclGetDataType(const aclTensor* tensor, aclDataType* dataType) {
  return enter<Codes::aclnn>(__func__, [&](Runtime& runtime) {
    check_not_null("dataType", dataType);
    *dataType = runtime.tensors.at("tensor", tensor).type;
  });
}

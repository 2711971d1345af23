#include "bindings/torch_stable.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <memory>
#include <string>

namespace lanewise::python {
namespace {

// Each function returns 0 on success.
template <class Result>
using Getter = std::int32_t (*)(void* tensor, Result* result);

class StableApi {
  void* library_ = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);

  template <class Function>
  Function find(const char* name) {
    void* const symbol = library_ != nullptr ? dlsym(library_, name) : nullptr;
    complete = complete && symbol != nullptr;
    return reinterpret_cast<Function>(symbol);
  }

  // The numbers of PyTorch's enumerators are not stable, so a function returns each of them.
  std::int32_t constant(const std::string& name) {
    const auto function = find<std::int32_t (*)()>(name.c_str());
    return function != nullptr ? function() : -1;
  }

 public:
  StableApi() {
    for (std::size_t i = 0; i < dtypes.size(); ++i) {
      dtypes[i] = constant(std::string("aoti_torch_dtype_") + name_of(static_cast<DType>(i)));
    }
  }

  bool complete = true;
  Getter<void*> from_python = find<Getter<void*>>("torch_tensor_from_pyobject");
  std::int32_t (*release)(void*) = find<decltype(release)>("aoti_torch_delete_tensor_object");
  Getter<bool> has_storage = find<Getter<bool>>("torch_has_storage");
  Getter<bool> is_neg = find<Getter<bool>>("torch_is_neg");
  Getter<std::int32_t> device_type = find<Getter<std::int32_t>>("aoti_torch_get_device_type");
  Getter<std::int32_t> layout = find<Getter<std::int32_t>>("aoti_torch_get_layout");
  Getter<std::int32_t> dtype = find<Getter<std::int32_t>>("aoti_torch_get_dtype");
  Getter<std::int64_t> rank = find<Getter<std::int64_t>>("aoti_torch_get_dim");
  Getter<std::int64_t*> sizes = find<Getter<std::int64_t*>>("aoti_torch_get_sizes");
  Getter<std::int64_t*> strides = find<Getter<std::int64_t*>>("aoti_torch_get_strides");
  Getter<void*> data = find<Getter<void*>>("aoti_torch_get_data_ptr");
  Getter<std::int64_t> offset = find<Getter<std::int64_t>>("aoti_torch_get_storage_offset");
  std::int32_t cpu = constant("aoti_torch_device_type_cpu");
  std::int32_t strided = constant("aoti_torch_layout_strided");
  // These are PyTorch's numbers for the real dtypes, in the order of DType.
  std::array<std::int32_t, static_cast<int>(DType::float64) + 1> dtypes{};
};

}  // namespace

std::optional<PlainTensor> describe_plain_tensor(nb::handle tensor) {
  static const StableApi api;
  void* handle = nullptr;
  if (!api.complete || api.from_python(tensor.ptr(), &handle) != 0) return std::nullopt;
  const std::unique_ptr<void, decltype(api.release)> owner(handle, api.release);
  const auto is = [&]<class T>(Getter<T> get, T wanted) {
    T value{};
    return get(handle, &value) == 0 && value == wanted;
  };

  std::int32_t code = 0;
  std::int64_t rank = 0;
  std::int64_t* sizes = nullptr;
  std::int64_t* strides = nullptr;
  void* data = nullptr;
  std::int64_t offset = 0;
  const bool plain = is(api.device_type, api.cpu) && is(api.layout, api.strided) &&
                     is(api.has_storage, true) && is(api.is_neg, false) &&
                     api.dtype(handle, &code) == 0 && api.rank(handle, &rank) == 0 &&
                     api.sizes(handle, &sizes) == 0 && api.strides(handle, &strides) == 0 &&
                     api.data(handle, &data) == 0 && api.offset(handle, &offset) == 0;
  const auto dtype = std::find(api.dtypes.rbegin(), api.dtypes.rend(), code);
  if (!plain || dtype == api.dtypes.rend()) return std::nullopt;
  const auto type = static_cast<DType>(api.dtypes.rend() - dtype - 1);
  // A tensor whose storage has no memory is described as its offset from null.
  if (data == nullptr || reinterpret_cast<std::intptr_t>(data) == offset * size_of(type)) {
    return std::nullopt;
  }
  return PlainTensor{data, type, std::span(sizes, rank), std::span(strides, rank)};
}

}  // namespace lanewise::python

#include <array>
#include <bit>
#include <memory>

#include "bindings/interop.h"

namespace lanewise::python {
namespace {

constexpr const char* kLegacyName = "dltensor";
constexpr const char* kVersionedName = "dltensor_versioned";

// The entries are in the order of DType.
constexpr std::array<dlpack::DataType, 15> kDataTypes{{
    {dlpack::kBool, 8, 1},
    {dlpack::kInt, 8, 1},
    {dlpack::kInt, 16, 1},
    {dlpack::kInt, 32, 1},
    {dlpack::kInt, 64, 1},
    {dlpack::kUnsigned, 8, 1},
    {dlpack::kUnsigned, 16, 1},
    {dlpack::kUnsigned, 32, 1},
    {dlpack::kUnsigned, 64, 1},
    {dlpack::kFloat, 16, 1},
    {dlpack::kBFloat, 16, 1},
    {dlpack::kFloat, 32, 1},
    {dlpack::kFloat, 64, 1},
    {dlpack::kComplex, 64, 1},
    {dlpack::kComplex, 128, 1},
}};

DType dtype_from(const Argument& argument, dlpack::DataType type) {
  for (std::size_t i = kDataTypes.size(); i-- > 0;) {
    if (std::bit_cast<std::uint32_t>(kDataTypes[i]) == std::bit_cast<std::uint32_t>(type))
      return static_cast<DType>(i);
  }
  if (argument.usage.bits_only && type.lanes == 1 && type.bits % 8 == 0) {
    if (const auto dtype = dtype_of_width(type.bits / 8)) return *dtype;
  }
  detail::fail_type(argument.op, argument.name, " has an unsupported dtype (", type.bits,
                    " bits, DLPack code ", type.code, ")");
}

Device device_from(const Argument& argument, const dlpack::Tensor& tensor) {
  if (tensor.device_type == dlpack::kCpu || tensor.device_type == dlpack::kCudaPinnedHost)
    return {};
  if (tensor.device_type == dlpack::kCuda) return {DeviceType::cuda, tensor.device_index};
  detail::fail_runtime(argument.op, argument.name, " is on an unsupported device (DLPack type ",
                       tensor.device_type, "); move it to the CPU first");
}

const dlpack::VersionedTensor* versioned_in(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kVersionedName) == 0) return nullptr;
  return static_cast<dlpack::VersionedTensor*>(PyCapsule_GetPointer(capsule.ptr(), kVersionedName));
}

// This holds an exported result. Consumers may call the deleter on any thread, without the GIL.
template <class Managed>
struct Export {
  Managed managed{};
  std::shared_ptr<void> owner;
  Dims shape;
  Dims strides;

  static Managed* make(const Tensor& tensor, dlpack::DataType dtype) {
    auto* self = new Export{{}, tensor.owner(), tensor.shape(), tensor.byte_strides()};
    for (std::int64_t& stride : self->strides) stride /= size_of(tensor.dtype());
    const bool cuda = tensor.device().type == DeviceType::cuda;
    self->managed.tensor = {tensor.data(),
                            cuda ? dlpack::kCuda : dlpack::kCpu,
                            tensor.device().index,
                            static_cast<std::int32_t>(tensor.rank()),
                            dtype,
                            self->shape.begin(),
                            self->strides.begin(),
                            0};
    self->managed.context = self;
    self->managed.deleter = [](Managed* managed) { delete static_cast<Export*>(managed->context); };
    return &self->managed;
  }
};

// A consumer renames the capsule, and then calls the deleter itself.
void destroy_unconsumed(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kLegacyName) == 0) return;
  auto* managed = static_cast<dlpack::LegacyTensor*>(PyCapsule_GetPointer(capsule, kLegacyName));
  managed->deleter(managed);
}

}  // namespace

std::optional<DType> dtype_of_width(std::int64_t bytes) {
  using enum DType;
  for (const DType dtype : {uint8, uint16, uint32, uint64, complex128}) {
    if (size_of(dtype) == bytes) return dtype;
  }
  return std::nullopt;
}

TensorView view_of(const Argument& argument, const dlpack::Tensor& tensor) {
  const auto dims = [&](const std::int64_t* values) {
    return values == nullptr ? Dims() : Dims(std::span(values, tensor.rank));
  };
  void* data =
      tensor.data == nullptr ? nullptr : static_cast<char*>(tensor.data) + tensor.byte_offset;
  return {data, dtype_from(argument, tensor.dtype), dims(tensor.shape), dims(tensor.strides),
          device_from(argument, tensor)};
}

const dlpack::Tensor& tensor_in(nb::handle capsule) {
  if (const auto* versioned = versioned_in(capsule)) {
    if (versioned->version.major != 1) throw nb::buffer_error("unsupported DLPack version");
    return versioned->tensor;
  }
  void* legacy = PyCapsule_GetPointer(capsule.ptr(), kLegacyName);
  if (legacy == nullptr) throw nb::python_error();
  return static_cast<dlpack::LegacyTensor*>(legacy)->tensor;
}

TensorArg from_dlpack(const Argument& argument, nb::handle producer) {
  nb::object capsule;
  try {
    capsule = producer.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0));
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = producer.attr("__dlpack__")();
  }
  if (!PyCapsule_CheckExact(capsule.ptr())) {  // The proxies of torch.fx claim every attribute.
    detail::fail_type(argument.op, argument.name, " is of type ", Py_TYPE(producer.ptr())->tp_name,
                      ", whose __dlpack__() gave no tensor; under torch.fx.symbolic_trace, call "
                      "this from a function that is marked with torch.fx.wrap");
  }
  // The result is a NumPy array, which needs a dtype that we can name.
  TensorView view = view_of({argument.op, argument.name, {}}, tensor_in(capsule));
  if (view.device().type != DeviceType::cpu) {
    detail::fail_runtime(argument.op, argument.name, " is on ", view.device(),
                         ", where only PyTorch tensors are supported; wrap it with "
                         "torch.from_dlpack(), or move it to the CPU first");
  }
  // Without flags the producer may be immutable, and a write to a copy would be lost.
  const auto* versioned = versioned_in(capsule);
  if (versioned == nullptr || (versioned->flags & (dlpack::kReadOnly | dlpack::kCopied)) != 0) {
    view = view.read_only();
  }
  return {std::move(view), std::move(capsule), Framework::numpy};
}

dlpack::DataType dlpack_dtype(DType dtype) { return kDataTypes[static_cast<std::size_t>(dtype)]; }

dlpack::VersionedTensor* to_dlpack(const Tensor& tensor, dlpack::DataType dtype) {
  auto* managed = Export<dlpack::VersionedTensor>::make(tensor, dtype);
  managed->version = {1, 0};
  return managed;
}

nb::object to_dlpack_capsule(const Tensor& tensor, dlpack::DataType dtype) {
  auto* managed = Export<dlpack::LegacyTensor>::make(tensor, dtype);
  PyObject* capsule = PyCapsule_New(managed, kLegacyName, destroy_unconsumed);
  if (capsule == nullptr) {
    managed->deleter(managed);
    throw nb::python_error();
  }
  return nb::steal(capsule);
}

}  // namespace lanewise::python

#include "bindings/interop.h"

// Built against NumPy 2, this runs on 1.26 as well.
#define NPY_NO_DEPRECATED_API NPY_1_25_API_VERSION
#define NPY_TARGET_VERSION NPY_1_25_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <cstring>
#include <memory>

namespace lanewise::python {
namespace {

// The entries are in the order of DType. bfloat16 comes from ml_dtypes.
constexpr std::array<int, 15> kTypeNumbers{NPY_BOOL,    NPY_INT8,      NPY_INT16,     NPY_INT32,
                                           NPY_INT64,   NPY_UINT8,     NPY_UINT16,    NPY_UINT32,
                                           NPY_UINT64,  NPY_FLOAT16,   NPY_NOTYPE,    NPY_FLOAT32,
                                           NPY_FLOAT64, NPY_COMPLEX64, NPY_COMPLEX128};

constexpr const char* kResult = "lanewise.result";  // This names the capsule that owns a result.

PyArrayObject* as_array(nb::handle object) {
  return reinterpret_cast<PyArrayObject*>(object.ptr());
}

std::optional<DType> known_dtype(PyArrayObject* array) {
  int number = PyArray_TYPE(array);
  if (number == NPY_LONGLONG) number = NPY_INT64;
  if (number == NPY_ULONGLONG) number = NPY_UINT64;
  for (std::size_t i = 0; i < kTypeNumbers.size(); ++i) {
    if (kTypeNumbers[i] == number) return static_cast<DType>(i);
  }
  if (std::strcmp(PyArray_DESCR(array)->typeobj->tp_name, "ml_dtypes.bfloat16") == 0 ||
      std::strcmp(PyArray_DESCR(array)->typeobj->tp_name, "bfloat16") == 0) {
    return DType::bfloat16;
  }
  return std::nullopt;
}

DType dtype_from(const Argument& argument, PyArrayObject* array) {
  const bool bits_only = argument.usage.bits_only;
  std::optional<DType> dtype = known_dtype(array);
  if (!dtype && bits_only && (PyArray_ISNUMBER(array) || PyArray_ISUSERDEF(array)) &&
      !PyDataType_REFCHK(PyArray_DESCR(array))) {
    dtype = dtype_of_width(PyArray_ITEMSIZE(array));
  }
  if (dtype && (bits_only || PyArray_ISNOTSWAPPED(array))) return *dtype;
  const nb::str name(nb::handle(reinterpret_cast<PyObject*>(PyArray_DESCR(array))));
  detail::fail_type(argument.op, argument.name, " has dtype ", name.c_str(),
                    dtype ? ", which is not in this machine's byte order; convert it with astype"
                          : ", which is not supported");
}

nb::object descriptor_for(DType dtype) {
  if (dtype == DType::bfloat16) {
    return nb::module_::import_("numpy").attr("dtype")(
        nb::module_::import_("ml_dtypes").attr("bfloat16"));
  }
  return nb::steal(reinterpret_cast<PyObject*>(
      PyArray_DescrFromType(kTypeNumbers[static_cast<std::size_t>(dtype)])));
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_numpy_array(nb::handle object) { return PyArray_Check(object.ptr()); }

bool is_numpy_scalar(nb::handle object) { return PyArray_IsScalar(object.ptr(), Generic); }

nb::handle numpy_lender(nb::handle array) {
  PyObject* owner = array.ptr();
  while (owner != nullptr && (PyArray_Check(owner) || PyMemoryView_Check(owner))) {
    owner = PyArray_Check(owner) ? PyArray_BASE(as_array(owner)) : PyMemoryView_GET_BASE(owner);
  }
  const bool allocated = owner == nullptr || PyCapsule_IsValid(owner, kResult) != 0 ||
                         PyBytes_Check(owner) || PyByteArray_Check(owner);
  return allocated ? nullptr : owner;
}

TensorArg from_numpy(const Argument& argument, nb::handle object) {
  if (!PyArray_CheckExact(object.ptr()) && nb::hasattr(object, "_mask")) {
    detail::fail_type(argument.op, argument.name,
                      " is a masked array, whose mask would be lost; pass its filled() values");
  }
  PyArrayObject* array = as_array(object);
  const std::size_t rank = PyArray_NDIM(array);
  TensorArg result{TensorView::from_byte_strides(PyArray_DATA(array), dtype_from(argument, array),
                                                 Dims(std::span(PyArray_DIMS(array), rank)),
                                                 Dims(std::span(PyArray_STRIDES(array), rank))),
                   nb::borrow(object), Framework::numpy};
  if (!PyArray_ISWRITEABLE(array)) result.view = result.view.read_only();
  return result;
}

nb::object to_numpy(const Tensor& tensor, nb::handle dtype_from) {
  using Owner = std::shared_ptr<void>;
  nb::capsule base(new Owner(tensor.owner()), kResult,
                   [](void* owner) noexcept { delete static_cast<Owner*>(owner); });
  nb::object descriptor =
      dtype_from.is_valid() && is_numpy_array(dtype_from)
          ? nb::borrow(reinterpret_cast<PyObject*>(PyArray_DESCR(as_array(dtype_from))))
          : descriptor_for(tensor.dtype());
  nb::object array = nb::steal(PyArray_NewFromDescr(
      &PyArray_Type, reinterpret_cast<PyArray_Descr*>(descriptor.release().ptr()),
      static_cast<int>(tensor.rank()), tensor.shape().begin(), tensor.byte_strides().begin(),
      tensor.data(), NPY_ARRAY_WRITEABLE, nullptr));
  if (!array.is_valid() || PyArray_SetBaseObject(as_array(array), base.release().ptr()) < 0) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace lanewise::python

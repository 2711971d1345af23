#include "bindings/mapped_memory.h"

#include <unistd.h>

#include "bindings/interop.h"
#include "core/file_mappings.h"

namespace lanewise::python {
namespace {

// Only the kernel can tell where PyTorch got memory that it did not allocate. The answer holds for
// as long as the storage lives.
bool torch_writes_to_a_file(const TensorView& view, nb::handle tensor) {
  const nb::object storage = tensor.attr("untyped_storage")();
  if (storage.attr("resizable")().is(Py_True)) return false;
  static PyObject* ordinary = nullptr;  // The GIL guards it, and it is never destroyed.
  if (ordinary == nullptr) {
    ordinary = nb::module_::import_("weakref").attr("WeakSet")().release().ptr();
  }
  if (PySequence_Contains(ordinary, storage.ptr()) == 1) return false;
  if (detail::FileMappings().in_file(view.as_mapped(), true)) return true;
  nb::handle(ordinary).attr("add")(storage);
  return false;
}

bool may_be_mapped(const TensorView& view, nb::handle object, bool written) {
  // The heap, which holds nearly all small tensors, lies below the mappings.
  if (view.device().type != DeviceType::cpu || view.size() == 0 || view.data() < sbrk(0)) {
    return false;
  }
  const nb::handle owner = is_numpy_array(object) ? numpy_lender(object) : object;
  if (!owner.is_valid()) return false;
  return !written || !is_torch_tensor(owner) || torch_writes_to_a_file(view, owner);
}

}  // namespace

void mark_if_mapped(TensorView& view, nb::handle object, bool written) {
  if (may_be_mapped(view, object, written)) view = std::move(view).as_mapped();
}

}  // namespace lanewise::python

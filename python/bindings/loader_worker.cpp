// PyTorch's DataLoader already runs a worker on each core, so there one thread is the default.

#include <unistd.h>

#include <cstdlib>

#include "bindings/arguments.h"

namespace lanewise::python {
namespace {

pid_t noticed_worker = 0;  // The GIL guards it.

bool in_loader_worker() {
  // Most calls ask this, so the names are made once. They are never destroyed.
  static PyObject* const module_name = PyUnicode_InternFromString("torch.utils.data");
  static PyObject* const function_name = PyUnicode_InternFromString("get_worker_info");
  // This imports nothing, since a worker has already loaded the module.
  const nb::object module = nb::borrow(PyDict_GetItem(PyImport_GetModuleDict(), module_name));
  if (!module.is_valid()) return false;
  const nb::object worker_info = nb::getattr(module, function_name, nb::none());
  return !worker_info.is_none() && !worker_info().is_none();
}

}  // namespace

void choose_threads(int threads) {
  if (in_loader_worker()) {
    noticed_worker = getpid();
    const char* const from_environment = std::getenv("LANEWISE_NUM_THREADS");
    if (threads == 0 && (from_environment == nullptr || *from_environment == '\0')) threads = 1;
  }
  set_num_threads(threads);
}

void notice_loader_worker() {
  if (in_loader_worker() && noticed_worker != getpid()) choose_threads(0);
}

}  // namespace lanewise::python

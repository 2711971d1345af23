#include "bindings/interop.h"
#include "bindings/testing/hooks.h"

namespace lanewise::python {

void bind_formats(nb::module_& module);
void bind_runtime(nb::module_& module);
void bind_compare(nb::module_& module);
void bind_foreach(nb::module_& module);
void bind_voxelize(nb::module_& module);
void bind_adam(nb::module_& module);
void bind_fuse(nb::module_& module);
void bind_pack(nb::module_& module);
void bind_boxes(nb::module_& module);
void bind_permute(nb::module_& module);
void bind_scatter(nb::module_& module);
void bind_segment(nb::module_& module);
void bind_quantize(nb::module_& module);
void bind_voxel_map(nb::module_& module);
void bind_sparse(nb::module_& module);
void bind_compress(nb::module_& module);

namespace {

void translate_error(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const Error& error) {
    PyErr_SetString(error.kind() == ErrorKind::invalid_value  ? PyExc_ValueError
                    : error.kind() == ErrorKind::invalid_type ? PyExc_TypeError
                                                              : PyExc_RuntimeError,
                    error.what());
  }
}

}  // namespace
}  // namespace lanewise::python

NB_MODULE(_core, module) {
  using namespace lanewise::python;
  import_numpy();
  // Tracers and compilers keep objects alive until the interpreter exits, which is no leak.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  module.def("is_tensor", is_tensor, nb::arg().none());
  bind_formats(module);
  bind_runtime(module);
  bind_compare(module);
  bind_foreach(module);
  bind_voxelize(module);
  bind_adam(module);
  bind_fuse(module);
  bind_pack(module);
  bind_boxes(module);
  bind_permute(module);
  bind_scatter(module);
  bind_segment(module);
  bind_quantize(module);
  bind_compress(module);
  bind_sparse(module);
  bind_voxel_map(module);
  bind_test_hooks(module);
}

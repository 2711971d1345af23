// These hooks let the tests choose the instruction set and the cache sizes, and see what ran. Only
// a checkout compiles this file; a wheel does not.

#include "bindings/testing/hooks.h"

#include <utility>

#include "bindings/interop.h"
#include "core/isa.h"
#include "core/machine.h"
#include "core/thread_watch.h"

namespace lanewise::python {
namespace {

Isa forced = Isa::automatic;  // The GIL guards it.

nb::tuple exchange_cache_sizes(std::int64_t l1, std::int64_t l2, std::int64_t last_level) {
  const detail::CacheSizes before = detail::cache_sizes();
  detail::set_cache_sizes({l1, l2, last_level});
  return nb::make_tuple(before.l1, before.l2, before.last_level);
}

// Allocates as a call on a GPU does, but on the CPU. The result is the tensor and its address.
nb::tuple allocate_like(nb::handle array) {
  const TensorView like = tensor_arg("allocate_like", "array", array).view;
  const Tensor tensor = allocate_with_torch(like.dtype(), like.shape(), {}, nullptr);
  return nb::make_tuple(torch_allocation(tensor), reinterpret_cast<std::uintptr_t>(tensor.data()));
}

}  // namespace

Isa forced_isa() { return forced; }

void bind_test_hooks(nb::module_& module) {
  module.def("force_isa", [](const char* name) { forced = detail::parse_isa("force_isa", name); });
  module.def("take_last_kernel_isa",
             [] { return name_of(std::exchange(detail::last_kernel_isa(), Isa::automatic)); });
  module.def("watch_threads", detail::watch_threads);
  module.def("take_threads_that_ran", detail::take_threads_that_ran);
  module.def("exchange_cache_sizes", exchange_cache_sizes);
  module.def("allocate_like", allocate_like);
}

}  // namespace lanewise::python

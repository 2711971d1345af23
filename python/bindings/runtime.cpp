#include "bindings/arguments.h"
#include "core/isa.h"
#include "core/machine.h"

namespace lanewise::python {
namespace {

nb::dict describe_runtime() {
  notice_loader_worker();
  const RuntimeInfo info = runtime_info();
  nb::list available;
  for (const Isa isa : info.available_isas) available.append(name_of(isa));
  nb::dict result;
  result["version"] = info.version;
  result["isa"] = name_of(detail::resolve_isa("runtime_info", context_for({})));
  result["available_isas"] = available;
  result["threads"] = info.threads;
  return result;
}

}  // namespace

void bind_runtime(nb::module_& module) {
  module.attr("version") = LANEWISE_VERSION;
  module.def("runtime_info", describe_runtime);
  module.def("set_num_threads", choose_threads);
  module.def("get_num_threads", [] {
    notice_loader_worker();
    return get_num_threads();
  });
  module.def("release_memory", release_memory);
  module.def("usable_memory", detail::usable_memory);
}

}  // namespace lanewise::python

#include "io/lzf.h"
#include "bindings/arguments.h"

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

namespace lanewise::python {
namespace {

namespace nb = nanobind;

template <typename Byte>
using Bytes = nb::ndarray<Byte, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

nb::tuple decode(const Bytes<const std::uint8_t>& in, const Bytes<std::uint8_t>& out) {
  detail::LzfProgress done;
  {
    const ReleasedGil unlocked;
    done = detail::lzf_decode({in.data(), in.size()}, {out.data(), out.size()});
  }
  return nb::make_tuple(done.read, done.written);
}

}  // namespace

void bind_lzf(nb::module_& module) {
  module.def("lzf_decode", decode, nb::arg("packed"), nb::arg("out").noconvert());
}

}  // namespace lanewise::python

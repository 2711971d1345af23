#include "lanewise/pack.h"

#include "bindings/arguments.h"
#include "core/overlap.h"

namespace lanewise::python {
namespace {

constexpr const char* kOp = "pack_points";

// Dtypes arrive as empty arrays.
DType dtype_arg(const char* name, nb::handle array) {
  return tensor_arg(kOp, name, array).view.dtype();
}

// `records` is uint8 with a row for each record, and each field is (offset, dtype, big_endian).
nb::object pack_binding(nb::handle records_object, const nb::list& field_objects,
                        nb::handle dtype_object, nb::handle out_object) {
  const TensorArg records = tensor_arg(kOp, "records", records_object);
  std::vector<PointField> fields;
  for (const nb::handle field : field_objects) {
    fields.push_back({nb::cast<std::int64_t>(field[0]), dtype_arg("fields", field[1]),
                      nb::cast<bool>(field[2])});
  }
  const Context context = context_for({});
  const auto pack = [&](const auto& result) {
    const TensorView& bytes = records.view;
    return without_gil(bytes.size(), [&] {
      return pack_points(bytes.data(), bytes.shape()[0], bytes.byte_strides()[0], fields, result,
                         context);
    });
  };
  std::optional<DType> dtype;
  if (!dtype_object.is_none()) dtype = dtype_arg("the result", dtype_object);
  if (out_object.is_none()) return to_python(pack(dtype), Framework::numpy);
  const TensorArg out = tensor_arg(kOp, "out", out_object, {.written = true});
  if (dtype && dtype != out.view.dtype()) {
    detail::fail_type(kOp, "out has dtype ", out.view.dtype(), ", which differs from dtype");
  }
  // The operator takes a pointer, which does not say whether it points into a file.
  detail::check_disjoint(kOp, "out", out.view, "records", records.view);
  pack(out.view);
  mark_written(out);
  return nb::borrow(out_object);
}

}  // namespace

void bind_pack(nb::module_& module) {
  const auto any = nb::arg().none();
  module.def("pack_points", pack_binding, any, nb::arg(), any, any);
}

}  // namespace lanewise::python

#include "lanewise/voxel_map.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings/arguments.h"
#include "core/check.h"

// The Python class lets one thread at a time into a map.

namespace lanewise::python {
namespace {

using Triple = std::array<double, 3>;

// This holds the views of a list of (name, values, mask or None). A name of None marks a matrix.
struct FieldsArg {
  FieldsArg(const char* op, const nb::list& list, Usage usage) {
    for (const nb::handle field : list) {
      const bool is_matrix = field[0].is_none();
      const std::string name = is_matrix ? "points" : nb::cast<std::string>(field[0]);
      const TensorView values =
          owners.emplace_back(tensor_arg(op, name.c_str(), field[1], usage)).view;
      if (is_matrix) detail::check_points(op, "points", values);
      fields.push_back({values, {}, name});
      elements += values.size();
      if (field[2].is_none()) continue;
      fields.back().missing = owners.emplace_back(tensor_arg(op, "mask", field[2])).view;
    }
  }

  std::vector<TensorArg> owners;
  std::vector<MapField> fields;
  std::int64_t elements = 0;
};

Framework framework(bool torch) { return torch ? Framework::torch : Framework::numpy; }

void construct(VoxelMap* map, Triple voxel_size, Triple origin, const nb::list& names) {
  std::vector<MapReduce> reduce;
  for (const nb::handle name : names) {
    reduce.push_back(choice_arg<MapReduce>("VoxelMap", "reduce", name,
                                           {"mean", "sum", "min", "max", "mode", "first"}));
  }
  new (map) VoxelMap({voxel_size, origin}, std::move(reduce));
}

// Returns whether the points are PyTorch's.
bool add(VoxelMap& map, const nb::list& list, const std::optional<Pose>& pose) {
  const FieldsArg points("VoxelMap.add", list, {});
  const Context context = context_for({});
  without_gil(points.elements, [&] { map.add(points.fields, pose, context); });
  return points.owners[0].framework == Framework::torch;
}

nb::list fields(const VoxelMap& map, std::int64_t min_points, bool torch) {
  const Context context = context_for({});
  nb::list list;
  for (const MapField& field :
       without_gil(map.size(), [&] { return map.fields(min_points, context); })) {
    list.append(nb::make_tuple(
        to_python({field.values, nullptr}, framework(torch && !field.missing)),
        field.missing ? to_python({*field.missing, nullptr}, Framework::numpy) : nb::none()));
  }
  return list;
}

template <Tensor (VoxelMap::*kRead)() const>
nb::object read(const VoxelMap& map, bool torch) {
  return to_python(without_gil(map.size(), [&] { return (map.*kRead)(); }), framework(torch));
}

nb::object find(const VoxelMap& map, const nb::list& list) {
  const FieldsArg points("VoxelMap.find", list, {.ignores_grad = true});
  const Context context = context_for({});
  const Tensor rows =
      without_gil(points.elements, [&] { return map.find(points.fields, context); });
  return to_python(rows, points.owners[0].framework);
}

void remove_far(VoxelMap& map, Triple center, double radius) {
  const Context context = context_for({});
  without_gil(map.size(), [&] { map.remove_far(center, radius, context); });
}

nb::object save(const VoxelMap& map) {
  const std::vector<std::byte> saved = without_gil(map.size(), [&] { return map.save(); });
  PyObject* const bytes =
      PyBytes_FromStringAndSize(reinterpret_cast<const char*>(saved.data()), std::ssize(saved));
  if (bytes == nullptr) throw nb::python_error();
  return nb::steal(bytes);
}

VoxelMap load(const nb::bytes& saved) {
  const std::span bytes(reinterpret_cast<const std::byte*>(saved.c_str()), saved.size());
  return without_gil(std::ssize(bytes), [&] { return VoxelMap::load(bytes); });
}

}  // namespace

void bind_voxel_map(nb::module_& module) {
  nb::class_<VoxelMap>(module, "VoxelMap")
      .def("__init__", construct)
      .def("add", add, nb::arg(), nb::arg().none())
      .def("fields", fields)
      .def("size", &VoxelMap::size)
      .def("cells", read<&VoxelMap::cells>)
      .def("counts", read<&VoxelMap::counts>)
      .def("find", find)
      .def("remove_far", remove_far)
      .def("save", save)
      .def_static("load", load);
}

}  // namespace lanewise::python

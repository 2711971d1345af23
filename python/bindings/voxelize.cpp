#include "lanewise/voxelize.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "core/check.h"

namespace lanewise::python {
namespace {

nb::object convert(const Tensor& tensor, Framework framework) {
  return to_python(tensor, framework);
}

nb::object convert(const Voxels& result, Framework framework) {
  return nb::make_tuple(to_python(result.voxels, framework), to_python(result.coors, framework),
                        to_python(result.num_points, framework));
}

nb::object convert(const VoxelFeatures& result, Framework framework) {
  return convert(Voxels{result.features, result.coors, result.num_points}, framework);
}

nb::object convert(const VoxelsWithIds& result, Framework framework) {
  return nb::make_tuple(to_python(result.voxels, framework), to_python(result.coors, framework),
                        to_python(result.num_points, framework),
                        to_python(result.voxel_ids, framework));
}

nb::object convert(const VoxelStatistics& s, Framework /*framework*/) {
  return nb::make_tuple(s.points, s.kept, s.not_finite, s.out_of_range, s.lost_to_max_points,
                        s.lost_to_max_voxels, s.voxels);
}

// Calls `method(points, context)` on one cloud, or on a list or tuple of them.
template <class Method>
nb::object on_points(const char* op, nb::handle object, Usage usage, const Method& method) {
  if (!PyList_Check(object.ptr()) && !PyTuple_Check(object.ptr())) {
    const TensorArg points = tensor_arg(op, "points", object, usage);
    const Context context = context_for(points.view.device());
    return convert(without_gil(points.view.size(), [&] { return method(points.view, context); }),
                   points.framework);
  }
  const TensorListArg clouds = tensor_list_arg(op, "points", object, usage);
  const Context context = context_for(clouds.views.empty() ? Device() : clouds.views[0].device());
  const auto result = without_gil(detail::kMaxBytes,
                                  [&] { return method(Voxelizer::Batch(clouds.views), context); });
  return convert(result, clouds.frameworks[0]);
}

constexpr Usage kNoGradient{.ignores_grad = true};

nb::object call(const Voxelizer& self, nb::handle object) {
  return on_points("voxelize", object, {},
                   [&](const auto& points, const Context& c) { return self(points, c); });
}

nb::object with_ids(const Voxelizer& self, nb::handle object) {
  return on_points("Voxelizer.with_ids", object, {},
                   [&](const auto& points, const Context& c) { return self.with_ids(points, c); });
}

nb::object voxel_ids(const Voxelizer& self, nb::handle object) {
  return on_points("Voxelizer.voxel_ids", object, kNoGradient,
                   [&](const auto& points, const Context& c) { return self.voxel_ids(points, c); });
}

nb::object dynamic(const Voxelizer& self, nb::handle object) {
  return on_points("Voxelizer.dynamic", object, kNoGradient,
                   [&](const auto& points, const Context& c) { return self.dynamic(points, c); });
}

nb::object mean(const Voxelizer& self, nb::handle object) {
  return on_points("Voxelizer.mean", object, {},
                   [&](const auto& points, const Context& c) { return self.mean(points, c); });
}

nb::object pillars(const Voxelizer& self, nb::handle object, bool legacy, bool with_distance) {
  return on_points("Voxelizer.pillars", object, {}, [&](const auto& points, const Context& c) {
    return self.pillars(points, {legacy, with_distance}, c);
  });
}

nb::object statistics(const Voxelizer& self, nb::handle object) {
  return on_points(
      "Voxelizer.statistics", object, kNoGradient,
      [&](const auto& points, const Context& c) { return self.statistics(points, c); });
}

void construct(Voxelizer* self, std::array<double, 3> voxel_size, std::array<double, 6> point_range,
               std::int64_t max_points, std::optional<std::int64_t> max_voxels, nb::handle order,
               nb::handle strategy) {
  constexpr const char* kOp = "Voxelizer";
  new (self) Voxelizer(
      {voxel_size, point_range, max_points, max_voxels,
       choice_arg<VoxelOrder>(kOp, "order", order, {"first_seen", "sorted"}),
       choice_arg<VoxelStrategy>(kOp, "strategy", strategy, {"auto", "grid", "hash", "sort"})});
}

nb::object preset_settings(std::string_view name) {
  const VoxelSettings settings = Voxelizer::preset(name).settings();
  return nb::make_tuple(settings.voxel_size, settings.point_range, settings.max_points,
                        settings.max_voxels);
}

std::array<std::int64_t, 3> grid_size(const Voxelizer& self, bool float64) {
  return self.grid_size(float64 ? DType::float64 : DType::float32);
}

}  // namespace

void bind_voxelize(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Voxelizer>(module, "Voxelizer")
      .def("__init__", construct, nb::arg(), nb::arg(), nb::arg(), any, any, any)
      .def("grid_size", grid_size)
      .def("voxelize", call, any)
      .def("with_ids", with_ids, any)
      .def("voxel_ids", voxel_ids, any)
      .def("dynamic", dynamic, any)
      .def("mean", mean, any)
      .def("pillars", pillars, any, nb::arg(), nb::arg())
      .def("statistics", statistics, any);
  module.def("voxel_presets", Voxelizer::presets);
  module.def("voxel_preset", preset_settings);
}

}  // namespace lanewise::python

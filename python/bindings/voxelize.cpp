#include "lanewise/voxelize.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arguments.h"
#include "core/check.h"
#include "point_ops/voxelize/request.h"

namespace lanewise::python {
namespace {

using detail::Product;
using detail::VoxelRequest;
using Layout = std::array<bool, 3>;  // These are the members of PillarLayout.

// Holds one cloud, or a list or tuple of them.
struct PointsArg {
  PointsArg(const char* op, nb::handle object, Usage usage)
      : batched(PyList_Check(object.ptr()) || PyTuple_Check(object.ptr())) {
    if (batched) {
      list = tensor_list_arg(op, "points", object, usage);
    } else {
      one = tensor_arg(op, "points", object, usage);
    }
    context = context_for(clouds().empty() ? Device() : clouds()[0].device());
  }

  Voxelizer::Batch clouds() const {
    return batched ? Voxelizer::Batch(list.views) : Voxelizer::Batch(&one->view, 1);
  }
  Framework framework() const { return batched ? list.framework(0) : one->framework; }

  bool batched;
  std::optional<TensorArg> one;
  TensorListArg list;
  Context context;
};

Product product_named(std::string_view name) {
  const auto& names = detail::kProductNames;
  const auto* const found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) detail::fail_value("Voxelizer", "unknown product '", name, "'");
  return static_cast<Product>(found - names.begin());
}

// Returns a tuple of the products with these names. "statistics" gives a tuple of its own.
nb::object make_products(const Voxelizer& self, const char* op, nb::handle object,
                         const std::vector<std::string_view>& names, Layout layout) {
  std::vector<Product> products;
  bool has_features = false;
  for (const std::string_view name : names) {
    if (name == "statistics") continue;
    has_features |= detail::holds_features(products.emplace_back(product_named(name)));
  }
  const PointsArg points(op, object, {.ignores_grad = !has_features});
  VoxelRequest request(op, self.settings(), points.clouds(), points.batched, points.context,
                       {layout[0], layout[1], layout[2]});
  VoxelStatistics s;
  if (products.size() < names.size()) request.statistics = &s;
  const auto tensors = without_gil(request.points * request.columns(),
                                   [&] { return request.allocate_and_fill(products); });
  nb::list results;
  for (const std::string_view name : names) {
    if (name == "statistics") {
      results.append(nb::make_tuple(s.points, s.kept, s.not_finite, s.out_of_range,
                                    s.lost_to_max_points, s.lost_to_max_voxels, s.voxels));
    } else {
      results.append(to_python(*tensors[product_named(name)], points.framework()));
    }
  }
  return nb::tuple(results);
}

// `objects` are coors, num_points, voxels, means, pillars, voxel_ids, count and places, or None.
nb::object into(const Voxelizer& self, nb::handle object, const nb::tuple& objects, Layout layout) {
  constexpr const char* kOp = "Voxelizer.into";
  constexpr std::array kNames{"coors",   "num_points", "voxels", "means",
                              "pillars", "voxel_ids",  "count",  "places"};
  const bool has_features = !objects[2].is_none() || !objects[3].is_none() || !objects[4].is_none();
  const PointsArg points(kOp, object, {.ignores_grad = !has_features});
  std::vector<TensorArg> written;
  const auto view = [&](std::size_t i) -> std::optional<TensorView> {
    if (i > 0 && objects[i].is_none()) return {};
    return written.emplace_back(tensor_arg(kOp, kNames[i], objects[i], {.written = true})).view;
  };
  const VoxelBuffers buffers{*view(0), view(1), view(2), view(3),
                             view(4),  view(5), view(6), {layout[0], layout[1], layout[2]}};
  const std::optional<TensorView> places = view(7);
  const Tensor count = without_gil(detail::kMaxBytes, [&] {
    VoxelRequest request(kOp, self.settings(), points.clouds(), points.batched, points.context);
    if (places) request.places_buffer = &*places;
    return request.fill(buffers);
  });
  for (const TensorArg& tensor : written) mark_written(tensor);
  return buffers.count ? nb::object(objects[6]) : to_python(count, points.framework());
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

// Returns the grid size for these points, or with None for float32 points.
std::array<std::int64_t, 3> grid_size(const Voxelizer& self, nb::handle object) {
  if (object.is_none()) return self.grid_size();
  constexpr const char* kOp = "Voxelizer.grid_size_for";
  const PointsArg points(kOp, object, {.ignores_grad = true});
  return VoxelRequest(kOp, self.settings(), points.clouds(), points.batched, points.context)
      .grid.cells;
}

// Returns a voxel size and a range that give float64 points the grid of float32 points.
nb::object grid_of_float32(const Voxelizer& self) {
  const detail::VoxelGrid grid = detail::make_grid("Voxelizer", self.settings(), DType::float32);
  std::array<double, 6> range{};
  for (int axis = 0; axis < 3; ++axis) {
    range[axis] = grid.min[axis];
    range[axis + 3] = grid.min[axis] + static_cast<double>(grid.cells[axis]) * grid.size[axis];
  }
  return nb::make_tuple(grid.size, range);
}

}  // namespace

void bind_voxelize(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<Voxelizer>(module, "Voxelizer")
      .def("__init__", construct, nb::arg(), nb::arg(), nb::arg(), any, any, any)
      .def("grid_size", grid_size, any)
      .def("grid_of_float32", grid_of_float32)
      .def("needs_float64",
           [](const Voxelizer& self) { return detail::needs_float64(self.settings()); })
      .def("products", make_products, nb::arg(), any, nb::arg(), nb::arg())
      .def("into", into, any, nb::arg(), nb::arg());
  module.def("voxel_presets", Voxelizer::presets);
  module.def("voxel_preset", preset_settings);
}

}  // namespace lanewise::python

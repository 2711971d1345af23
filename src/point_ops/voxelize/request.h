#pragma once

// A request describes one call of a voxelizer: which products are wanted, and where they go. Every
// method of Voxelizer, in C++ and in Python, is one request, for which a back end groups the points
// once.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

#include "core/check.h"
#include "lanewise/voxelize.h"
#include "point_ops/voxelize/grid.h"

namespace lanewise::detail {

// The products up to `pillars` have a row for each voxel. `cells` are the dynamic coordinates.
// A point's place is `voxel * max_points + slot`, or -1 if no voxel keeps it. A gradient flows back
// through the places.
enum class Product : std::uint8_t {
  coors,
  num_points,
  voxels,
  means,
  pillars,
  voxel_ids,
  places,
  cells,
  count
};

inline constexpr std::array kProductNames{"coors",     "num_points", "voxels", "means", "pillars",
                                          "voxel_ids", "places",     "cells",  "count"};

constexpr bool holds_features(Product product) {
  return product >= Product::voxels && product <= Product::pillars;
}

// Holds one value for each product.
template <class T>
struct ByProduct : std::array<T, kProductNames.size()> {
  T& operator[](Product product) { return this->data()[static_cast<int>(product)]; }
  const T& operator[](Product product) const { return this->data()[static_cast<int>(product)]; }
};

// A target is contiguous memory for a product, on the points' device.
struct Target {
  explicit operator bool() const { return wanted; }
  template <class T = std::byte>
  T* from(std::int64_t row) const {
    return reinterpret_cast<T*>(data + row * row_bytes);
  }

  bool wanted = false;
  DType dtype = DType::float32;
  std::int64_t row_bytes = 0;
  std::int64_t rows = 0;
  std::byte* data = nullptr;
};

// The work on a point takes about as long as moving this many bytes.
inline constexpr std::int64_t kPointCost = 32;

struct VoxelRequest {
  // Checks the points, which are one cloud, or with `batched` a list of them. No product is wanted
  // yet.
  VoxelRequest(const char* op, const VoxelSettings& settings, Voxelizer::Batch clouds, bool batched,
               const Context& context, PillarLayout layout = {});

  // Returns new tensors for these products. Features need `coors` among them.
  ByProduct<std::optional<Tensor>> allocate_and_fill(std::span<const Product> products);
  // Checks the caller's buffers and makes them the targets.
  void aim_at(const VoxelBuffers& buffers);
  // Calls aim_at(), fills the buffers, and returns the number of voxels as int32 [1].
  Tensor fill(const VoxelBuffers& buffers);

  Device device() const { return clouds[0].device(); }
  DType dtype() const { return clouds[0].dtype(); }
  std::int64_t columns() const { return clouds[0].shape()[1]; }
  // Returns whether the targets are the caller's buffers, whose sizes do not depend on the points.
  bool fills_buffers() const { return capacity <= kMostRows; }
  // Returns the most voxels that a cloud keeps, once earlier clouds have `before`.
  std::int64_t room(std::int64_t before) const {
    return std::min(settings.max_voxels.value_or(kMostRows), capacity - before);
  }

  // Calls `body(address, bytes, value)` for the unused rows of each target, which follow those of
  // the voxels or the points. Every byte of them is to be set to `value`.
  template <class Body>
  void for_each_unused(std::int64_t voxels, const Body& body) const {
    for (int i = 0; i <= static_cast<int>(Product::voxel_ids); ++i) {
      const auto product = static_cast<Product>(i);
      const Target& target = out[product];
      const std::int64_t used = product == Product::voxel_ids ? points : voxels;
      if (target.rows <= used) continue;
      body(target.from(used), (target.rows - used) * target.row_bytes,
           product == Product::coors || product == Product::voxel_ids ? 0xFF : 0);
    }
  }

  const char* op;
  const VoxelSettings& settings;
  Voxelizer::Batch clouds;  // There is at least one, and all have one dtype and width.
  bool batched;             // If set, coordinates start with the cloud's index.
  const Context& context;
  PillarLayout layout;
  VoxelGrid grid;
  std::int64_t points = 0;
  // The CPU uses at most this many threads. The count is fixed here, because the default can change
  // at any time and the size of the scratch memory depends on it.
  int threads = 1;
  ByProduct<Target> out{};
  // The targets have room for this many voxels, of all clouds together.
  std::int64_t capacity = std::numeric_limits<std::int64_t>::max();
  VoxelStatistics* statistics = nullptr;
  const TensorView* places_buffer = nullptr;  // If this is set, it is one more of the buffers.
  std::byte* workspace = nullptr;             // If this is null, scratch memory is allocated.
};

// Returns the size of a workspace for a request whose targets are set.
std::int64_t workspace_bytes(const VoxelRequest& request);

inline std::int64_t pillar_columns(std::int64_t point_columns, PillarLayout layout) {
  return point_columns + (layout.with_z_offset ? 6 : 5) + (layout.with_distance ? 1 : 0);
}

// Returns the centre of cell 0. It is computed in float64, because detectors compute it in Python.
inline double first_centre_of(const VoxelSettings& settings, int axis) {
  return settings.voxel_size[axis] / 2 + settings.point_range[axis];
}

}  // namespace lanewise::detail

// Groups every cloud, waits once for the voxel counts, and then writes the results.

#include <bit>
#include <optional>
#include <utility>
#include <vector>

#include "core/check.h"
#include "core/float_environment.h"
#include "core/memory.h"
#include "cuda/result.h"
#include "ops/voxelize/backend.h"
#include "ops/voxelize/cuda_results.h"
#include "ops/voxelize/pillars.h"

namespace lanewise::detail::gpu {
namespace {

template <class Body>
void with_float(DType dtype, const Body& body) {
  const DefaultFloatEnvironment environment;  // The settings are rounded to the type.
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  if (dtype == DType::float32) return body(float{});
  body(double{});
}

template <class Kernel>
void launch_threads(const Queue& queue, std::int64_t threads, const Kernel& kernel) {
  launch(queue, ceil_div(threads, kThreads), kernel);
}

Tensor allocate_for(const Queue& queue, DType dtype, const Dims& shape) {
  return allocate_on(queue.op, queue.device, dtype, shape, queue.context);
}

// The part of `coors` for one cloud.
Coordinates rows_from(const Tensor& coors, std::int64_t first, std::int64_t cloud) {
  const std::int64_t width = coors.shape()[1];
  return {coors.data_as<std::int32_t>() + first * width, static_cast<int>(width),
          static_cast<std::int32_t>(cloud)};
}

class Grouped {
 public:
  explicit Grouped(const VoxelCall& call)
      : call_(call),
        queue_(queue_of(call)),
        dtype_(call.clouds[0].dtype()),
        columns_(call.clouds[0].shape()[1]),
        outside_(call.grid.key.largest + 1),
        key_bits_(static_cast<int>(std::bit_width(outside_))),
        clouds_(call.clouds.size()) {
    if (outside_ == 0) {
      fail_value(call.op, "the grid has 2^64 cells, but a GPU needs fewer; use a smaller range");
    }
    for (const TensorView& points : call.clouds) {
      const auto count = static_cast<int>(points.shape()[0]);
      workspace_bytes_ = std::max(workspace_bytes_, workspace_bytes(queue_, count, key_bits_));
    }
    scratch_ = allocate_for(queue_, DType::uint8, {lay_out(ScratchLayout())});
    lay_out(ScratchLayout(scratch_->data()));
    for (std::size_t i = 0; i < clouds_.size(); ++i) group(i);

    std::vector<std::uint32_t> totals(clouds_.size());
    read_back(queue_, totals_, totals);
    for (std::size_t i = 0; i < clouds_.size(); ++i) {
      Cloud& cloud = clouds_[i];
      cloud.voxels = {cloud.runs.pairs, cloud.members, totals[i]};
      cloud.first_voxel = std::exchange(voxels_, voxels_ + totals[i]);
      cloud.first_point = std::exchange(points_, points_ + cloud.runs.count);
    }
  }

  Voxels voxels() const {
    VoxelFeatures result =
        write({call_.settings.max_points, columns_}, [&]<class T>(const Task<T>& task) {
          write_padded(task, RawColumn<T>{task.points}, columns_);
        });
    return {std::move(result.features), std::move(result.coors), std::move(result.num_points)};
  }

  VoxelFeatures mean() const {
    return write({columns_}, [&]<class T>(const Task<T>& task) {
      launch_threads(queue_, task.voxels.count * columns_,
                     WriteMeans<T, T>{task.points, task.voxels, columns_, task.features});
    });
  }

  VoxelFeatures pillars(PillarLayout layout) const {
    const VoxelSettings& settings = call_.settings;
    const std::int64_t width = pillar_columns(columns_, layout);
    return write({settings.max_points, width}, [&]<class T>(const Task<T>& task) {
      using Real = Wide<T>;
      const Tensor memory = allocate_for(queue_, dtype_of<Real>(), {task.voxels.count, 3});
      auto* means = static_cast<WordOf<Real>*>(memory.data());
      launch_threads(queue_, memory.size(),
                     WriteMeans<T, Real>{task.points, task.voxels, 3, means});
      PillarColumn<T> feature{task.points, columns_, layout.legacy, {}, {}, means, task.coors};
      for (int axis = 0; axis < 3; ++axis) {
        feature.size[axis] = static_cast<Real>(settings.voxel_size[axis]);
        feature.first_centre[axis] = static_cast<Real>(first_centre_of(settings, axis));
      }
      write_padded(task, feature, width);
    });
  }

  Tensor voxel_ids() const {
    Tensor ids = allocate_for(queue_, DType::int64, {points_});
    for (const Cloud& cloud : clouds_) {
      launch_threads(
          queue_, cloud.runs.count,
          WriteIds{cloud.runs, cloud.first_voxel, ids.data_as<std::int64_t>() + cloud.first_point});
    }
    return ids;
  }

 private:
  struct Cloud {
    Runs runs;
    Pairs spare;
    Members* members;
    VoxelList voxels;
    std::int64_t first_voxel;
    std::int64_t first_point;
  };

  // One cloud's part of a result. Its coordinates are written before its features.
  template <class T>
  struct Task {
    Points<T> points;
    VoxelList voxels;
    Coordinates coors;
    WordOf<T>* features;
  };

  // Returns the bytes of scratch memory.
  std::int64_t lay_out(ScratchLayout layout) {
    for (std::size_t i = 0; i < clouds_.size(); ++i) {
      const std::int64_t count = call_.clouds[i].shape()[0];
      const std::int64_t limit = std::min(call_.settings.max_voxels.value_or(count), count);
      const auto pairs = [&] {
        return Pairs{layout.take<std::uint64_t>(count), layout.take<std::uint32_t>(count)};
      };
      const bool sorted = call_.settings.order == VoxelOrder::sorted;
      clouds_[i].runs = {pairs(),
                         count,
                         outside_,
                         static_cast<std::uint32_t>(limit),
                         layout.take<std::uint32_t>(count),
                         sorted ? layout.take<std::uint32_t>(count) : nullptr};
      clouds_[i].spare = pairs();
      clouds_[i].members = layout.take<Members>(limit);
    }
    totals_ = layout.take<std::uint32_t>(std::ssize(clouds_));
    workspace_ = layout.take<std::byte>(workspace_bytes_);
    return layout.bytes();
  }

  void group(std::size_t index) {
    Cloud& cloud = clouds_[index];
    Runs& runs = cloud.runs;
    const auto count = static_cast<int>(runs.count);
    const std::span<std::byte> workspace(workspace_, workspace_bytes_);
    with_float(dtype_, [&]<class T>(T) {
      launch_threads(queue_, count,
                     MakeKeys<T>{Points<T>(call_.clouds[index]), Cells<T>(call_.grid),
                                 call_.grid.key, runs.pairs});
    });
    runs.pairs = sort_pairs(queue_, workspace, runs.pairs, cloud.spare, count, key_bits_);
    launch_threads(queue_, count, MarkOpened{runs});
    running_sum(queue_, workspace, runs.opened, count);
    if (runs.kept != nullptr) {
      launch_threads(queue_, count, MarkKept{runs});
      running_sum(queue_, workspace, runs.kept, count);
    }
    launch_threads(queue_, std::max(count, 1),
                   ListVoxels{runs, call_.settings.max_points, cloud.members, totals_ + index});
  }

  template <class WriteFeatures>
  VoxelFeatures write(const Dims& voxel_shape, const WriteFeatures& write_features) const {
    Dims shape{voxels_};
    for (const std::int64_t length : voxel_shape) shape.push_back(length);
    VoxelFeatures result{allocate_for(queue_, dtype_, shape),
                         allocate_for(queue_, DType::int32, {voxels_, call_.batched ? 4 : 3}),
                         allocate_for(queue_, DType::int32, {voxels_})};
    for (std::size_t i = 0; i < clouds_.size(); ++i) {
      const Cloud& cloud = clouds_[i];
      if (cloud.voxels.count == 0) continue;
      const Coordinates coors = rows_from(result.coors, cloud.first_voxel, i);
      auto* num_points = static_cast<std::int32_t*>(result.num_points.data()) + cloud.first_voxel;
      launch_threads(queue_, cloud.voxels.count,
                     WriteCoordinatesAndCounts{cloud.voxels, call_.grid.key, coors, num_points});
      with_float(dtype_, [&]<class T>(T) {
        write_features(Task<T>{Points<T>(call_.clouds[i]), cloud.voxels, coors,
                               static_cast<WordOf<T>*>(result.features.data()) +
                                   result.features.size() / voxels_ * cloud.first_voxel});
      });
    }
    return result;
  }

  template <class T, class Feature>
  void write_padded(const Task<T>& task, const Feature& feature, std::uint64_t columns) const {
    const std::uint64_t max_points = call_.settings.max_points;
    launch_threads(queue_, task.voxels.count * max_points * columns,
                   WritePadded<Feature>{feature, task.voxels, max_points, columns, task.features});
  }

  const VoxelCall& call_;
  Queue queue_;
  DType dtype_;
  std::int64_t columns_;
  std::uint64_t outside_;
  int key_bits_;
  std::vector<Cloud> clouds_;
  std::optional<Tensor> scratch_;
  std::uint32_t* totals_ = nullptr;  // The voxels of each cloud.
  std::byte* workspace_ = nullptr;
  std::int64_t workspace_bytes_ = 0;
  std::int64_t voxels_ = 0;
  std::int64_t points_ = 0;
};

}  // namespace

Voxels voxels(const VoxelCall& call) { return Grouped(call).voxels(); }

VoxelsWithIds voxels_with_ids(const VoxelCall& call) {
  const Grouped grouped(call);
  Voxels result = grouped.voxels();
  return {std::move(result.voxels), std::move(result.coors), std::move(result.num_points),
          grouped.voxel_ids()};
}

Tensor voxel_ids(const VoxelCall& call) { return Grouped(call).voxel_ids(); }

VoxelFeatures voxel_means(const VoxelCall& call) { return Grouped(call).mean(); }

VoxelFeatures pillars(const VoxelCall& call, PillarLayout layout) {
  return Grouped(call).pillars(layout);
}

Tensor dynamic_coordinates(const VoxelCall& call) {
  const Queue queue = queue_of(call);
  std::int64_t points = 0;
  for (const TensorView& cloud : call.clouds) points += cloud.shape()[0];
  Tensor coors = allocate_for(queue, DType::int32, {points, call.batched ? 4 : 3});
  std::int64_t first = 0;
  for (std::size_t i = 0; i < call.clouds.size(); ++i) {
    const TensorView& cloud = call.clouds[i];
    with_float(cloud.dtype(), [&]<class T>(T) {
      launch_threads(
          queue, cloud.shape()[0],
          WriteDynamic<T>{Points<T>(cloud), Cells<T>(call.grid), rows_from(coors, first, i)});
    });
    first += cloud.shape()[0];
  }
  return coors;
}

}  // namespace lanewise::detail::gpu

// This file runs a request on the CPU: it shares the threads and the results among the clouds.

#include <algorithm>
#include <utility>

#include "core/isa.h"
#include "core/ranges.h"
#include "point_ops/voxelize/backend.h"
#include "point_ops/voxelize/cloud.h"
#include "point_ops/voxelize/kernels.h"

namespace lanewise::detail {
namespace {

using enum Product;

// Holds the clouds of a request. They live in scratch memory, so that a call with a workspace
// allocates nothing.
//
// A Cloud takes some 20 KB however few its points are. The tiny clouds of a long batch therefore
// keep none between the two steps: each step groups them in a spare block of its thread.
class Clouds {
 public:
  Clouds(const VoxelRequest& request, ScratchLayout& layout)
      : request_(request),
        isa_(resolve_isa(request.op, request.context)),
        items_(layout.take<Item>(count())) {
    static_assert(std::is_trivially_destructible_v<Cloud>);
    const bool shares_blocks = count() > kFewClouds;
    for (std::int64_t i = 0; i < count(); ++i) {
      Cloud* kept = nullptr;
      if (!shares_blocks || size(i) > kTinyCloud) {
        kept = layout.take<Cloud>(1);
        const Cloud cloud(request, request.clouds[i], isa_, layout);
        if (kept != nullptr) std::construct_at(kept, cloud);
      }
      if (items_ != nullptr) items_[i] = {{static_cast<std::int32_t>(i), 0, 0, 0}, kept};
    }
    if (!shares_blocks) return;
    // No tiny cloud needs more than this one, whose columns would be copied. It is never read.
    const TensorView largest(&request, request.dtype(), {kTinyCloud, request.columns()}, {0, 0});
    ScratchLayout block;
    Cloud(request, largest, isa_, block);
    spare_bytes_ = block.bytes();
    spares_ = layout.take<std::byte>(request.threads * spare_bytes_);
  }

  // Gives each cloud the voxels that fit the result, and returns their total.
  std::int64_t find() {
    for_each([&](Item& item, int threads, int worker) {
      item.share.voxels =
          item.kept != nullptr ? item.kept->find(threads) : in_spare(item, worker).find(1);
    });
    std::int64_t voxel_total = 0;
    std::int64_t point_total = 0;
    for (std::int64_t i = 0; i < count(); ++i) {
      CloudShare& share = items_[i].share;
      share.voxels = std::min(share.voxels, request_.room(voxel_total));
      share.first_voxel = std::exchange(voxel_total, voxel_total + share.voxels);
      share.first_point = std::exchange(point_total, point_total + size(i));
    }
    return voxel_total;
  }

  void write() {
    for_each([&](Item& item, int threads, int worker) {
      if (item.kept != nullptr) return item.kept->write(item.share, threads);
      Cloud cloud = in_spare(item, worker);
      cloud.find(1);
      cloud.write(item.share, 1);
    });
  }

 private:
  static constexpr std::int64_t kFewClouds = 16;
  static constexpr std::int64_t kTinyCloud = 256;

  struct Item {
    CloudShare share;
    Cloud* kept;
  };

  std::int64_t count() const { return std::ssize(request_.clouds); }
  std::int64_t size(std::int64_t i) const { return request_.clouds[i].shape()[0]; }

  Cloud in_spare(const Item& item, int worker) const {
    ScratchLayout layout(spares_ + worker * spare_bytes_);
    return {request_, request_.clouds[item.share.index], isa_, layout};
  }

  // Calls `step(item, threads, worker)`. A cloud that holds much more than a thread's share of the
  // points gets all the threads. The other clouds then run in parallel, on one thread each.
  void for_each(FunctionRef<void(Item&, int, int)> step) {
    const int threads = request_.threads;
    const auto large = [&](std::int64_t i) { return 2 * size(i) * threads >= 3 * request_.points; };
    std::int64_t rest = 0;
    for (std::int64_t i = 0; i < count(); ++i) {
      if (large(i)) {
        step(items_[i], threads_for(request_, size(i)), 0);
      } else {
        ++rest;
      }
    }
    parallel_for(rest > 1 ? threads : 1, count(), [&](std::int64_t i, int worker) {
      if (!large(i)) step(items_[i], 1, worker);
    });
  }

  const VoxelRequest& request_;
  Isa isa_;
  Item* items_;
  std::byte* spares_ = nullptr;
  std::int64_t spare_bytes_ = 0;
};

void write_cells(const VoxelRequest& request) {
  const Isa isa = resolve_isa(request.op, request.context);
  const CellKernel kernel = cell_kernel(isa, request.dtype(), request.grid.arithmetic);
  std::int64_t first = 0;
  for (std::int32_t index = 0; const TensorView& cloud : request.clouds) {
    const int threads = threads_for(request, cloud.shape()[0]);
    const Rows points(cloud, cloud.dtype(), isa, threads);
    for_each_range(threads, points.count, 8 * CellBlock::kSize,
                   [&](std::int64_t begin, std::int64_t end) {
                     CellBlock block;
                     for (std::int64_t row = begin; row < end; row += CellBlock::kSize) {
                       const std::int64_t size = std::min(CellBlock::kSize, end - row);
                       kernel(request.grid, points, row, size, block);
                       auto* to = request.out[cells].from<std::int32_t>(first + row);
                       const auto& [z, y, x, unused] = block.axis;
                       const bool batched = request.batched;
                       for (std::int64_t i = 0; i < size; ++i, to += 3) {
                         const std::int32_t outside = (z[i] | y[i] | x[i]) >> 31;
                         if (batched) *to++ = index;
                         to[0] = z[i] | outside;
                         to[1] = y[i] | outside;
                         to[2] = x[i] | outside;
                       }
                     }
                   });
    first += points.count;
    ++index;
  }
}

}  // namespace

std::int64_t cpu::scratch_bytes(const VoxelRequest& request) {
  ScratchLayout layout;
  Clouds(request, layout);
  return layout.bytes();
}

void cpu::voxelize(const VoxelRequest& request, Reserve reserve) {
  if (!needs_groups(request)) {
    reserve(0);
    return write_cells(request);
  }
  const std::shared_ptr<void> memory =
      request.workspace != nullptr ? nullptr : allocate(scratch_bytes(request));
  ScratchLayout layout(request.workspace != nullptr ? request.workspace : memory.get());
  Clouds clouds(request, layout);
  const std::int64_t voxel_total = clouds.find();
  reserve(voxel_total);
  clouds.write();

  request.for_each_unused(voxel_total, [&](std::byte* to, std::int64_t bytes, int value) {
    for_each_range(
        plan_threads(request.op, request.context, bytes / 4), bytes, 2 * cache_sizes().l2,
        [=](std::int64_t begin, std::int64_t end) { std::memset(to + begin, value, end - begin); });
  });
  if (request.out[count])
    *request.out[count].from<std::int32_t>(0) = static_cast<std::int32_t>(voxel_total);
}

}  // namespace lanewise::detail

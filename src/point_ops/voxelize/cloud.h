#pragma once

#include <cstdint>

#include "grouping/reduce.h"
#include "point_ops/voxelize/pillars.h"
#include "point_ops/voxelize/request.h"

namespace lanewise::detail {

// Returns the most threads that are worth using for this many points. Each step may use fewer.
int threads_for(const VoxelRequest& request, std::int64_t points);

// Says which rows of the results belong to a cloud.
struct CloudShare {
  std::int32_t index;
  std::int64_t voxels;
  std::int64_t first_voxel;
  std::int64_t first_point;
};

// Groups one cloud of a request on the CPU, in scratch memory of its own, and writes its products.
class Cloud {
 public:
  Cloud(const VoxelRequest& request, const TensorView& view, Isa isa, ScratchLayout& layout);

  // Returns the number of occupied cells.
  std::int64_t find(int threads);
  void write(const CloudShare& share, int threads);

 private:
  std::int64_t size() const { return points_.count; }
  std::int64_t limit() const { return request_.settings.max_points; }
  bool writes_voxels() const;

  void convert_to(const RowView& rows, int threads) const;
  void write_places(const CloudShare& share, const MemberBlock& block) const;
  void write_tile(const CloudShare& share, const GroupTile& tile);
  void add_statistics(VoxelStatistics& total, const CloudShare& share, int threads) const;

  const VoxelRequest& request_;
  const TensorView& view_;
  Isa isa_;
  RowView points_;
  Groups groups_;
  RowView stacked_;  // These are the points in the dtype of `voxels`.
  RowView wide_;     // These are the points in the dtype of the arithmetic.
  Reduction means_;
  PillarWriter pillars_;
  std::int32_t* own_counts_ = nullptr;
  std::int64_t members_ = 0;  // This counts the points of the voxels, kept or not.
  std::int64_t kept_ = 0;
};

}  // namespace lanewise::detail

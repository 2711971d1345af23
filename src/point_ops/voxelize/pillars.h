#pragma once

#include <cstdint>

#include "grouping/reduce.h"
#include "point_ops/voxelize/request.h"

namespace lanewise::detail {

// Writes one cloud's pillar features on the CPU.
class PillarWriter {
 public:
  PillarWriter() = default;
  // `points` are float32 or float64.
  PillarWriter(const VoxelRequest& request, const RowView& points, std::int64_t most_voxels,
               int threads, ScratchLayout& layout);

  // The tile's coordinates must have been written.
  void operator()(const GroupTile& tile, std::int64_t first_voxel, std::int32_t* counts, Isa isa);

 private:
  const VoxelRequest* request_ = nullptr;
  RowView points_;
  Reduction find_means_;
  std::byte* means_ = nullptr;    // [voxels, 3]
  std::byte* buffers_ = nullptr;  // For narrower features, each thread has one block here.
};

}  // namespace lanewise::detail

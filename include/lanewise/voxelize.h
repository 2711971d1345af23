#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

enum class VoxelOrder : std::uint8_t {
  first_seen,  ///< By each voxel's first point.
  sorted,      ///< The same voxels in ascending (z, y, x).
};

/// How points find their voxel. It never changes a result. On a GPU, `automatic` sorts, and `grid`
/// and `hash` are one method with atomic operations.
enum class VoxelStrategy : std::uint8_t {
  automatic,  ///< Picks the fastest strategy whose memory grows with the points, not the grid.
  grid,       ///< A table with a slot for each cell. Refused for large grids.
  hash,
  sort,
};

struct VoxelSettings {
  std::array<double, 3> voxel_size{};   ///< x, y, z.
  std::array<double, 6> point_range{};  ///< The three minima, then the three maxima.
  std::int64_t max_points = 0;          ///< Each voxel keeps its first points, up to this many.
  /// Once this many voxels exist, points that would open another are dropped.
  std::optional<std::int64_t> max_voxels{};
  VoxelOrder order = VoxelOrder::first_seen;
  VoxelStrategy strategy = VoxelStrategy::automatic;
};

struct Voxels {
  Tensor voxels;      ///< [M, max_points, C] in the points' dtype, padded with zeros.
  Tensor coors;       ///< int32 [M, 3] as z, y, x; for a batch [M, 4] as b, z, y, x.
  Tensor num_points;  ///< int32 [M].
};

struct VoxelsWithIds {
  Tensor voxels;
  Tensor coors;
  Tensor num_points;
  Tensor voxel_ids;  ///< As Voxelizer::voxel_ids() gives them.
};

struct VoxelFeatures {
  Tensor features;  ///< In the points' dtype.
  Tensor coors;
  Tensor num_points;
};

struct PillarLayout {
  /// mmdetection3d's legacy layout: the offsets from the cell's centre also replace those raw
  /// columns.
  bool legacy = false;
  /// Appends the Euclidean length of the first three columns.
  bool with_distance = false;
  /// Without it, only x and y have an offset from the cell's centre, as in Autoware and in
  /// mmdetection3d before 1.0.
  bool with_z_offset = true;
};

/// The memory that Voxelizer::into() fills. Each buffer is contiguous and on the points' device.
/// `coors` has R rows, and rows beyond the last voxel get coordinates of -1 and zeros elsewhere.
/// Features have the points' dtype, or may be float16 for float32 points.
struct VoxelBuffers {
  TensorView coors;                        ///< int32 [R, 3]; for a batch [R, 4].
  std::optional<TensorView> num_points{};  ///< int32 [R].
  std::optional<TensorView> voxels{};      ///< [R, max_points, C].
  std::optional<TensorView> means{};       ///< [R, C].
  std::optional<TensorView> pillars{};     ///< [R, max_points, C + 6], or as `layout` says.
  std::optional<TensorView> voxel_ids{};   ///< int64 [N] or longer; the rest is set to -1.
  std::optional<TensorView> count{};       ///< int32 [1]. It is allocated if it is left out.
  PillarLayout layout{};
  /// Scratch memory: uint8 [Voxelizer::workspace_bytes()] or longer, for one call at a time. With
  /// this and `count`, a call allocates nothing, on the CPU once its threads exist.
  std::optional<TensorView> workspace{};
};

/// Where the points went. `points` is the sum of the five counts after it.
struct VoxelStatistics {
  std::int64_t points = 0;
  std::int64_t kept = 0;
  std::int64_t not_finite = 0;
  std::int64_t out_of_range = 0;
  std::int64_t lost_to_max_points = 0;
  std::int64_t lost_to_max_voxels = 0;
  std::int64_t voxels = 0;
};

/// Groups points by the cell `floor((p - min) / size)`, computed in float32, or in float64 for
/// float64 points. Points are [N, C] floats with x, y, z first. A voxelizer holds only its
/// settings, so threads may share one.
///
/// The overloads for a batch take clouds of one dtype and width. They concatenate the results, put
/// the cloud's index before each coordinate, and apply `max_voxels` to each cloud.
class LANEWISE_API Voxelizer {
 public:
  using Batch = std::span<const TensorView>;

  explicit Voxelizer(const VoxelSettings& settings);
  static Voxelizer preset(std::string_view name);
  static std::vector<std::string_view> presets();

  const VoxelSettings& settings() const noexcept { return settings_; }
  /// Cells along x, y and z: `round((max - min) / size)` in the arithmetic of such points.
  std::array<std::int64_t, 3> grid_size(DType points = DType::float32) const;

  Voxels operator()(const TensorView& points, const Context& context = {}) const;
  Voxels operator()(Batch clouds, const Context& context = {}) const;

  /// The voxels and voxel_ids(), in one pass.
  VoxelsWithIds with_ids(const TensorView& points, const Context& context = {}) const;
  VoxelsWithIds with_ids(Batch clouds, const Context& context = {}) const;

  /// int64 [N]: the row of each point's voxel, or -1 if it has none. A point that did not fit into
  /// a full voxel has that voxel's row.
  Tensor voxel_ids(const TensorView& points, const Context& context = {}) const;
  Tensor voxel_ids(Batch clouds, const Context& context = {}) const;

  /// int32 [N, 3]: each point's z, y, x, or three times -1 outside the grid. No limit applies.
  Tensor dynamic(const TensorView& points, const Context& context = {}) const;
  Tensor dynamic(Batch clouds, const Context& context = {}) const;

  /// Features [M, C]: the sum of each voxel's kept points over their count.
  VoxelFeatures mean(const TensorView& points, const Context& context = {}) const;
  VoxelFeatures mean(Batch clouds, const Context& context = {}) const;

  /// Features [M, max_points, C + 6]: the raw columns, then x, y, z less the mean of the voxel's
  /// kept points, then x, y, z less the cell's centre. Padding rows are zero.
  VoxelFeatures pillars(const TensorView& points, PillarLayout layout = {},
                        const Context& context = {}) const;
  VoxelFeatures pillars(Batch clouds, PillarLayout layout = {}, const Context& context = {}) const;

  VoxelStatistics statistics(const TensorView& points, const Context& context = {}) const;
  VoxelStatistics statistics(Batch clouds, const Context& context = {}) const;

  /// Fills the buffers from one grouping, and returns the number of voxels as int32 [1]. Once R
  /// voxels exist in all, points that would open another are dropped, as with `max_voxels`. Nothing
  /// is written if an argument is refused. On a GPU the call never waits for the stream, and can be
  /// captured in a CUDA graph.
  Tensor into(const TensorView& points, const VoxelBuffers& buffers,
              const Context& context = {}) const;
  Tensor into(Batch clouds, const VoxelBuffers& buffers, const Context& context = {}) const;

  /// The workspace that into() needs for these arguments, or for clouds of the same layout with
  /// fewer points. It reads no point, and ignores `buffers.workspace`.
  std::int64_t workspace_bytes(const TensorView& points, const VoxelBuffers& buffers,
                               const Context& context = {}) const;
  std::int64_t workspace_bytes(Batch clouds, const VoxelBuffers& buffers,
                               const Context& context = {}) const;

 private:
  VoxelSettings settings_;
};

/// The one-off form of `Voxelizer(settings)(points)`.
LANEWISE_API Voxels voxelize(const TensorView& points, const VoxelSettings& settings,
                             const Context& context = {});

}  // namespace lanewise

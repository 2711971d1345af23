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
  first_seen,  ///< Voxels are ordered by their first points.
  sorted,      ///< The same voxels are sorted by ascending (z, y, x).
};

/// Chooses how points find their voxel, which never changes a result. On a GPU, `automatic` sorts.
/// There `grid` and `hash` both use one table with atomic operations, unless the order is `sorted`
/// or `max_points` is above 128, in which cases they sort too.
enum class VoxelStrategy : std::uint8_t {
  automatic,  ///< Picks the fastest strategy whose memory grows with the points, not the grid.
  grid,       ///< Uses a table with a slot for each cell, and is refused for large grids.
  hash,       ///< Uses a hash table.
  sort,       ///< Uses a radix sort.
};

struct VoxelSettings {
  std::array<double, 3> voxel_size{};   ///< The sizes are along x, y and z.
  std::array<double, 6> point_range{};  ///< The three minima precede the three maxima.
  std::int64_t max_points = 0;          ///< Each voxel keeps its first points, up to this many.
  /// Once this many voxels exist, points that would open another are dropped.
  std::optional<std::int64_t> max_voxels{};
  VoxelOrder order = VoxelOrder::first_seen;
  VoxelStrategy strategy = VoxelStrategy::automatic;
};

struct Voxels {
  Tensor voxels;      ///< [M, max_points, C]: the points keep their dtype, and zeros pad them.
  Tensor coors;       ///< int32 [M, 3]: each row is z, y, x. A batch has [M, 4] with b first.
  Tensor num_points;  ///< int32 [M]: each entry counts the points that a voxel keeps.
};

struct VoxelsWithIds {
  Tensor voxels;
  Tensor coors;
  Tensor num_points;
  Tensor voxel_ids;  ///< These are the ids that Voxelizer::voxel_ids() returns.
};

struct VoxelFeatures {
  Tensor features;  ///< The features have the points' dtype.
  Tensor coors;
  Tensor num_points;
};

struct PillarLayout {
  /// Selects mmdetection3d's legacy layout, in which the offsets from the cell's centre also
  /// replace the raw coordinates.
  bool legacy = false;
  /// Appends the Euclidean length of the first three columns.
  bool with_distance = false;
  /// If this is false, only x and y have an offset from the cell's centre, as in Autoware and in
  /// mmdetection3d before 1.0.
  bool with_z_offset = true;
};

/// Describes the memory that Voxelizer::into() fills. Each buffer is contiguous and on the points'
/// device. `coors` has R rows, and rows beyond the last voxel get coordinates of -1 and zeros
/// elsewhere. Features have the points' dtype, or may be float16 for float32 points.
struct VoxelBuffers {
  TensorView coors;                        ///< int32 [R, 3]; for a batch [R, 4].
  std::optional<TensorView> num_points{};  ///< int32 [R].
  std::optional<TensorView> voxels{};      ///< [R, max_points, C].
  std::optional<TensorView> means{};       ///< [R, C].
  std::optional<TensorView> pillars{};     ///< [R, max_points, C + 6], or as `layout` says.
  std::optional<TensorView> voxel_ids{};   ///< int64 [N] or longer; the rest is set to -1.
  std::optional<TensorView> count{};       ///< int32 [1]. It is allocated if it is left out.
  PillarLayout layout{};
  /// The workspace is scratch memory for one call at a time, as uint8
  /// [Voxelizer::workspace_bytes()] or longer. A call that is given this and `count` allocates
  /// nothing, except that the CPU starts its threads on first use.
  std::optional<TensorView> workspace{};
};

/// Counts what became of the points. `points` is the sum of the five counts after it.
struct VoxelStatistics {
  std::int64_t points = 0;
  std::int64_t kept = 0;
  std::int64_t not_finite = 0;
  std::int64_t out_of_range = 0;
  std::int64_t lost_to_max_points = 0;
  std::int64_t lost_to_max_voxels = 0;
  std::int64_t voxels = 0;
};

/// Groups points by the cell `floor((p - min) / size)`. The arithmetic is in float32, unless the
/// points are float64 or the range reaches more than 65,536 cells from the origin. In such a range,
/// a dtype whose values are all further apart than the cells is refused. Points are [N, C] floats
/// with x, y, z first. A voxelizer holds only its settings, so threads may share one.
///
/// The overloads for a batch take clouds of one dtype and width. They concatenate the results, put
/// the cloud's index before each coordinate, and apply `max_voxels` to each cloud.
class LANEWISE_API Voxelizer {
 public:
  using Batch = std::span<const TensorView>;

  explicit Voxelizer(const VoxelSettings& settings);
  /// Returns a voxelizer with a detector's usual settings. presets() lists the names.
  static Voxelizer preset(std::string_view name);
  static std::vector<std::string_view> presets();

  const VoxelSettings& settings() const& noexcept { return settings_; }
  VoxelSettings settings() const&& noexcept { return settings_; }
  /// Returns the number of cells along x, y and z. It is `round((max - min) / size)`, computed in
  /// the precision that points of this dtype use.
  std::array<std::int64_t, 3> grid_size(DType points = DType::float32) const;

  /// Returns the occupied voxels, each with its first `max_points` points.
  Voxels operator()(const TensorView& points, const Context& context = {}) const;
  Voxels operator()(Batch clouds, const Context& context = {}) const;

  /// Returns the voxels together with voxel_ids(), from one grouping.
  VoxelsWithIds with_ids(const TensorView& points, const Context& context = {}) const;
  VoxelsWithIds with_ids(Batch clouds, const Context& context = {}) const;

  /// Returns, as int64 [N], the row of each point's voxel, or -1 if it has none. A point that did
  /// not fit into a full voxel has that voxel's row.
  Tensor voxel_ids(const TensorView& points, const Context& context = {}) const;
  Tensor voxel_ids(Batch clouds, const Context& context = {}) const;

  /// Returns, as int32 [N, 3], each point's cell as z, y, x, or (-1, -1, -1) for a point outside
  /// the grid. Neither `max_points` nor `max_voxels` applies.
  Tensor dynamic(const TensorView& points, const Context& context = {}) const;
  Tensor dynamic(Batch clouds, const Context& context = {}) const;

  /// Returns features [M, C], which are the means of the points that each voxel keeps.
  VoxelFeatures mean(const TensorView& points, const Context& context = {}) const;
  VoxelFeatures mean(Batch clouds, const Context& context = {}) const;

  /// Returns features [M, max_points, C + 6]. Each row has the raw columns, then x, y, z minus the
  /// mean of the voxel's kept points, and then x, y, z minus the cell's centre. Padding rows are
  /// zero.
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

  /// Returns the size of the workspace that into() needs for these arguments, or for clouds of the
  /// same layout with fewer points. It reads no point, and ignores `buffers.workspace`.
  std::int64_t workspace_bytes(const TensorView& points, const VoxelBuffers& buffers,
                               const Context& context = {}) const;
  std::int64_t workspace_bytes(Batch clouds, const VoxelBuffers& buffers,
                               const Context& context = {}) const;

 private:
  VoxelSettings settings_;
};

/// This is shorthand for `Voxelizer(settings)(points)`.
LANEWISE_API Voxels voxelize(const TensorView& points, const VoxelSettings& settings,
                             const Context& context = {});

}  // namespace lanewise

#pragma once

// A voxel map thins a cloud that arrives in pieces, such as the scans of a drive. It runs on the
// CPU.

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lanewise/quantize.h"

namespace lanewise {

/// Chooses a cell's value in one column. Floats are summed in float64, in the order that the
/// comment on Reduce describes, and `min`, `max` and `mode` are as there. Sums and means of
/// integers are exact, and a mean rounds to the nearest, with a tie going to the even number.
enum class MapReduce : std::uint8_t { mean, sum, min, max, mode, first };

/// Holds one or several columns of the points, in any real dtype.
struct MapField {
  TensorView values;  ///< [N] or [N, K].
  /// These bools have the shape of `values`. A missing value stays out of its cell's reduction, and
  /// a point whose x, y or z is missing has no cell.
  std::optional<TensorView> missing{};
  std::string name{};  ///< Error messages use it.
};

/// This 4 x 4 matrix is in row-major order, and its last row is 0, 0, 0, 1.
using Pose = std::array<double, 16>;

/// Holds a reduced point for each occupied cell of a grid without bounds, in the order in which the
/// cells first appeared. No result depends on how the points were cut into calls, and memory grows
/// with the cells, not with the points. A call that throws leaves the map as it was. Threads may
/// share a map while none of them changes it.
class LANEWISE_API VoxelMap {
 public:
  explicit VoxelMap(const UnboundedGrid& grid, MapReduce reduce = MapReduce::mean);
  /// Takes a reduction for each column.
  VoxelMap(const UnboundedGrid& grid, std::vector<MapReduce> reduce);
  /// A map that was moved from may only be assigned to or destroyed.
  VoxelMap(VoxelMap&&) noexcept;
  VoxelMap& operator=(VoxelMap&&) noexcept;
  ~VoxelMap();

  /// Adds [N, C] floats with x, y, z first. The first call fixes the dtype and the columns. A pose
  /// moves x, y and z in float64, and leaves the other columns as they are.
  void add(const TensorView& points, const std::optional<Pose>& pose = {},
           const Context& context = {});
  /// Adds points whose columns are those of the fields, side by side, with x, y, z first.
  void add(std::span<const MapField> fields, const std::optional<Pose>& pose = {},
           const Context& context = {});

  /// Returns the fields, with a row for each cell that has at least `min_points` points. A field
  /// that has been added with `missing` has it here too. Fields keep their dtypes, except that
  /// integer sums that do not fit become int64, and that a pose makes x, y and z float64 unless
  /// they are float32 and it moves them by at most 65,536 voxels.
  std::vector<MapField> fields(std::int64_t min_points = 1, const Context& context = {}) const;
  /// Returns the only field. Its means have the bits of one downsample() of all the points.
  Tensor points(std::int64_t min_points = 1, const Context& context = {}) const;

  std::int64_t size() const noexcept;  ///< This is the number of cells, M.
  Tensor cells() const;                ///< int32 [M, 3]: each row is a cell's x, y and z.
  Tensor counts() const;               ///< int64 [M]: each entry is a cell's number of points.

  /// Returns, as int64 [N], the row of each point's cell, or -1 if the map does not have it.
  Tensor find(const TensorView& points, const Context& context = {}) const;
  Tensor find(std::span<const MapField> fields, const Context& context = {}) const;

  /// Removes the cells whose centres are further than `radius` from `center`. The others keep their
  /// order.
  void remove_far(std::array<double, 3> center, double radius, const Context& context = {});

  /// Returns the whole state, which starts with the version of its format. A map that load() makes
  /// of it goes on with the same bits.
  std::vector<std::byte> save() const;
  static VoxelMap load(std::span<const std::byte> saved);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lanewise

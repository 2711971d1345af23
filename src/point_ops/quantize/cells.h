#pragma once

// This class groups the points of a cloud by their cells on the CPU, however far apart those are.

#include <array>
#include <cstdint>

#include "grouping/cells.h"
#include "point_ops/quantize/kernels.h"

namespace lanewise::detail {

class OccupiedCells {
 public:
  // The sizes in bytes are those of Groups::number().
  OccupiedCells(const char* op, const TensorView& points, const UnboundedGrid& grid, bool sorted,
                std::int64_t cell_bytes, std::int64_t row_bytes, const Context& context);

  const Groups& groups() const { return *found_.groups; }
  Isa isa() const { return isa_; }
  int threads() const { return threads_; }

  // Writes x, y, z of the tile's cells, given their first points. Both arrays start at cell 0.
  void write_cells(const GroupTile& tile, const std::int64_t* index, std::int32_t* cells) const;

 private:
  std::array<double, 3> cell_of(std::array<double, 3> point) const;
  void find_bounds(const char* op);

  UnboundedGrid grid_;
  Isa isa_;
  int threads_;
  Rows xyz_;
  QuantizeKernels kernels_;
  Bounds bounds_;
  std::array<std::int32_t, 3> lowest_{};  // This is the cell of the bounds' low corner.
  CellGroups found_{};
};

}  // namespace lanewise::detail

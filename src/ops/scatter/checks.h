#pragma once

// The arguments that the scatter operators share.

#include <cstdint>

#include "core/check.h"
#include "grouping/groups.h"
#include "grouping/rows.h"
#include "lanewise/scatter.h"

namespace lanewise::detail {

inline void check_matrix(const char* op, Name name, const TensorView& matrix) {
  require_cpu(op, name, matrix);
  if (matrix.rank() != 2) {
    fail_value(op, name, " has shape ", matrix.shape(), ", expected a matrix: two axes");
  }
  if (matrix.shape()[0] > kMostRows) {
    fail_value(op, name, " has ", matrix.shape()[0], " rows, expected at most ", kMostRows);
  }
}

inline void check_reduction(const char* op, const TensorView& features, Reduce reduce) {
  if (reduce > Reduce::max) fail_value(op, "unknown reduction ", static_cast<int>(reduce));
  if (!is_float(features.dtype())) {
    fail_type(op, "features has dtype ", features.dtype(),
              ", expected float16, bfloat16, float32 or float64");
  }
  check_matrix(op, "features", features);
}

inline void check_index_dtype(const char* op, Name name, const TensorView& indices) {
  require_cpu(op, name, indices);
  if (indices.dtype() != DType::int32 && indices.dtype() != DType::int64) {
    fail_type(op, name, " has dtype ", indices.dtype(), ", expected int32 or int64");
  }
}

inline void check_coors(const char* op, const TensorView& coors) {
  check_index_dtype(op, "coors", coors);
  check_matrix(op, "coors", coors);
  if (coors.shape()[1] != 3 && coors.shape()[1] != 4) {
    fail_value(op, "coors has shape ", coors.shape(), ", expected 3 or 4 columns");
  }
}

inline void check_same_rows(const char* op, Name name, const TensorView& tensor,
                            const TensorView& features) {
  if (tensor.shape()[0] != features.shape()[0]) {
    fail_value(op, name, " has ", tensor.shape()[0], " rows but features has ",
               features.shape()[0]);
  }
}

inline std::int64_t load_index(const std::byte* from, DType dtype, std::int64_t position = 0) {
  return dtype == DType::int32 ? load_unaligned<std::int32_t>(from, position)
                               : load_unaligned<std::int64_t>(from, position);
}

// A contiguous int32 copy, each id checked to be -1 or below `voxels`.
Tensor checked_voxel_ids(const char* op, const TensorView& voxel_ids, std::int64_t voxels);

}  // namespace lanewise::detail

#pragma once

// The operators of this family share these checks of shapes.

#include "core/check.h"

namespace lanewise::detail {

inline void check_matrix(const char* op, Name name, const TensorView& matrix) {
  if (matrix.rank() != 2) {
    fail_value(op, name, " has shape ", matrix.shape(), ", expected a matrix: two axes");
  }
  check_row_count(op, name, matrix.shape()[0]);
}

inline void check_coors_shape(const char* op, const TensorView& coors) {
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

}  // namespace lanewise::detail

#pragma once

#include "lanewise/boxes.h"

namespace lanewise::detail::cpu {

// The arguments have passed the checks.
void points_in_boxes(const char* op, const TensorView& points, const TensorView& boxes,
                     double margin, const TensorView& out, const Context& context);

}  // namespace lanewise::detail::cpu

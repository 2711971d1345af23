#pragma once

#include <vector>

#include "lanewise/boxes.h"

namespace lanewise::detail::cpu {

// The arguments have passed the checks.
void points_in_boxes(const char* op, const TensorView& points, const TensorView& boxes,
                     double margin, const TensorView& out, const Context& context);

// Returns the rows that are kept. It refuses a score that is NaN.
std::vector<std::int64_t> nms_rotated(const char* op, const TensorView& boxes,
                                      const TensorView& scores, double threshold,
                                      const Context& context);

}  // namespace lanewise::detail::cpu

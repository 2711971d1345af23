#include "lanewise/boxes.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/check.h"
#include "core/overlap.h"
#include "point_ops/boxes/backend.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kOp = "points_in_boxes";

void check_matrix(Name name, const TensorView& matrix, int columns, const char* expected) {
  require_cpu(kOp, name, matrix);
  if (!is_float(matrix.dtype())) {
    fail_type(kOp, name, " has dtype ", matrix.dtype(), ", expected a floating one");
  }
  if (matrix.rank() != 2 || matrix.shape()[1] < columns) {
    fail_value(kOp, name, " has shape ", matrix.shape(), ", expected ", expected);
  }
}

void check_inputs(const TensorView& points, const TensorView& boxes, double margin) {
  check_matrix("points", points, 3, "[N, 3 or more]: x, y, z");
  check_matrix("boxes", boxes, 7, "[B, 7 or more]: x, y, z, dx, dy, dz, heading");
  if (boxes.shape()[0] > std::numeric_limits<std::int32_t>::max()) {
    fail_value(kOp, "there are ", boxes.shape()[0], " boxes, more than int32 can number");
  }
  if (!std::isfinite(margin)) fail_value(kOp, "margin is ", margin, ", expected a finite number");
}

}  // namespace

Tensor points_in_boxes(const TensorView& points, const TensorView& boxes, double margin,
                       const Context& context) {
  check_inputs(points, boxes, margin);
  Tensor out(DType::int32, {points.shape()[0]});
  cpu::points_in_boxes(kOp, points, boxes, margin, out, context);
  return out;
}

void points_in_boxes(const TensorView& points, const TensorView& boxes, double margin,
                     const TensorView& out, const Context& context) {
  check_inputs(points, boxes, margin);
  require_cpu(kOp, "out", out);
  check_output(kOp, "out", out, DType::int32, {points.shape()[0]});
  check_disjoint(kOp, "out", out, "points", points);
  check_disjoint(kOp, "out", out, "boxes", boxes);
  cpu::points_in_boxes(kOp, points, boxes, margin, out, context);
}

Tensor nms_rotated(const TensorView& boxes, const TensorView& scores, double threshold,
                   const Context& context) {
  constexpr const char* op = "nms_rotated";
  require_cpu(op, "boxes", boxes);
  require_cpu(op, "scores", scores);
  check_float_dtype(op, "boxes", boxes);
  check_float_dtype(op, "scores", scores);
  if (boxes.rank() != 2 || (boxes.shape()[1] != 5 && boxes.shape()[1] < 7)) {
    fail_value(op, "boxes has shape ", boxes.shape(),
               ", expected [N, 5]: x, y, dx, dy, heading, or [N, 7 or more]: x, y, z, dx, dy, dz, "
               "heading");
  }
  const std::int64_t count = boxes.shape()[0];
  check_row_count(op, "boxes", count);
  if (scores.rank() != 1 || scores.size() != count) {
    fail_value(op, "scores has shape ", scores.shape(), ", expected ", Dims{count},
               ", one for each box");
  }
  if (!(threshold >= 0 && threshold <= 1)) {
    fail_value(op, "threshold is ", threshold, ", expected 0 to 1");
  }
  const auto kept = cpu::nms_rotated(op, boxes, scores, threshold, context);
  Tensor out(DType::int64, {std::ssize(kept)});
  std::ranges::copy(kept, out.data_as<std::int64_t>());
  return out;
}

}  // namespace lanewise

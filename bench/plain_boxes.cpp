// The peer of points_in_boxes: the loop that a detector's author would write. Unlike OpenPCDet's,
// it computes each box's sine and cosine once, and writes one index for each point.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <cstdint>

namespace nb = nanobind;

namespace {

template <class T, nb::ssize_t... kShape>
using Array = nb::ndarray<T, nb::shape<kShape...>, nb::c_contig, nb::device::cpu>;

void points_in_boxes(const Array<const float, -1, 4>& points,
                     const Array<const float, -1, 7>& boxes, float margin,
                     const Array<std::int32_t, -1>& out) {
  const std::size_t count = points.shape(0);
  if (out.size() != count) throw nb::value_error("points_in_boxes: out has another length");
  std::int32_t* const found = out.data();
  std::fill_n(found, count, -1);
  for (std::size_t b = 0; b < boxes.shape(0); ++b) {
    const float* const box = boxes.data() + 7 * b;
    const float cos = std::cos(box[6]);
    const float sin = std::sin(box[6]);
    const float* point = points.data();
    for (std::size_t i = 0; i < count; ++i, point += 4) {
      if (std::abs(point[2] - box[2]) > box[5] / 2) continue;
      const float x = point[0] - box[0];
      const float y = point[1] - box[1];
      if (std::abs(x * cos + y * sin) < box[3] / 2 + margin &&
          std::abs(y * cos - x * sin) < box[4] / 2 + margin && found[i] < 0) {
        found[i] = static_cast<std::int32_t>(b);
      }
    }
  }
}

}  // namespace

void bind_plain_boxes(nb::module_& module) { module.def("points_in_boxes", points_in_boxes); }

#include "tensor_ops/permute/layout.h"

#include <algorithm>
#include <cstdlib>

namespace lanewise::detail {
namespace {

// Returns the axes that are longer than 1, from the smallest stride to the largest.
Dims axes_by_stride(const TensorView& view) {
  Dims axes;
  for (std::size_t axis = view.rank(); axis-- > 0;) {
    if (view.shape()[axis] > 1) axes.push_back(static_cast<std::int64_t>(axis));
  }
  if (!view.contiguous()) {
    std::sort(axes.begin(), axes.end(), [&](std::int64_t a, std::int64_t b) {
      return std::abs(view.byte_strides()[a]) < std::abs(view.byte_strides()[b]);
    });
  }
  return axes;
}

// Adds an axis outside the others, and merges it with the last one if it continues it on both
// sides.
void add_axis(PermuteLayout& layout, std::int64_t length, std::int64_t from, std::int64_t to) {
  if (to < 0) {  // Walking the axis backwards on both sides copies the same elements.
    layout.from += (length - 1) * from;
    layout.to += (length - 1) * to;
    from = -from;
    to = -to;
  }
  if (layout.rank() == 0 && from == layout.width && to == layout.width) {
    layout.width *= length;
  } else if (layout.rank() > 0 && from == layout.from_strides.back() * layout.lengths.back() &&
             to == layout.to_strides.back() * layout.lengths.back()) {
    layout.lengths.back() *= length;
  } else {
    layout.lengths.push_back(length);
    layout.from_strides.push_back(from);
    layout.to_strides.push_back(to);
  }
}

// A broadcast axis reads the same bytes at each step, so it is never the one to read along.
std::size_t densest_input_axis(const PermuteLayout& layout) {
  std::size_t densest = 0;
  for (std::size_t axis = 1; axis < layout.rank(); ++axis) {
    const std::int64_t stride = std::abs(layout.from_strides[axis]);
    if (stride != 0 && stride < std::abs(layout.from_strides[densest])) densest = axis;
  }
  return densest;
}

}  // namespace

PermuteLayout plan_layout(const TensorView& from, const TensorView& to, bool conjugate) {
  PermuteLayout layout{};
  layout.from = static_cast<const std::byte*>(from.data());
  layout.to = static_cast<std::byte*>(to.data());
  if (to.size() == 0) return layout;
  layout.width = size_of(to.dtype());
  layout.bytes = to.size() * layout.width;
  layout.conjugated_width = conjugate ? size_of(to.dtype()) : 0;
  for (const std::int64_t axis : axes_by_stride(to)) {
    add_axis(layout, to.shape()[axis], from.byte_strides()[axis], to.byte_strides()[axis]);
  }
  const std::size_t densest = densest_input_axis(layout);
  layout.transposes = densest > 0;
  if (densest > 1) {
    for (Dims* dims : {&layout.lengths, &layout.from_strides, &layout.to_strides}) {
      std::rotate(dims->begin() + 1, dims->begin() + densest, dims->begin() + densest + 1);
    }
  }
  return layout;
}

}  // namespace lanewise::detail

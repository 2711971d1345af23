#pragma once

// The CPU and the GPU share this planner. Every permutation of axes is a copy between two views of
// one shape, and the planner reduces those views to a canonical form.

#include <cstddef>
#include <cstdint>

#include "lanewise/tensor.h"

namespace lanewise::detail {

// The canonical form has no axes of length 1, no axes that could be merged, and no negative strides
// in the output. Axis 0 has the smallest stride in the output. If the layout `transposes`, axis 1
// has the smallest stride in the input, and the two form a matrix whose rows are axis 0. The other
// axes follow in the order of the output's strides.
struct PermuteLayout {
  const std::byte* from;
  std::byte* to;
  // This many bytes move together. They are one element, or all of an axis that is dense on both
  // sides, such as the channels of a pixel. That axis is then not listed.
  std::int64_t width;
  // This is the size of the complex numbers that are conjugated on the way, or 0 for a plain copy.
  int conjugated_width;
  bool transposes;
  std::int64_t bytes;
  Dims lengths;
  Dims from_strides;  // Strides are in bytes.
  Dims to_strides;

  std::size_t rank() const { return lengths.size(); }
  // Returns whether the kernels that transpose in registers or in shared memory can move `width`
  // bytes.
  bool has_word_width() const {
    return width <= 16 && (width & (width - 1)) == 0 &&
           (conjugated_width == 0 || conjugated_width == width);
  }
};

// These are the widths of RGB pixels and of xyz points.
constexpr bool is_triple(std::int64_t width) { return width == 3 || width == 6 || width == 12; }

// `from` and `to` have one shape and one dtype, and `to` does not overlap itself. Empty views give
// a width of 0.
PermuteLayout plan_layout(const TensorView& from, const TensorView& to, bool conjugate = false);

}  // namespace lanewise::detail

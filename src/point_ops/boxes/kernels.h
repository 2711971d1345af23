#pragma once

#include <cstdint>

#include "point_ops/boxes/box_set.h"

namespace lanewise::detail {

// The kernel's buffers for this many points take 8 KB of L1 at most.
inline constexpr std::int64_t kBoxTile = 256;

// Writes the index of the first box that holds each of `count` <= kBoxTile points, or -1. `found`
// has room for kBoxTile results, and the kernel may write all of them.
template <class Real>
using BoxKernel = void (*)(const BoxSet<Real>& set, const RowView& points, std::int64_t first,
                           std::int64_t count, std::int32_t* found);

// `Real` is the type of wide_dtype(dtype).
template <class Real>
BoxKernel<Real> box_kernel(Isa isa, DType dtype);
template <>
BoxKernel<float> box_kernel<float>(Isa isa, DType dtype);
template <>
BoxKernel<double> box_kernel<double>(Isa isa, DType dtype);

}  // namespace lanewise::detail

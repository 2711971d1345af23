#pragma once

// A back end gets arguments whose dtypes, shapes and devices have passed the checks. The CPU checks
// the values of indices before it writes anything. A GPU would have to wait for such a check, so
// there an integer index that is out of range fails an assertion.

#include <cstdint>

#include "core/function_ref.h"
#include "cuda/queue.h"
#include "lanewise/scatter.h"

namespace lanewise::detail::cpu {

// `reserve` is called once with the number of voxels, and returns the tensors to fill.
void scatter_reduce(const char* op, const TensorView& features, const TensorView& coors,
                    Reduce reduce, FunctionRef<const Scattered&(std::int64_t)> reserve,
                    const Context& context);

// `features` is a matrix, and `fill` holds the bits of one element.
void gather_to_points(const char* op, const TensorView& features, const TensorView& voxel_ids,
                      std::uint64_t fill, const TensorView& out, const Context& context);

void bev_canvas(const char* op, const TensorView& features, const TensorView& coors,
                UnusedRows unused, const TensorView& out, const Context& context);

void bev_canvas_backward(const char* op, const TensorView& grad, const TensorView& coors,
                         UnusedRows unused, const TensorView& out, const Context& context);

// A dense tensor is a canvas with two or three spatial axes, and `coors` has a column for each.
void to_dense(const char* op, const TensorView& features, const TensorView& coors,
              const TensorView& out, const Context& context);

void to_dense_backward(const char* op, const TensorView& grad, const TensorView& coors,
                       const TensorView& out, const Context& context);

}  // namespace lanewise::detail::cpu

namespace lanewise::detail::gpu {

void scatter_reduce(const Queue& queue, const TensorView& features, const TensorView& coors,
                    Reduce reduce, FunctionRef<const Scattered&(std::int64_t)> reserve);

void gather_to_points(const Queue& queue, const TensorView& features, const TensorView& voxel_ids,
                      std::uint64_t fill, const TensorView& out);

void bev_canvas(const Queue& queue, const TensorView& features, const TensorView& coors,
                UnusedRows unused, const TensorView& out);

void bev_canvas_backward(const Queue& queue, const TensorView& grad, const TensorView& coors,
                         UnusedRows unused, const TensorView& out);

}  // namespace lanewise::detail::gpu

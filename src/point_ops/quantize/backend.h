#pragma once

// A back end gets arguments whose dtypes, shapes and devices have passed the checks. It calls
// `reserve` once with the number of cells, and fills the tensors that `reserve` returns.

#include <array>
#include <cstdint>

#include "core/function_ref.h"
#include "cuda/queue.h"
#include "lanewise/quantize.h"

namespace lanewise::detail {

void check_grid(const char* op, const UnboundedGrid& grid);

// Refuses the point in this row, whose cell does not fit int32.
[[noreturn]] void refuse_far_point(const char* op, std::int64_t row, std::array<double, 3> point,
                                   const UnboundedGrid& grid);

namespace cpu {

void quantize(const char* op, const TensorView& points, const UnboundedGrid& grid, VoxelOrder order,
              FunctionRef<const Quantized&(std::int64_t)> reserve, const Context& context);

// `k` has an entry for each cell, perhaps with a stride of 0. `out` is contiguous.
void pick(const char* op, const TensorView& inverse, const TensorView& k, std::int64_t* out,
          const Context& context);

void downsample(const char* op, const TensorView& points, const UnboundedGrid& grid,
                Downsample reduce, std::int64_t min_points,
                FunctionRef<const Tensor&(std::int64_t)> reserve, const Context& context);

}  // namespace cpu

namespace gpu {

void quantize(const Queue& queue, const TensorView& points, const UnboundedGrid& grid,
              VoxelOrder order, FunctionRef<const Quantized&(std::int64_t)> reserve);

// `k` is on the device, or else one int64 on the CPU that a stride of 0 repeats for each cell.
void pick(const Queue& queue, const TensorView& inverse, const TensorView& k, std::int64_t* out);

void downsample(const Queue& queue, const TensorView& points, const UnboundedGrid& grid,
                Downsample reduce, std::int64_t min_points,
                FunctionRef<const Tensor&(std::int64_t)> reserve);

}  // namespace gpu
}  // namespace lanewise::detail

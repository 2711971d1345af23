// A build without CUDA links this file in place of the GPU back end.

#include "core/fail.h"
#include "point_ops/quantize/backend.h"
#include "point_ops/scatter/backend.h"
#include "point_ops/segment/backend.h"
#include "point_ops/voxelize/backend.h"
#include "tensor_ops/compare/backend.h"
#include "tensor_ops/foreach/backend.h"
#include "tensor_ops/permute/backend.h"

namespace lanewise::detail::gpu {
namespace {

[[noreturn]] void refuse(const Queue& queue) {
  fail_runtime(queue.op, "the tensors are on ", queue.device,
               ", but this Lanewise was built without CUDA; build it with -DLANEWISE_CUDA=ON, or "
               "move them to the CPU first");
}

}  // namespace

std::shared_ptr<void> allocate(const Queue& queue, std::int64_t) { refuse(queue); }

void permute(const Queue& queue, const PermuteLayout&) { refuse(queue); }

void compare(const Queue& queue, const ElementwisePlan&, const Comparison&) { refuse(queue); }

void addcdiv(const Queue& queue, const ElementwisePlan&, DType, std::span<const double>, Rounding) {
  refuse(queue);
}

std::int64_t scratch_bytes(const VoxelRequest& request) { refuse(queue_of(request)); }

void voxelize(const VoxelRequest& request, Reserve) { refuse(queue_of(request)); }

void quantize(const Queue& queue, const TensorView&, const UnboundedGrid&, VoxelOrder,
              FunctionRef<const Quantized&(std::int64_t)>) {
  refuse(queue);
}

void pick(const Queue& queue, const TensorView&, const TensorView&, std::int64_t*) {
  refuse(queue);
}

void downsample(const Queue& queue, const TensorView&, const UnboundedGrid&, Downsample,
                std::int64_t, FunctionRef<const Tensor&(std::int64_t)>) {
  refuse(queue);
}

void segment_reduce(const Queue& queue, const SegmentCall&, void*, std::int64_t*) { refuse(queue); }

void segment_reduce_backward(const Queue& queue, const SegmentCall&, const TensorView&, void*) {
  refuse(queue);
}

void scatter_reduce(const Queue& queue, const TensorView&, const TensorView&, Reduce,
                    FunctionRef<const Scattered&(std::int64_t)>) {
  refuse(queue);
}

void gather_to_points(const Queue& queue, const TensorView&, const TensorView&, std::uint64_t,
                      const TensorView&) {
  refuse(queue);
}

void bev_canvas(const Queue& queue, const TensorView&, const TensorView&, UnusedRows,
                const TensorView&) {
  refuse(queue);
}

void bev_canvas_backward(const Queue& queue, const TensorView&, const TensorView&, UnusedRows,
                         const TensorView&) {
  refuse(queue);
}

}  // namespace lanewise::detail::gpu

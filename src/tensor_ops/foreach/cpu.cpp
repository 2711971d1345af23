#include "core/isa.h"
#include "core/parallel.h"
#include "tensor_ops/foreach/backend.h"
#include "tensor_ops/foreach/kernels.h"

namespace lanewise::detail {

void cpu::addcdiv(const char* op, const ElementwisePlan& plan, DType dtype,
                  std::span<const double> scalars, Rounding rounding, const Context& context) {
  const AddcdivKernel kernel = addcdiv_kernel(resolve_isa(op, context), dtype, rounding);
  // In cache, the divisions add half to the time of moving the bytes.
  run_elementwise(plan, plan_threads(op, context, plan.bytes() / 2 * 3),
                  [&](const Tile& tile) { kernel(tile, scalar_at(scalars, tile.position)); });
}

}  // namespace lanewise::detail

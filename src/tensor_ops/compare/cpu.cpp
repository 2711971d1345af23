#include "core/float_environment.h"
#include "core/isa.h"
#include "core/machine.h"
#include "core/parallel.h"
#include "elementwise/run.h"
#include "tensor_ops/compare/backend.h"
#include "tensor_ops/compare/kernels.h"

namespace lanewise::detail {

void cpu::compare(const char* op, const CompareCall& call, const Context& context) {
  const CompareKernel kernel = compare_kernel(resolve_isa(op, context), call.comparison);
  const std::size_t last = call.operands.size() - 1;
  const std::int64_t size = call.operands[1]->size();
  // A dense call on one thread and in cache needs no plan, which could take longer than comparing.
  const std::int64_t bytes = size * (1 + static_cast<std::int64_t>(last) * call.comparison.width);
  if (!exceeds_cache(bytes) && plan_threads(op, context, bytes) == 1 &&
      call.operands[1]->shape() == call.shape && size > 0 &&
      operands_are_dense(call.kinds(), call.shape, size, call.operands)) {
    const auto data = [&](std::size_t i) {
      return static_cast<std::byte*>(call.operands[i]->data());
    };
    const DefaultFloatEnvironment environment;
    return kernel(call.comparison, {data(1), data(last), data(0), size, call.mode});
  }
  const ElementwisePlan plan = call.plan();
  run_elementwise(plan, plan_threads(op, context, plan.bytes()), [&](const Tile& tile) {
    kernel(call.comparison, {tile.data[1], tile.data[last], tile.data[0], tile.size, call.mode,
                             tile.stream, tile.from_memory});
  });
}

}  // namespace lanewise::detail

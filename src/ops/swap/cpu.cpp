#include "ops/swap/cpu.h"

#include <array>
#include <cstring>

#include "core/parallel.h"
#include "elementwise/run.h"

namespace lanewise::detail {

void swap_on_cpu(const char* op, const TensorView& x, const TensorView& out,
                 const Context& context) {
  Dims strides = x.byte_strides();
  std::swap(strides[x.rank() - 2], strides[x.rank() - 1]);
  const auto swapped = TensorView::from_byte_strides(x.data(), x.dtype(), out.shape(), strides);
  const int width = size_of(x.dtype());
  ElementwisePlan plan({{width, true}, {width}});
  plan.add(out.shape(), std::array{&out, &swapped});
  run_elementwise(plan, plan_threads(op, context, plan.bytes()), [&](const Tile& tile) {
    std::memcpy(tile.data[0], tile.data[1], tile.size * width);
  });
}

}  // namespace lanewise::detail

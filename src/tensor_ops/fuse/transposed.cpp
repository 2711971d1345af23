#include "tensor_ops/fuse/transposed.h"

#include <algorithm>

#include "core/machine.h"
#include "core/overlap.h"
#include "tensor_ops/permute/backend.h"
#include "tensor_ops/permute/layout.h"

namespace lanewise::detail {
namespace {

// Returns whether the input's dense axis is another than that of the contiguous `out`.
bool is_transposed(const TensorView& in, const TensorView& out) {
  constexpr std::int64_t kFewest = 1024;  // A copy of fewer elements does not repay its set-up.
  if (in.size() < kFewest || out.size() == 0 || in.contiguous() || !out.contiguous()) return false;
  // A copy of a broadcast or of overlapping windows would be larger than its source.
  if (may_overlap_itself(in)) return false;
  const PermuteLayout layout = plan_layout(in, in.reinterpreted(in.dtype(), in.shape(), {}));
  return layout.transposes && layout.width < kCacheLine && layout.from_strides[1] == layout.width;
}

}  // namespace

std::vector<std::vector<TensorView>> with_transposed_inputs(const ListCall& call,
                                                            const Context& context) {
  std::vector<std::vector<TensorView>> lists;
  std::int64_t copied_bytes = 0;
  for (std::size_t k = 0; k < call.in.size(); ++k) {
    for (std::size_t i = 0; call.inputs[k].read && i < call.in[k].size(); ++i) {
      const TensorView& in = call.in[k][i];
      if (!is_transposed(in, call.results.empty() ? call.out[0][i] : call.results[0][i])) continue;
      // An input may be a file that is larger than memory, and a list may be of any length.
      copied_bytes += in.size() * size_of(in.dtype());
      if (copied_bytes > cache_sizes().last_level &&
          (call.in[k].size() > 1 || copied_bytes > usable_memory() / 8)) {
        return lists;
      }
      if (lists.empty()) {
        const auto add = [&](const auto& list) { lists.emplace_back(list.begin(), list.end()); };
        std::ranges::for_each(call.in, add);
        std::ranges::for_each(call.out, add);
        std::ranges::for_each(call.results, add);
      }
      lists[k][i] = Tensor(in.dtype(), in.shape());
      cpu::permute(call.op, in, lists[k][i], false, context);
    }
  }
  return lists;
}

}  // namespace lanewise::detail

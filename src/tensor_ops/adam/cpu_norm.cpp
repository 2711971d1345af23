#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "core/isa.h"
#include "core/ranges.h"
#include "elementwise/staging.h"
#include "tensor_ops/adam/backend.h"
#include "tensor_ops/adam/kernels.h"

namespace lanewise::detail {
namespace {

// Each gradient is summed in blocks of this many elements, and the blocks' sums are then added in
// order. The size is part of the result, so it must not follow the caches or the threads.
constexpr std::int64_t kBlock = 2048;

// Sums the squares of the plan's only operand.
double sum_of_squares(const char* op, const ElementwisePlan& plan, SquaresKernel kernel,
                      const Context& context) {
  const std::vector<Problem>& problems = plan.problems();
  std::vector<std::int64_t> first_block{0};
  first_block.reserve(problems.size() + 1);
  for (const Problem& problem : problems) {
    first_block.push_back(first_block.back() + ceil_div(problem.size, kBlock));
  }

  const int width = plan.kinds()[0].width;
  std::vector<double> sums(first_block.back());
  const auto sum_blocks = [&](std::int64_t begin, std::int64_t end) {
    std::array<double, kBlock> buffer;
    auto* const staged = reinterpret_cast<std::byte*>(buffer.data());
    auto first = std::upper_bound(first_block.begin(), first_block.end(), begin) - 1;
    for (std::int64_t block = begin; block < end; ++block) {
      if (block == first[1]) ++first;
      const Problem& problem = problems[first - first_block.begin()];
      std::byte* const base = plan.bases(problem)[0];
      const std::int64_t from = (block - *first) * kBlock;
      const std::int64_t size = std::min(kBlock, problem.size - from);
      // A permuted gradient, such as one in channels-last order, is dense in the plan's order.
      const bool dense =
          problem.rank == 0 || (problem.rank == 1 && plan.strides(problem, 0)[0] == width &&
                                reinterpret_cast<std::uintptr_t>(base) % width == 0);
      if (!dense) {
        stage({base, {width}, plan.lengths(problem), plan.strides(problem, 0)}, from, size, staged);
      }
      sums[block] = kernel(dense ? base + from * width : staged, size);
    }
  };
  const int threads = plan_threads(op, context, plan.bytes());
  // Several ranges for each thread keep a delayed thread from holding up the others.
  const std::int64_t length = ceil_div(std::ssize(sums), threads == 1 ? 1 : 16 * threads);
  for_each_range(threads, std::ssize(sums), length, sum_blocks);
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

double cpu::gradient_norm(const char* op, std::span<const AdamParameter> parameters,
                          const Context& context) {
  const Isa isa = resolve_isa(op, context);
  double total = 0;
  for (const DType dtype : {DType::float16, DType::bfloat16, DType::float32, DType::float64}) {
    // The planner orders the axes by the strides of an output, so the gradient poses as one.
    ElementwisePlan plan({{size_of(dtype), true}});
    for (const AdamParameter& parameter : parameters) {
      const TensorView* const grad = &parameter.grad;
      if (grad->dtype() == dtype) plan.add(grad->shape(), {&grad, 1});
    }
    if (plan.size() > 0) total += sum_of_squares(op, plan, squares_kernel(isa, dtype), context);
  }
  return std::sqrt(total);
}

}  // namespace lanewise::detail

#include <algorithm>

#include "core/fail.h"
#include "core/float_environment.h"
#include "core/prefetch.h"
#include "grouping/rows.h"
#include "grouping/sums.h"
#include "ops/segment/internal.h"

namespace lanewise::detail {
namespace {

// Adds the top row of the stack to `sum`, and removes it.
void pop_into(std::vector<double>& stack, std::int64_t columns, double* sum) {
  for (std::int64_t c = columns; c-- > 0; stack.pop_back()) sum[c] += stack.back();
}

}  // namespace

void RunningSums::close_block(std::int64_t segment) {
  std::vector<double>& stack = closed_[segment];
  double* const sum = open_.data() + segment * columns_;
  for (std::int64_t n = counts_[segment] / kSumBlock; n % 2 == 0; n /= 2) {
    pop_into(stack, columns_, sum);
  }
  stack.insert(stack.end(), sum, sum + columns_);
  std::fill_n(sum, columns_, 0.0);
}

void RunningSums::add(const TensorView& values, const TensorView& ids, std::int64_t count) {
  constexpr const char* kOp = "RunningSums";
  constexpr std::int64_t kAhead = 16;
  const auto is_plain = [](const TensorView& view, DType dtype, const Dims& shape) {
    return view.dtype() == dtype && view.shape() == shape && view.contiguous() &&
           view.device() == Device{};
  };
  const std::int64_t rows = ids.size();
  if (!is_plain(values, DType::float64, {rows, columns_}) || !is_plain(ids, DType::int64, {rows})) {
    fail_value(kOp, "expected contiguous float64 values [N, ", columns_, "] and int64 ids [N]");
  }
  count = std::max(count, std::ssize(counts_));
  counts_.resize(count);
  open_.resize(count * columns_);
  const auto* const from = static_cast<const std::byte*>(values.data());
  const auto id_at = [&](std::int64_t row) {
    return load_unaligned<std::int64_t>(static_cast<const std::byte*>(ids.data()), row);
  };
  const DefaultFloatEnvironment environment;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto later = std::clamp<std::int64_t>(id_at(std::min(row + kAhead, rows - 1)), 0, count);
    prefetch(counts_.data() + later);
    prefetch(open_.data() + later * columns_);
    const std::int64_t id = id_at(row);
    if (id < 0) continue;
    if (id >= count) fail_value(kOp, Name("ids", row), " is ", id, ", expected less than ", count);
    if (counts_[id] > 0 && counts_[id] % kSumBlock == 0) close_block(id);
    ++counts_[id];
    for (std::int64_t c = 0; c < columns_; ++c) {
      open_[id * columns_ + c] += load_unaligned<double>(from, row * columns_ + c);
    }
  }
}

Tensor RunningSums::finish() {
  const DefaultFloatEnvironment environment;
  for (auto& [segment, stack] : closed_) {
    while (!stack.empty()) pop_into(stack, columns_, open_.data() + segment * columns_);
  }
  const auto sums = std::make_shared<std::vector<double>>(std::move(open_));
  const TensorView view(sums->data(), {std::ssize(counts_), columns_});
  *this = RunningSums(columns_);
  return {view, sums};
}

}  // namespace lanewise::detail

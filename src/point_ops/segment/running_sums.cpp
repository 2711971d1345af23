#include <algorithm>
#include <memory>

#include "core/fail.h"
#include "core/float_environment.h"
#include "core/prefetch.h"
#include "grouping/rows.h"
#include "grouping/sums.h"
#include "point_ops/segment/internal.h"

namespace lanewise::detail {

void RunningSums::close_block(std::int64_t segment) {
  Closed& closed = closed_[segment];
  double sum = std::exchange(open_[segment], 0.0);
  for (std::int64_t n = ++closed.blocks; n % 2 == 0; n /= 2) {
    sum += closed.stack.back();
    closed.stack.pop_back();
  }
  closed.stack.push_back(sum);
  filled_[segment] = 0;
}

void RunningSums::add(const TensorView& values, const TensorView& ids, std::int64_t count) {
  constexpr const char* kOp = "RunningSums";
  constexpr std::int64_t kAhead = 16;
  const std::int64_t rows = ids.size();
  const auto is_plain = [=](const TensorView& view, DType dtype) {
    return view.dtype() == dtype && view.size() == rows && view.contiguous() &&
           view.device() == Device{};
  };
  if (!is_plain(values, DType::float64) || !is_plain(ids, DType::int64)) {
    fail_value(kOp, "expected as many contiguous float64 values as int64 ids");
  }
  count = std::max<std::int64_t>(count, std::ssize(open_));
  open_.resize(count);
  filled_.resize(count);
  const auto id_at = [&](std::int64_t row) {
    return load_unaligned<std::int64_t>(static_cast<const std::byte*>(ids.data()), row);
  };
  const DefaultFloatEnvironment environment;
  for (std::int64_t row = 0; row < rows; ++row) {
    const auto later = std::clamp<std::int64_t>(id_at(std::min(row + kAhead, rows - 1)), 0, count);
    prefetch(open_.data() + later);
    prefetch(filled_.data() + later);
    const std::int64_t id = id_at(row);
    if (id < 0) continue;
    if (id >= count) fail_value(kOp, Name("ids", row), " is ", id, ", expected less than ", count);
    if (filled_[id] == kSumBlock) close_block(id);
    ++filled_[id];
    open_[id] += load_unaligned<double>(static_cast<const std::byte*>(values.data()), row);
  }
}

Tensor RunningSums::finish() {
  const DefaultFloatEnvironment environment;
  for (auto& [segment, closed] : closed_) {
    for (; !closed.stack.empty(); closed.stack.pop_back()) open_[segment] += closed.stack.back();
  }
  const auto sums = std::make_shared<std::vector<double>>(std::move(open_));
  *this = {};
  return {TensorView(sums->data(), {std::ssize(*sums)}), sums};
}

}  // namespace lanewise::detail

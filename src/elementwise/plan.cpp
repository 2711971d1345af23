#include "elementwise/plan.h"

#include <algorithm>
#include <cstdlib>

#include "core/check.h"
#include "core/machine.h"

namespace lanewise::detail {
namespace {

// Returns the operand's byte stride along an axis of the broadcast shape.
std::int64_t broadcast_stride(const TensorView& operand, std::size_t rank, std::size_t axis) {
  if (axis + operand.rank() < rank) return 0;
  const std::size_t own = axis + operand.rank() - rank;
  return operand.shape()[own] == 1 ? 0 : operand.byte_strides()[own];
}

}  // namespace

ElementwisePlan::ElementwisePlan(std::vector<OperandKind> kinds, std::size_t expected_problems)
    : kinds_(std::move(kinds)) {
  problems_.reserve(expected_problems);
  bases_.reserve(expected_problems * kinds_.size());
  for (const OperandKind kind : kinds_) has_packed_ = has_packed_ || kind.packed();
}

void ElementwisePlan::add(const Dims& shape, std::span<const TensorView* const> operands) {
  const std::size_t position = positions_++;
  std::int64_t size = 1;
  for (const std::int64_t length : shape) size *= length;
  if (size == 0) return;
  const std::size_t layout = layouts_.size();
  const int rank =
      operands_are_dense(kinds_, shape, size, operands) ? 0 : add_layout(shape, operands);
  problems_.push_back({size_, size, rank, layout, position});
  size_ += size;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    bases_.push_back(static_cast<std::byte*>(operands[i]->data()));
    const std::int64_t step = rank > 0 ? std::abs(layouts_[layout + (i + 1) * rank]) : 0;
    if (step > std::max(kinds_[i].width, 1) && step <= kCacheLine) {
      gap_bytes_ += static_cast<double>(size) * static_cast<double>(step - kinds_[i].width);
    }
    for (std::size_t j = 0; kinds_[i].output && !in_place_ && j < operands.size(); ++j) {
      in_place_ = !kinds_[j].output && operands[j]->data() == operands[i]->data();
    }
  }
}

std::int64_t ElementwisePlan::bytes() const {
  std::int64_t width = 0;
  for (const OperandKind kind : kinds_) width += kind.width;
  const double bytes =
      static_cast<double>(size_) * static_cast<double>(std::max<std::int64_t>(width, 1));
  return static_cast<std::int64_t>(std::min(bytes + gap_bytes_, static_cast<double>(kMaxBytes)));
}

bool operands_are_dense(std::span<const OperandKind> kinds, const Dims& shape, std::int64_t size,
                        std::span<const TensorView* const> operands) {
  for (std::size_t i = 0; i < operands.size(); ++i) {
    const TensorView& operand = *operands[i];
    if (!operand.contiguous()) return false;
    if (kinds[i].packed()) {
      const bool padded_inside = shape.back() % 8 != 0 && shape.back() != size;
      if (padded_inside || operand.size() != ceil_div(size, 8)) return false;
    } else if (operand.size() != size ||
               (reinterpret_cast<std::uintptr_t>(operand.data()) & (kinds[i].width - 1)) != 0) {
      return false;
    }
  }
  return true;
}

int ElementwisePlan::add_layout(const Dims& shape, std::span<const TensorView* const> operands) {
  const auto stride = [&](std::size_t operand, std::int64_t axis) {
    return broadcast_stride(*operands[operand], shape.size(), axis);
  };

  Dims order;  // The innermost axis comes first.
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    const bool pinned = has_packed_ && axis + 1 == shape.size();
    if (shape[axis] > 1 || pinned) order.push_back(static_cast<std::int64_t>(axis));
  }
  if (!has_packed_) {
    std::sort(order.begin(), order.end(), [&](std::int64_t a, std::int64_t b) {
      return std::abs(stride(0, a)) < std::abs(stride(0, b));
    });
  }

  Dims lengths;
  Dims axes;  // For each merged axis, this holds the innermost of its original axes.
  for (const std::int64_t axis : order) {
    bool merges = !axes.empty();
    for (std::size_t i = 0; merges && i < operands.size(); ++i) {
      const bool in_bits = kinds_[i].packed() && axes.size() == 1;
      merges = (!in_bits || lengths.back() % 8 == 0) &&
               stride(i, axis) == stride(i, axes.back()) * (lengths.back() / (in_bits ? 8 : 1));
    }
    if (merges) {
      lengths.back() *= shape[axis];
    } else {
      lengths.push_back(shape[axis]);
      axes.push_back(axis);
    }
  }

  if (axes.empty()) {  // The problem is a single misaligned element.
    layouts_.push_back(1);
    layouts_.insert(layouts_.end(), operands.size(), 0);
    return 1;
  }
  layouts_.insert(layouts_.end(), lengths.begin(), lengths.end());
  for (std::size_t i = 0; i < operands.size(); ++i) {
    for (const std::int64_t axis : axes) layouts_.push_back(stride(i, axis));
  }
  return static_cast<int>(axes.size());
}

}  // namespace lanewise::detail

#pragma once

// The iteration planner of all element-wise operators. It reduces shapes, strides and lists to one
// range of elements; run.h cuts that range into tiles whose operands are dense.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise::detail {

// What the tensors in one argument position have in common.
struct OperandKind {
  int width;  // Bytes in an element, or kPacked.
  bool output = false;

  // A bit mask: eight elements of the last axis in each byte, with rows padded by zero bits.
  static constexpr int kPacked = 0;
  bool packed() const { return width == kPacked; }
};

// Whether a kernel can take the operands, of `size` elements in all, just as they lie.
bool operands_are_dense(std::span<const OperandKind> kinds, const Dims& shape, std::int64_t size,
                        std::span<const TensorView* const> operands);

// One position of the lists, in canonical form: no axes of length 1, no axes that could be merged,
// and the smallest stride of the first output innermost. A packed operand pins the last axis.
struct Problem {
  std::int64_t begin;  // Its first element in the range of the whole plan.
  std::int64_t size;
  int rank;            // 0 if every operand is dense and aligned: there is nothing to walk.
  std::size_t layout;  // Where its lengths and strides start.
  // Its index in the lists. Empty tensors make no problem, but they are counted.
  std::size_t position;
};

class ElementwisePlan {
 public:
  explicit ElementwisePlan(std::vector<OperandKind> kinds, std::size_t expected_problems = 1);

  // Adds one tensor for each kind. They have passed the operator's checks: each broadcasts to
  // `shape` (a packed one to packed_shape(shape), but never along the last axis), outputs have it
  // exactly, and an output overlaps no input other than by being it.
  void add(const Dims& shape, std::span<const TensorView* const> operands);

  const std::vector<OperandKind>& kinds() const { return kinds_; }
  const std::vector<Problem>& problems() const { return problems_; }
  std::int64_t size() const { return size_; }
  // The memory that a pass touches, roughly.
  std::int64_t bytes() const;
  bool in_place() const { return in_place_; }
  bool all_dense() const { return layouts_.empty(); }
  bool has_packed() const { return has_packed_; }

  std::byte* const* bases(const Problem& problem) const {
    return &bases_[(&problem - problems_.data()) * kinds_.size()];
  }
  // Lengths and byte strides, innermost axis first.
  std::span<const std::int64_t> lengths(const Problem& problem) const {
    return strides(problem, -1);
  }
  std::span<const std::int64_t> strides(const Problem& problem, std::ptrdiff_t operand) const {
    return std::span(layouts_).subspan(problem.layout + (operand + 1) * problem.rank, problem.rank);
  }

 private:
  int add_layout(const Dims& shape, std::span<const TensorView* const> operands);

  std::vector<OperandKind> kinds_;
  std::vector<Problem> problems_;
  std::vector<std::byte*> bases_;
  std::vector<std::int64_t> layouts_;
  std::size_t positions_ = 0;
  std::int64_t size_ = 0;
  bool in_place_ = false;
  bool has_packed_ = false;
};

}  // namespace lanewise::detail

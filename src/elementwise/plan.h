#pragma once

// This is the iteration planner of all element-wise operators. It reduces shapes, strides and lists
// to one range of elements; run.h cuts that range into tiles whose operands are dense.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "lanewise/tensor.h"

namespace lanewise::detail {

// Describes what all the tensors of one argument have in common.
struct OperandKind {
  int width;  // This is the size of an element in bytes, or kPacked.
  bool output = false;

  // A packed mask has eight elements of the last axis in each byte, and pads rows with zero bits.
  static constexpr int kPacked = 0;
  bool packed() const { return width == kPacked; }
};

// Returns whether a kernel can use the operands, of `size` elements each, without any copy.
bool operands_are_dense(std::span<const OperandKind> kinds, const Dims& shape, std::int64_t size,
                        std::span<const TensorView* const> operands);

// A problem is one position of the lists. Its axes are merged, and those of length 1 are dropped.
// They are sorted by the first operand's strides, unless a packed operand keeps the last axis
// fixed.
struct Problem {
  std::int64_t begin;  // This is the index of its first element in the range of the whole plan.
  std::int64_t size;
  int rank;            // The rank is 0 if every operand is dense and aligned.
  std::size_t layout;  // Its lengths and strides start at this index of the plan's table.
  // This is its index in the lists, counting the empty tensors, for which no problem is made.
  std::size_t position;
};

class ElementwisePlan {
 public:
  // The outputs, if there are any, come first.
  explicit ElementwisePlan(std::vector<OperandKind> kinds, std::size_t expected_problems = 1);

  // Adds one tensor for each kind. They have passed the operator's checks: each broadcasts to
  // `shape` (a packed one to packed_shape(shape), but never along the last axis), outputs have it
  // exactly, and an output overlaps no input other than by being it.
  void add(const Dims& shape, std::span<const TensorView* const> operands);

  const std::vector<OperandKind>& kinds() const { return kinds_; }
  const std::vector<Problem>& problems() const { return problems_; }
  std::int64_t size() const { return size_; }
  // Estimates the bytes that a pass reads and writes.
  std::int64_t bytes() const;
  bool in_place() const { return in_place_; }
  bool all_dense() const { return layouts_.empty(); }
  bool has_packed() const { return has_packed_; }

  std::byte* const* bases(const Problem& problem) const {
    return &bases_[(&problem - problems_.data()) * kinds_.size()];
  }
  // These return the lengths and the byte strides, with the innermost axis first.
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
  double gap_bytes_ = 0;  // These lie between the elements, but in their cache lines.
  bool in_place_ = false;
  bool has_packed_ = false;
};

}  // namespace lanewise::detail

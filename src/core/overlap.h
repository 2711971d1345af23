#pragma once

#include <cstdint>
#include <vector>

#include "core/fail.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Returns whether two views share a byte. Interleaved views, such as two columns of one matrix, do
// not. The search is bounded, and strides too tangled to decide count as overlapping.
bool may_overlap(const TensorView& a, const TensorView& b);

// The answer is exact for sliced and transposed views, and true for other interleavings of axes.
bool may_overlap_itself(const TensorView& view);

// Returns whether each index gives the same bytes in both views.
bool same_elements(const TensorView& a, const TensorView& b);

void check_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                    const TensorView& in);

// Checks the element-wise rule, by which an output is either exactly the input or disjoint from it.
void check_in_place_or_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                                const TensorView& in);

// Checks the element-wise rule for lists in O(n log n) time. Outputs are disjoint from each other,
// and an output may be exactly an input only if their names have the same index.
class ListOverlapCheck {
 public:
  explicit ListOverlapCheck(const char* op) : op_(op) {}

  // Add every output, then call check_outputs(), then check each input. Views are borrowed.
  void add_output(Name name, const TensorView& out);
  void check_outputs();
  void check_input(Name name, const TensorView& in) const;

 private:
  struct Output {
    std::uintptr_t begin;
    std::uintptr_t furthest_end;  // No output up to this one ends at a higher address.
    const TensorView* view;
    Name name;
  };

  const char* op_;
  std::vector<Output> outputs_;
};

}  // namespace lanewise::detail

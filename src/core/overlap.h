#pragma once

#include <memory>

#include "core/fail.h"
#include "core/view_index.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Returns whether two views share a byte. Interleaved views, such as two columns of one matrix, do
// not. The search is bounded, and strides too tangled to decide count as overlapping. Here and in
// the checks below, two mapped() views are also compared by their places in their files.
bool may_overlap(const TensorView& out, const TensorView& in);

// The answer is exact for sliced and transposed views, and true for other interleavings of axes.
bool may_overlap_itself(const TensorView& view);

void check_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                    const TensorView& in);

// Checks the element-wise rule, by which an output is either exactly the input or disjoint from it.
void check_in_place_or_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                                const TensorView& in);

// Checks the element-wise rule for lists in O(n log n) time. Outputs are disjoint from each other,
// and an output may be exactly an input only if their names have the same index.
class ListOverlapCheck {
 public:
  explicit ListOverlapCheck(const char* op);
  ~ListOverlapCheck();

  // Add every output, then call check_outputs(), then check each input. Views are borrowed.
  void add_output(Name name, const TensorView& out);
  void check_outputs();
  void check_input(Name name, const TensorView& in) const;

 private:
  struct InFiles;

  const char* op_;
  ViewIndex outputs_;
  std::unique_ptr<InFiles> in_files_;  // It is null unless an output is mapped().
};

}  // namespace lanewise::detail

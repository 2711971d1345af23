#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <span>

namespace lanewise::detail {
namespace {

struct Extent {
  std::uintptr_t begin;
  std::uintptr_t end;
};

Extent extent_of(const TensorView& view) {
  const auto first = reinterpret_cast<std::uintptr_t>(view.data());
  if (view.contiguous()) return {first, first + view.size() * size_of(view.dtype())};
  Extent extent{first, first + size_of(view.dtype())};
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t span = view.byte_strides()[axis] * (view.shape()[axis] - 1);
    (span < 0 ? extent.begin : extent.end) += span;
  }
  return extent;
}

// Contributes step * k to an offset, for any k in [0, last].
struct Term {
  std::int64_t step;
  std::int64_t last;
};

void add_axes(const TensorView& view, std::vector<Term>& terms) {
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    if (view.shape()[axis] > 1) {
      terms.push_back({std::abs(view.byte_strides()[axis]), view.shape()[axis] - 1});
    }
  }
  std::sort(terms.begin(), terms.end(), [](Term a, Term b) { return a.step < b.step; });
}

// Joins terms whose sums leave no gaps. The first term of the result has step 1.
std::vector<Term> merge_terms(std::int64_t slack, const std::vector<Term>& sorted) {
  std::vector<Term> merged{{1, slack}};
  for (const Term term : sorted) {
    Term& inner = merged.back();
    if (term.step % inner.step == 0 && term.step / inner.step <= inner.last + 1) {
      inner.last += term.step / inner.step * term.last;
    } else {
      merged.push_back(term);
    }
  }
  return merged;
}

// Returns true if the terms can sum to `target`, and also if the search exceeds its budget.
bool reachable(std::span<const Term> terms, std::int64_t target, int& budget) {
  if (terms.size() == 1) return target <= terms[0].last;
  const Term outer = terms.back();
  const auto inner = terms.first(terms.size() - 1);
  std::int64_t inner_reach = inner[0].last;
  std::int64_t divisor = outer.step;
  for (const Term term : inner.subspan(1)) {
    inner_reach += term.step * term.last;
    divisor = std::gcd(divisor, term.step);
  }
  if (target % divisor > inner[0].last) return false;
  for (std::int64_t k = std::min(outer.last, target / outer.step);
       k >= 0 && target - k * outer.step <= inner_reach; --k) {
    if (--budget < 0 || reachable(inner, target - k * outer.step, budget)) return true;
  }
  return false;
}

[[noreturn]] void fail_partial_overlap(const char* op, Name out_name, Name in_name) {
  fail_value(op, out_name, " overlaps ", in_name,
             "; an output must be exactly one of its own inputs, or separate from all inputs");
}

}  // namespace

bool may_overlap(const TensorView& a, const TensorView& b) {
  if (a.size() == 0 || b.size() == 0 || a.device() != b.device()) return false;
  const Extent a_extent = extent_of(a);
  const Extent b_extent = extent_of(b);
  if (a_extent.end <= b_extent.begin || b_extent.end <= a_extent.begin) return false;

  // For a shared byte, its offset from a's first byte and its distance to b's last byte add up to
  // the distance between those two.
  std::vector<Term> terms;
  add_axes(a, terms);
  add_axes(b, terms);
  int budget = 100'000;
  return reachable(merge_terms(size_of(a.dtype()) + size_of(b.dtype()) - 2, terms),
                   static_cast<std::int64_t>(b_extent.end - 1 - a_extent.begin), budget);
}

bool may_overlap_itself(const TensorView& view) {
  if (view.contiguous()) return false;
  std::vector<Term> terms;
  add_axes(view, terms);
  std::int64_t covered = size_of(view.dtype());
  for (const Term term : terms) {
    if (term.step < covered) return true;
    covered += term.step * term.last;
  }
  return false;
}

bool same_elements(const TensorView& a, const TensorView& b) {
  return a.data() == b.data() && size_of(a.dtype()) == size_of(b.dtype()) &&
         a.shape() == b.shape() && a.byte_strides() == b.byte_strides();
}

void check_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                    const TensorView& in) {
  if (may_overlap(out, in)) {
    fail_value(op, out_name, " overlaps ", in_name, "; they must be separate memory");
  }
}

void check_in_place_or_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                                const TensorView& in) {
  if (!same_elements(out, in) && may_overlap(out, in)) fail_partial_overlap(op, out_name, in_name);
}

void ListOverlapCheck::add_output(Name name, const TensorView& out) {
  if (out.size() == 0) return;
  const Extent extent = extent_of(out);
  outputs_.push_back({extent.begin, extent.end, &out, name});
}

void ListOverlapCheck::check_outputs() {
  std::sort(outputs_.begin(), outputs_.end(), [](const Output& a, const Output& b) {
    return a.begin != b.begin ? a.begin < b.begin : a.name.index < b.name.index;
  });
  for (std::size_t i = 1; i < outputs_.size(); ++i) {
    Output& output = outputs_[i];
    for (std::size_t j = i; j-- > 0 && outputs_[j].furthest_end > output.begin;) {
      check_disjoint(op_, output.name, *output.view, outputs_[j].name, *outputs_[j].view);
    }
    output.furthest_end = std::max(output.furthest_end, outputs_[i - 1].furthest_end);
  }
}

void ListOverlapCheck::check_input(Name name, const TensorView& in) const {
  if (in.size() == 0 || outputs_.empty()) return;
  const Extent extent = extent_of(in);
  // Finds the last output that begins below the input's end, without unpredictable branches.
  std::size_t last = 0;
  for (std::size_t count = outputs_.size(); count > 1; count -= count / 2) {
    last += outputs_[last + count / 2].begin < extent.end ? count / 2 : 0;
  }
  for (std::size_t j = last + 1; j-- > 0 && outputs_[j].furthest_end > extent.begin;) {
    const Output& output = outputs_[j];
    if (output.name.index == name.index && same_elements(*output.view, in)) return;
    if (may_overlap(*output.view, in)) fail_partial_overlap(op_, output.name, name);
  }
}

}  // namespace lanewise::detail

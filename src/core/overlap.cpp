#include "core/overlap.h"

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <numeric>
#include <span>
#include <vector>

#include "core/file_mappings.h"

namespace lanewise::detail {
namespace {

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

[[noreturn]] void fail_overlap(const char* op, Name out_name, Name in_name) {
  fail_value(op, out_name, " overlaps ", in_name, "; they must be separate memory");
}

[[noreturn]] void fail_partial_overlap(const char* op, Name out_name, Name in_name) {
  fail_value(op, out_name, " overlaps ", in_name,
             "; an output must be exactly one of its own inputs, or separate from all inputs");
}

bool share_an_address(const TensorView& a, const TensorView& b) {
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

// Returns whether each index gives the same bytes in both views.
bool same_elements(const TensorView& a, const TensorView& b) {
  return a.data() == b.data() && size_of(a.dtype()) == size_of(b.dtype()) &&
         a.shape() == b.shape() && a.byte_strides() == b.byte_strides();
}

bool overlap_in_part(const TensorView& a, const TensorView& b) {
  return !same_elements(a, b) && share_an_address(a, b);
}

bool holds_in_memory_or_file(const auto& test, const TensorView& out, const TensorView& in) {
  if (test(out, in)) return true;
  if (!out.mapped() || !in.mapped()) return false;
  FileMappings mappings;
  const std::optional<TensorView> written = mappings.in_file(out, true);
  const std::optional<TensorView> read = written ? mappings.in_file(in, false) : std::nullopt;
  return read && test(*written, *read);
}

}  // namespace

bool may_overlap(const TensorView& out, const TensorView& in) {
  return holds_in_memory_or_file(share_an_address, out, in);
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

void check_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                    const TensorView& in) {
  if (may_overlap(out, in)) fail_overlap(op, out_name, in_name);
}

void check_in_place_or_disjoint(const char* op, Name out_name, const TensorView& out, Name in_name,
                                const TensorView& in) {
  if (holds_in_memory_or_file(overlap_in_part, out, in))
    fail_partial_overlap(op, out_name, in_name);
}

// Repeats the check on the operands' places in their files.
struct ListOverlapCheck::InFiles {
  explicit InFiles(const char* op) : check(op) {}

  FileMappings mappings;
  std::deque<TensorView> outputs;
  ListOverlapCheck check;
};

ListOverlapCheck::ListOverlapCheck(const char* op) : op_(op) {}
ListOverlapCheck::~ListOverlapCheck() = default;

void ListOverlapCheck::add_output(Name name, const TensorView& out) {
  if (out.size() == 0) return;
  outputs_.add({&out, name});
  if (!out.mapped()) return;
  if (!in_files_) in_files_ = std::make_unique<InFiles>(op_);
  if (std::optional<TensorView> placed = in_files_->mappings.in_file(out, true)) {
    in_files_->check.add_output(name, in_files_->outputs.emplace_back(std::move(*placed)));
  }
}

void ListOverlapCheck::check_outputs() {
  outputs_.build([&](const ViewIndex::Item& a, const ViewIndex::Item& b) {
    if (share_an_address(*a.view, *b.view)) fail_overlap(op_, a.name, b.name);
  });
  if (in_files_) in_files_->check.check_outputs();
}

void ListOverlapCheck::check_input(Name name, const TensorView& in) const {
  if (in.size() == 0 || outputs_.empty()) return;
  outputs_.find(in, [&](const ViewIndex::Item& output) {
    const auto test = output.name.index == name.index ? overlap_in_part : share_an_address;
    if (test(*output.view, in)) fail_partial_overlap(op_, output.name, name);
  });
  if (!in_files_ || in_files_->outputs.empty()) return;
  if (const std::optional<TensorView> placed = in_files_->mappings.in_file(in, false)) {
    in_files_->check.check_input(name, *placed);
  }
}

}  // namespace lanewise::detail

#include "core/view_index.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <tuple>

namespace lanewise::detail {
namespace {

// So few items are tried one by one.
constexpr std::size_t kFew = 4;

bool repeats_with(std::int64_t period, std::int64_t stride) {
  return period != 0 && stride % period == 0;
}

// Returns the extent without the axes that step by whole periods. With a period, the result begins
// within the first one and may run into the second.
Extent extent_modulo(const TensorView& view, std::int64_t period) {
  const auto first = reinterpret_cast<std::uintptr_t>(view.data());
  Extent extent{first, first + size_of(view.dtype())};
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = view.byte_strides()[axis];
    if (repeats_with(period, stride)) continue;
    (stride < 0 ? extent.begin : extent.end) += stride * (view.shape()[axis] - 1);
  }
  if (period == 0) return extent;
  const std::uintptr_t begin = extent.begin % period;
  return {begin, begin + std::min<std::uintptr_t>(extent.end - extent.begin, period)};
}

// Returns the longest stride that leaves gaps and does not step by whole periods, or 0.
std::int64_t longest_stride(const TensorView& view, std::int64_t period) {
  std::int64_t longest = 0;
  std::int64_t bytes = size_of(view.dtype());
  for (std::size_t axis = 0; axis < view.rank(); ++axis) {
    const std::int64_t stride = std::abs(view.byte_strides()[axis]);
    if (view.shape()[axis] == 1 || repeats_with(period, stride)) continue;
    longest = std::max(longest, stride);
    bytes *= view.shape()[axis];
  }
  const Extent extent = extent_modulo(view, period);
  return extent.end - extent.begin > static_cast<std::uintptr_t>(bytes) ? longest : 0;
}

bool precedes(const ViewIndex::Item& a, const ViewIndex::Item& b) {
  const auto rank = [](const ViewIndex::Item& item) {
    return std::tuple(extent_of(*item.view).begin, item.name.index,
                      reinterpret_cast<std::uintptr_t>(item.name.argument));
  };
  return rank(a) < rank(b);
}

}  // namespace

Extent extent_of(const TensorView& view) {
  if (!view.contiguous()) return extent_modulo(view, 0);
  const auto first = reinterpret_cast<std::uintptr_t>(view.data());
  return {first, first + view.size() * size_of(view.dtype())};
}

void ViewIndex::build(FunctionRef<void(const Item&, const Item&)> visit_pair) {
  join_intersecting([&](ViewIndex& tangle) {
    std::vector<Item> items;
    items.reserve(tangle.entries_.size());
    for (const Entry& entry : tangle.entries_) items.push_back(entry.item);
    tangle.untangle(0, false);
    for (const Item& item : items) {
      tangle.find(*item.view, [&](const Item& other) {
        if (precedes(other, item)) visit_pair(item, other);
      });
    }
  });
}

// Sorts the entries, and moves each run of them whose keys intersect into a tangle.
void ViewIndex::join_intersecting(FunctionRef<void(ViewIndex&)> on_tangle) {
  std::ranges::sort(entries_, {}, [](const Entry& entry) { return entry.key.begin; });
  auto kept = entries_.begin();
  for (auto first = entries_.begin(), last = first; first != entries_.end(); first = last, ++kept) {
    Extent key = first->key;
    for (++last; last != entries_.end() && last->key.begin < key.end; ++last) {
      key.end = std::max(key.end, last->key.end);
    }
    std::unique_ptr<ViewIndex> tangle;
    if (last - first > 1) {
      tangle = std::make_unique<ViewIndex>();
      tangle->entries_.assign(std::make_move_iterator(first), std::make_move_iterator(last));
      on_tangle(*tangle);
    }
    *kept = {key, first->item, std::move(tangle)};
  }
  entries_.erase(kept, entries_.end());
  keys_are_disjoint_ = true;
}

// Each period divides the one before, so the levels end. The last one uses plain extents again,
// which separates the pieces of one column.
void ViewIndex::untangle(std::int64_t outer_period, bool outer_is_periodic) {
  if (entries_.size() <= kFew) return;
  std::int64_t period = outer_period;
  for (const Entry& entry : entries_) {
    period = std::gcd(period, longest_stride(*entry.item.view, outer_period));
  }
  if (period == outer_period && !outer_is_periodic) return;
  period_ = period != outer_period ? period : 0;
  for (Entry& entry : entries_) entry.key = extent_modulo(*entry.item.view, period_);
  join_intersecting([&](ViewIndex& tangle) { tangle.untangle(period, period_ != 0); });
}

void ViewIndex::find(const TensorView& view, Visit visit) const {
  if (!keys_are_disjoint_) {
    for (const Entry& entry : entries_) visit(entry.item);
  } else if (period_ == 0) {
    find_key(extent_of(view), view, visit);
  } else {
    // Keys may run past the period, so the view is looked for a period later and earlier too.
    const auto [begin, end] = extent_modulo(view, period_);
    const auto period = static_cast<std::uintptr_t>(period_);
    find_key({begin, end}, view, visit);
    find_key({begin + period, end + period}, view, visit);
    if (end > period) find_key({0, end - period}, view, visit);
  }
}

void ViewIndex::find_key(Extent key, const TensorView& view, Visit visit) const {
  if (entries_.empty()) return;
  // Finds the last entry that begins below the key's end. The tensors of a list were often
  // allocated in order, so that is the entry of the last search, or the next one.
  const auto below = [&](std::size_t i) {
    return i < entries_.size() && entries_[i].key.begin < key.end;
  };
  std::size_t last = last_found_ + (below(last_found_ + 1) ? 1 : 0);
  if ((last > 0 && !below(last)) || below(last + 1)) {
    last = 0;
    for (std::size_t count = entries_.size(); count > 1; count -= count / 2) {
      last += entries_[last + count / 2].key.begin < key.end ? count / 2 : 0;
    }
  }
  last_found_ = last;
  if (entries_[last].key.begin >= key.end) return;
  for (std::size_t i = last + 1; i-- > 0 && entries_[i].key.end > key.begin;) {
    if (entries_[i].tangle) {
      entries_[i].tangle->find(view, visit);
    } else {
      visit(entries_[i].item);
    }
  }
}

}  // namespace lanewise::detail

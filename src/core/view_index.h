#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/fail.h"
#include "core/function_ref.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

struct Extent {
  std::uintptr_t begin;
  std::uintptr_t end;
};

// Returns the addresses from the lowest byte of a view to past its highest. It must have elements.
Extent extent_of(const TensorView& view);

// Finds, among many views, the few that may share a byte with a given one.
//
// The views are sorted by their extents. Where those intersect, as the columns of a matrix do, the
// views are sorted again by their addresses modulo a stride that they have in common. That
// separates columns, tiles and slices along any axis, with one level for each axis.
class ViewIndex {
 public:
  struct Item {
    const TensorView* view;  // It is borrowed, and has elements.
    Name name;
  };
  using Visit = FunctionRef<void(const Item&)>;

  void add(const Item& item) { entries_.push_back({extent_of(*item.view), item, nullptr}); }
  bool empty() const { return entries_.empty(); }

  // Call this once, after add(). It visits the pairs of items that may share a byte, with the item
  // at the higher address first.
  void build(FunctionRef<void(const Item&, const Item&)> visit_pair);
  // Visits every item that shares a byte with `view`, and perhaps some that do not.
  void find(const TensorView& view, Visit visit) const;

 private:
  struct Entry {
    Extent key;
    Item item;
    std::unique_ptr<ViewIndex> tangle;  // Holds several items in place of `item`.
  };

  void join_intersecting(FunctionRef<void(ViewIndex&)> on_tangle);
  void untangle(std::int64_t outer_period, bool outer_is_periodic);
  void find_key(Extent key, const TensorView& view, Visit visit) const;

  std::vector<Entry> entries_;
  // The keys are extents modulo this many bytes, or plain extents if it is 0.
  std::int64_t period_ = 0;
  mutable std::size_t last_found_ = 0;  // So one index serves one thread at a time.
  bool keys_are_disjoint_ = false;
};

}  // namespace lanewise::detail

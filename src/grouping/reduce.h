#pragma once

// This class reduces the rows of a tile's groups. `out` and `counts` start at group 0, and only the
// first `limit` rows of a group count.

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "grouping/groups.h"
#include "grouping/rows.h"
#include "grouping/sums.h"
#include "lanewise/segment.h"

namespace lanewise::detail {

struct ReductionOptions {
  DType precision = DType::float32;  // Sums are made in this dtype, or the rows' if that is wider.
  std::int64_t* holders = nullptr;   // This is as in Reduced, in segments.h.
};

// Reduces float32 or float64 rows to one for each group, by any method but the mode. Sums follow
// the order in sums.h, and an empty group gives 0. Only sums and means may have a limit below
// kMostRows, and then no options.
class Reduction {
 public:
  Reduction() = default;
  // `dtype` is that of the result, which may be a 16-bit float for float32 rows.
  Reduction(const RowView& rows, std::int64_t most_groups, std::int64_t limit, Reduce reduce,
            DType dtype, ScratchLayout& layout, ReductionOptions options = {});

  // Call this once for each tile. Several threads may do so at the same time.
  void operator()(const GroupTile& tile, void* out, std::int32_t* counts, Isa isa);

  // This stores the closed blocks for block_sums.h.
  struct Levels {
    std::uint32_t& first(std::int64_t group) const { return firsts[group]; }
    std::uint32_t& next(std::uint32_t node) const { return nexts[node]; }
    std::byte* sums(std::uint32_t node) const { return nodes + node * node_bytes; }
    std::uint32_t fresh() { return std::atomic_ref(used).fetch_add(1, std::memory_order_relaxed); }

    std::uint32_t* firsts;
    std::uint32_t* nexts;
    std::byte* nodes;
    std::int64_t node_bytes;
    std::uint32_t used;
  };

  // The kernels work with this state.
  struct State {
    RowView rows;
    std::int64_t limit;
    Reduce reduce;
    DType precision;
    DType dtype;
    Levels levels;
    std::byte* wide;  // This holds the results so far, unless they are built in place.
    void* holders;    // These row numbers are integers as wide as the rows' elements.
  };

 private:
  State state_{};
  std::int64_t* holders_ = nullptr;
};

}  // namespace lanewise::detail

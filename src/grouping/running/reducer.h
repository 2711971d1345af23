#pragma once

// A reducer holds one column's state for each group, for the reductions that are no float64 sums.

#include <cstdint>
#include <memory>
#include <span>

#include "grouping/running/archive.h"
#include "grouping/running/batch.h"
#include "lanewise/voxel_map.h"

namespace lanewise::detail {

// The row whose value is the first of its group.
struct Opener {
  std::uint32_t row;
  std::uint32_t group;
};

// A batch is taken in two steps, so that a failure leaves every result as it was.
class ColumnReducer {
 public:
  virtual ~ColumnReducer() = default;

  // Does all that can fail. A group may have several `openers`, of which the last counts.
  virtual void prepare(const Batch& batch, const MaskedColumn& column,
                       std::span<const Opener> openers) = 0;
  // Either this follows, even if prepare() threw or never ran, or commit() does for every share.
  virtual void undo() noexcept {}
  virtual void commit(const Batch& batch, const MaskedColumn& column, Share share) noexcept = 0;

  // Returns the dtype of the results, given the column's.
  virtual DType result_dtype(DType dtype, Selection /*groups*/) const { return dtype; }
  // Writes the results in that dtype. `counts` has each group's number of values.
  // Returns false if no dtype holds a result.
  virtual bool write(Selection groups, PagedRows::View counts, Column out) const = 0;

  // Removing groups has two steps too. `numbers` has each group's new number, or kNoGroup.
  virtual void prepare_to_keep(std::span<const std::uint32_t> /*numbers*/, Isa /*isa*/) {}
  virtual void keep(std::span<const std::uint32_t> kept) noexcept = 0;

  virtual void transfer(Archive& archive, std::int64_t groups, Isa isa) = 0;
};

// Sums and means must be of integers.
std::unique_ptr<ColumnReducer> make_reducer(const char* op, DType dtype, MapReduce reduce);

}  // namespace lanewise::detail

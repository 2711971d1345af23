#pragma once

// This class reduces columns over groups, batch after batch. No result depends on how the rows are
// cut into batches, or on the threads. A call that throws leaves every result as it was.

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "grouping/running/float_sums.h"
#include "grouping/running/reducer.h"

namespace lanewise::detail {

class RunningColumns {
 public:
  struct Kind {
    DType dtype;  // A sum or a mean of floats takes batches of any float dtype.
    MapReduce reduce;
  };

  RunningColumns(const char* op, std::span<const Kind> kinds);

  void add(const Batch& batch, int threads);

  // Each row starts with the group's number of rows, as an int64.
  PagedRows::View counts() const { return sums_[0]->counts(); }
  // Returns the column's dtype, or int64 if only that holds its sums.
  DType result_dtype(std::int64_t column, Selection groups) const;
  // Writes the ascending `groups`. A group without a value in a column is 0 and `missing` there.
  // Returns a column whose sums no dtype holds, or -1.
  std::int64_t write(Selection groups, std::span<const MaskedColumn> out, Isa isa,
                     int threads) const;

  // `numbers` has each group's place in the ascending list `kept`, or kNoGroup.
  void keep(std::span<const std::uint32_t> numbers, std::span<const std::uint32_t> kept, Isa isa);
  void transfer(Archive& archive, std::int64_t groups, Isa isa);

 private:
  struct State {
    Kind kind;
    // This counts the column's values, and without a reducer it also sums them. Columns share one
    // until they have a missing value.
    FloatSums* sums;
    std::unique_ptr<ColumnReducer> reducer;
    bool has_gaps = false;
  };

  void allow_gaps(std::int64_t column, std::int64_t groups);
  void prepare(const Batch& batch, int threads);
  bool write_reduced(std::int64_t column, Selection groups, Column out) const;

  std::vector<State> columns_;
  std::vector<std::unique_ptr<FloatSums>> sums_;
};

}  // namespace lanewise::detail

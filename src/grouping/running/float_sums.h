#pragma once

// This class counts the rows of each group, and sums some of their columns in float64, in the order
// of sums.h however the rows are cut into batches.

#include <cstdint>
#include <mutex>
#include <vector>

#include "grouping/running/archive.h"
#include "grouping/running/batch.h"

namespace lanewise::detail {

class FloatSums {
 public:
  static constexpr std::int64_t kMostColumns = 8;

  struct Source {
    std::int64_t column;
    bool mean;
  };

  // The rows in which the column `filter` is missing stay out. -1 stands for no column.
  FloatSums(std::vector<Source> sources, std::int64_t filter);

  // Takes over the counts of `other`, and its sums of this object's columns.
  void start_from(const FloatSums& other, std::int64_t groups);

  const std::vector<Source>& sources() const { return sources_; }
  // Each row starts with the group's count as an int64, which its open sums follow.
  PagedRows::View counts() const { return open_.view(); }

  // These are as in ColumnReducer. `write` fills rows [first, end) of `out`, which has a column
  // for each source. It skips a column whose pointer is null.
  void prepare(const Batch& batch);
  void commit(const Batch& batch, Share share) noexcept;
  void write(Selection groups, std::int64_t first, std::int64_t end, std::span<const Column> out,
             Isa isa) const;
  void keep(std::span<const std::uint32_t> kept, std::int64_t groups) noexcept;
  void transfer(Archive& archive, std::int64_t groups);

  // These store the closed blocks for block_sums.h.
  std::uint32_t& first(std::int64_t group) const { return firsts_.view().at<std::uint32_t>(group); }
  std::uint32_t& next(std::uint32_t node) const { return nodes_.view().at<std::uint32_t>(node); }
  std::byte* sums(std::uint32_t node) const { return nodes_.view()[node] + sizeof(double); }
  std::uint32_t fresh();

 private:
  std::int64_t width() const { return std::ssize(sources_); }
  int levels_of(std::int64_t group) const;
  std::uint32_t append_level(std::uint32_t*& link);

  std::vector<Source> sources_;
  std::int64_t filter_;
  PagedRows open_;
  PagedRows firsts_;  // A row is written when its group closes a first block.
  PagedRows nodes_;
  std::int64_t used_nodes_ = 0;
  std::int64_t free_nodes_ = 0;  // Those of removed groups are a list that starts at `first_free_`.
  std::uint32_t first_free_ = 0;
  std::mutex nodes_mutex_;
};

}  // namespace lanewise::detail

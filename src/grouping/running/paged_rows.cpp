#include "grouping/running/paged_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/check.h"
#include "core/machine.h"
#include "core/memory.h"

namespace lanewise::detail {

// A page is a whole number of the system's huge pages, unless the L2 cache is below 512 KB.
PagedRows::PagedRows(std::int64_t row_bytes)
    : row_bytes_(row_bytes),
      shift_(std::countr_zero(std::bit_floor<std::uint64_t>(
                 std::min<std::int64_t>(4 * cache_sizes().l2, 2 << 20))) -
             std::countr_zero(static_cast<std::uint64_t>(row_bytes))) {}

void PagedRows::reserve(std::int64_t used, std::int64_t end) {
  if (end <= capacity_) return;
  const std::size_t pages = std::bit_ceil<std::size_t>(ceil_div(end, page_rows()));
  pages_.reserve(pages);
  owners_.reserve(pages);
  if (capacity_ < page_rows()) {  // The first page starts small.
    const std::int64_t rows = std::min(page_rows(), std::max(end, 4 * capacity_));
    std::shared_ptr<void> page = allocate(rows * row_bytes_);
    if (used > 0) std::memcpy(page.get(), pages_[0], used * row_bytes_);
    pages_.assign(1, static_cast<std::byte*>(page.get()));
    owners_.assign(1, page);
    capacity_ = rows;
  }
  for (; capacity_ < end; capacity_ += page_rows()) {
    owners_.push_back(allocate(page_rows() * row_bytes_));
    pages_.push_back(static_cast<std::byte*>(owners_.back().get()));
  }
}

void PagedRows::extend(std::int64_t used, std::int64_t end) {
  reserve(used, end);
  for_each_piece(used, end, [](std::byte* data, std::int64_t size) { std::memset(data, 0, size); });
}

void PagedRows::keep(std::span<const std::uint32_t> rows) noexcept {
  const View all = view();
  for (std::int64_t to = 0, length = 0; to < std::ssize(rows); to += length) {
    const std::int64_t from = rows[to];
    const std::int64_t most =
        std::min(std::ssize(rows) - to, page_rows() - std::max(to & all.mask, from & all.mask));
    length = 1;
    while (length < most && rows[to + length] == from + length) ++length;
    if (from != to) std::memmove(all[to], all[from], length * row_bytes_);
  }
  for (; capacity_ - page_rows() >= std::ssize(rows); capacity_ -= page_rows()) {
    pages_.pop_back();
    owners_.pop_back();
  }
}

void PagedRows::for_each_piece(std::int64_t first, std::int64_t end,
                               FunctionRef<void(std::byte*, std::int64_t)> body) const {
  for (std::int64_t next = 0; first < end; first = next) {
    next = std::min(end, round_up(first + 1, page_rows()));
    body(view()[first], (next - first) * row_bytes_);
  }
}

}  // namespace lanewise::detail

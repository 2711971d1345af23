#pragma once

// This array grows by pages, so that growing it neither copies it nor needs its memory twice.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/function_ref.h"

namespace lanewise::detail {

class PagedRows {
 public:
  // A copy of this stays in registers. It is valid until the array grows or shrinks.
  struct View {
    std::byte* operator[](std::int64_t row) const {
      return pages[row >> shift] + (row & mask) * row_bytes;
    }
    template <class T>
    T& at(std::int64_t row) const {
      return *reinterpret_cast<T*>((*this)[row]);
    }

    std::byte* const* pages;
    std::int64_t shift;
    std::int64_t mask;
    std::int64_t row_bytes;
  };

  explicit PagedRows(std::int64_t row_bytes);

  View view() const { return {pages_.data(), shift_, page_rows() - 1, row_bytes_}; }

  // Makes room for `end` rows and keeps the first `used`. The others are not initialised.
  void reserve(std::int64_t used, std::int64_t end);
  // Does the same, and fills the others with zeros.
  void extend(std::int64_t used, std::int64_t end);
  // Moves the rows in the ascending list to the front, and frees the pages after them.
  void keep(std::span<const std::uint32_t> rows) noexcept;
  // Calls `body(data, bytes)` for the contiguous pieces of the rows in [first, end).
  void for_each_piece(std::int64_t first, std::int64_t end,
                      FunctionRef<void(std::byte*, std::int64_t)> body) const;

 private:
  std::int64_t page_rows() const { return std::int64_t{1} << shift_; }

  std::int64_t row_bytes_;
  std::int64_t shift_;
  std::int64_t capacity_ = 0;
  std::vector<std::byte*> pages_;
  std::vector<std::shared_ptr<void>> owners_;
};

}  // namespace lanewise::detail

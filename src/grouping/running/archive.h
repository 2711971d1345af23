#pragma once

// An archive either writes a state to bytes or reads it back, so one routine describes both ways.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <vector>

#include "core/fail.h"
#include "grouping/running/paged_rows.h"

namespace lanewise::detail {

class Archive {
 public:
  explicit Archive(std::vector<std::byte>& written) : written_(&written) {}
  Archive(const char* op, std::span<const std::byte> unread) : op_(op), unread_(unread) {}

  bool reads() const { return written_ == nullptr; }
  bool at_end() const { return unread_.empty(); }

  void require(bool sound) const {
    if (reads() && !sound) fail_value(op_, "the saved state is damaged or cut short");
  }

  void bytes(void* data, std::int64_t size) {
    if (size == 0) return;
    if (!reads()) {
      const std::size_t end = written_->size();
      written_->resize(end + size);
      return static_cast<void>(std::memcpy(written_->data() + end, data, size));
    }
    require(size <= std::ssize(unread_));
    std::memcpy(data, unread_.data(), size);
    unread_ = unread_.subspan(size);
  }

  // Returns `value`, or the number that was stored in its place, which must be in [0, most].
  std::int64_t number(std::int64_t value, std::int64_t most) {
    bytes(&value, sizeof value);
    require(value >= 0 && value <= most);
    return value;
  }

  // Does the same for a number of items, which must fit the bytes that are left.
  std::int64_t count(std::int64_t value, std::int64_t item_bytes) {
    return number(value, std::ssize(unread_) / item_bytes);
  }

  void rows(PagedRows& rows, std::int64_t count) {
    require(count <= std::ssize(unread_) / rows.view().row_bytes);
    if (reads()) rows.reserve(0, count);
    rows.for_each_piece(0, count, [&](std::byte* data, std::int64_t size) { bytes(data, size); });
  }

 private:
  std::vector<std::byte>* written_ = nullptr;
  const char* op_ = "";
  std::span<const std::byte> unread_;
};

}  // namespace lanewise::detail

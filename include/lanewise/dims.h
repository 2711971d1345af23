#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <vector>

#include "lanewise/export.h"

namespace lanewise {

/// Holds a shape or its strides, of any rank. Up to four axes need no allocation.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  /// Lets one list in braces mix integer types, as in `{points.size(), 4}`.
  struct Entry {
    template <class T>
    requires(std::is_convertible_v<T, std::int64_t> &&
             !std::is_floating_point_v<T>) constexpr Entry(T number)
        : value(static_cast<std::int64_t>(number)) {}
    std::int64_t value;
  };

  Dims() = default;
  Dims(std::initializer_list<Entry> values) {
    for (const Entry entry : values) push_back(entry.value);
  }
  /// Takes a span, vector or array of any integer type.
  template <class Range,
            class T = std::remove_cvref_t<decltype(*std::begin(std::declval<const Range&>()))>>
  requires(std::is_integral_v<T> && !std::is_same_v<T, char>) Dims(const Range& values) {
    for (const Entry entry : values) push_back(entry.value);
  }

  std::size_t size() const noexcept { return heap_.empty() ? local_size_ : heap_.size(); }
  bool empty() const noexcept { return size() == 0; }
  iterator begin() noexcept { return heap_.empty() ? local_.data() : heap_.data(); }
  const_iterator begin() const noexcept { return heap_.empty() ? local_.data() : heap_.data(); }
  iterator end() noexcept { return begin() + size(); }
  const_iterator end() const noexcept { return begin() + size(); }
  std::int64_t& operator[](std::size_t axis) noexcept { return begin()[axis]; }
  std::int64_t operator[](std::size_t axis) const noexcept { return begin()[axis]; }
  std::int64_t& back() noexcept { return end()[-1]; }
  std::int64_t back() const noexcept { return end()[-1]; }

  void push_back(std::int64_t value) {
    if (heap_.empty() && local_size_ < local_.size()) {
      local_[local_size_++] = value;
      return;
    }
    if (heap_.empty()) heap_.assign(local_.begin(), local_.end());
    heap_.push_back(value);
  }

  friend bool operator==(const Dims& a, const Dims& b) noexcept {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      [](std::int64_t x, std::int64_t y) { return x == y; });
  }

 private:
  std::size_t local_size_ = 0;
  std::array<std::int64_t, 4> local_{};
  std::vector<std::int64_t> heap_;
};

}  // namespace lanewise

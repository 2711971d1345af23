#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

namespace lanewise {

/// Holds a shape or its strides, of any rank. Up to four axes need no allocation.
class Dims {
 public:
  using value_type = std::int64_t;
  using iterator = std::int64_t*;
  using const_iterator = const std::int64_t*;

  Dims() = default;
  Dims(std::span<const std::int64_t> values) {
    for (const std::int64_t value : values) push_back(value);
  }
  Dims(std::initializer_list<std::int64_t> values)
      : Dims(std::span(values.begin(), values.size())) {}
  Dims(const std::vector<std::int64_t>& values) : Dims(std::span(values)) {}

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

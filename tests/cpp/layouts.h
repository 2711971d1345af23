#pragma once

// These helpers make tensors with random strides between guard pages, and give plain access to
// their elements.

#include <algorithm>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>

#include "lanewise/tensor.h"
#include "support.h"

namespace lanewise::test {

inline std::int64_t pick(std::mt19937_64& random, std::int64_t least, std::int64_t most) {
  return least + static_cast<std::int64_t>(random() % (most - least + 1));
}

inline std::int64_t pick_length(std::mt19937_64& random, std::int64_t most) {
  switch (pick(random, 0, 4)) {
    case 0:
      return std::min(most, pick(random, 1, 5));
    case 1:
      return std::min(most, pick(random, 6, 40));
    case 2:
      return std::min(most, 64 * pick(random, 1, 5));
    default:
      return pick(random, 1, most);
  }
}

// The shape has at most about `elements` elements.
inline Dims pick_shape(std::mt19937_64& random, std::int64_t rank, std::int64_t elements) {
  Dims shape;
  for (; rank > 0; --rank) {
    shape.push_back(
        pick_length(random, rank > 1 ? std::min<std::int64_t>(elements, 400) : elements));
    elements /= shape.back();
  }
  std::shuffle(shape.begin(), shape.end(), random);
  return shape;
}

// Returns the address of an element, counted in the row-major order of `shape`, to which `view`
// broadcasts.
inline std::byte* element(const TensorView& view, std::int64_t index, const Dims& shape) {
  auto* address = static_cast<std::byte*>(view.data());
  for (std::size_t back = 1; back <= view.rank(); ++back) {
    const std::int64_t length = shape[shape.size() - back];
    const std::size_t axis = view.rank() - back;
    if (view.shape()[axis] > 1) address += index % length * view.byte_strides()[axis];
    index /= length;
  }
  return address;
}

inline std::byte* element(const TensorView& view, std::int64_t index) {
  return element(view, index, view.shape());
}

template <class T>
T read(const std::byte* address) {
  T value{};
  std::memcpy(&value, address, sizeof value);
  return value;
}

// Holds random bits in a layout that is dense half of the time, and otherwise padded, stepped,
// reversed, permuted or misaligned. Its first or its last byte touches a guard page.
class RandomTensor {
 public:
  RandomTensor(std::mt19937_64& random, DType dtype, const Dims& shape) {
    const bool dense = pick(random, 0, 1) == 0;
    const auto sometimes = [&](int one_in) { return !dense && pick(random, 1, one_in) == 1; };
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    if (sometimes(4)) std::shuffle(order.begin(), order.end(), random);
    Dims strides = shape;
    std::int64_t bytes = size_of(dtype);
    std::int64_t first = 0;
    for (const std::size_t axis : order) {
      const int unit = sometimes(4) ? 1 : size_of(dtype);
      const std::int64_t gap = sometimes(axis == order[0] ? 5 : 2) ? pick(random, 1, 3) * unit : 0;
      const std::int64_t span = (bytes + gap) * std::max<std::int64_t>(shape[axis] - 1, 0);
      strides[axis] = sometimes(6) ? -(bytes + gap) : bytes + gap;
      first += strides[axis] < 0 ? span : 0;
      bytes += span;
    }
    buffer_ =
        std::make_unique<GuardedBuffer>(bytes, pick(random, 0, 2) == 0 ? Edge::start : Edge::end);
    for (std::int64_t at = 0; at < bytes; at += 8) {
      const std::uint64_t bits = random();
      std::memcpy(buffer_->data<std::byte>() + at, &bits, std::min<std::int64_t>(8, bytes - at));
    }
    original_.assign(buffer_->data<std::byte>(), buffer_->data<std::byte>() + bytes);
    view_ =
        TensorView::from_byte_strides(buffer_->data<std::byte>() + first, dtype, shape, strides);
  }

  const TensorView& view() const { return view_; }

  // Returns the bytes that the buffer should hold once `value(i, to)` has written each element i.
  template <class Value>
  std::vector<std::byte> with_elements(const Value& value) const {
    std::vector<std::byte> bytes = original_;
    for (std::int64_t i = 0; i < view_.size(); ++i) {
      value(i, &bytes[element(view_, i) - buffer_->data<std::byte>()]);
    }
    return bytes;
  }
  bool holds(const std::vector<std::byte>& bytes) const {
    return std::memcmp(buffer_->data(), bytes.data(), bytes.size()) == 0;
  }
  void restore() const { std::memcpy(buffer_->data(), original_.data(), original_.size()); }

 private:
  std::unique_ptr<GuardedBuffer> buffer_;
  std::vector<std::byte> original_;
  TensorView view_{static_cast<float*>(nullptr), {0}};
};

}  // namespace lanewise::test

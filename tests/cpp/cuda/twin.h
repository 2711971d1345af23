#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>
#include <random>
#include <vector>

#include "core/check.h"
#include "core/half.h"
#include "device.h"

namespace lanewise::test {

struct Layout {
  Dims shape;
  Dims strides = {};        // In elements. Empty for row-major order.
  std::int64_t offset = 0;  // Bytes between an aligned address and the lowest element.
};

inline std::uint64_t random_bits() {
  static std::mt19937_64 engine(8);
  return engine();
}

inline bool is_nan(DType dtype, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, std::min(8, size_of(dtype)));
  const std::uint64_t infinity = dtype == DType::float16    ? 0x7C00
                                 : dtype == DType::bfloat16 ? 0x7F80
                                 : dtype == DType::float32  ? 0x7F800000
                                                            : 0x7FF0000000000000;
  return (bits & ((std::uint64_t{1} << (8 * size_of(dtype) - 1)) - 1)) > infinity;
}

// A tensor of random bits, with the same layout on the CPU and on the device.
class Twin {
 public:
  Twin(DType dtype, const Layout& layout) : dtype_(dtype), layout_(layout), first_(layout.offset) {
    const TensorView view(&first_, dtype, layout.shape, layout.strides);
    std::int64_t bytes = layout.offset + (view.size() > 0 ? size_of(dtype) : 0);
    for (std::size_t i = 0; view.size() > 0 && i < view.rank(); ++i) {
      const std::int64_t span = view.byte_strides()[i] * (view.shape()[i] - 1);
      bytes += std::abs(span);
      first_ -= std::min<std::int64_t>(span, 0);
    }
    host_.resize(bytes);
    for (std::int64_t i = 0; i < bytes; i += 8) {
      const std::uint64_t bits = random_bits();
      std::memcpy(&host_[i], &bits, std::min<std::int64_t>(8, bytes - i));
    }
    // Guarding the end of other sizes would change the alignment.
    device_ = device_memory(bytes, bytes % 16 != 0 || random_bits() % 4 == 0);
    copy_bytes(device_.get(), host_.data(), bytes);
  }

  // Calls `change` with the address of each element and of each gap between them.
  template <class Change>
  Twin& edit(const Change& change) {
    for (std::size_t i = layout_.offset; i < host_.size(); i += size_of(dtype_)) change(&host_[i]);
    copy_bytes(device_.get(), host_.data(), std::ssize(host_));
    return *this;
  }

  TensorView cpu() { return {host_.data() + first_, dtype_, layout_.shape, layout_.strides}; }
  TensorView gpu() const {
    return {static_cast<std::byte*>(device_.get()) + first_, dtype_, layout_.shape, layout_.strides,
            kGpu};
  }

  // Whether both hold the same bytes, in the gaps too. With `any_nan`, all NaNs count as equal.
  testing::AssertionResult agrees(bool any_nan = false) const {
    std::vector<std::byte> seen(host_.size());
    copy_bytes(seen.data(), device_.get(), std::ssize(seen));
    if (seen == host_) return testing::AssertionSuccess();
    for (std::int64_t i = 0; i < std::ssize(seen); ++i) {
      if (seen[i] == host_[i]) continue;
      const std::int64_t element = i - (i - layout_.offset) % size_of(dtype_);
      if (any_nan && is_nan(dtype_, &seen[element]) && is_nan(dtype_, &host_[element])) continue;
      return testing::AssertionFailure() << "byte " << i << " differs";
    }
    return testing::AssertionSuccess();
  }

 private:
  DType dtype_;
  Layout layout_;
  std::int64_t first_;
  std::vector<std::byte> host_;
  std::shared_ptr<void> device_;
};

// Whether a result on the device equals one on the CPU.
inline testing::AssertionResult same(const TensorView& gpu, const TensorView& cpu) {
  if (gpu.device() != kGpu || gpu.dtype() != cpu.dtype() || gpu.shape() != cpu.shape()) {
    return testing::AssertionFailure() << "the device, dtype or shape differs";
  }
  std::vector<std::byte> seen(cpu.size() * size_of(cpu.dtype()));
  copy_bytes(seen.data(), gpu.data(), std::ssize(seen));
  const auto differs =
      std::mismatch(seen.begin(), seen.end(), static_cast<const std::byte*>(cpu.data())).first;
  if (differs == seen.end()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "byte " << differs - seen.begin() << " differs";
}

}  // namespace lanewise::test

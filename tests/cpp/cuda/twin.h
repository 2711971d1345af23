#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/check.h"
#include "core/half.h"
#include "device.h"

namespace lanewise::test {

struct Layout {
  Dims shape;
  Dims strides = {};  // The strides count elements, and are empty for row-major order.
  // This many bytes lie between an aligned address and the lowest element.
  std::int64_t offset = 0;
};

inline std::uint64_t random_bits() {
  static std::mt19937_64 engine(8);
  return engine();
}

inline std::uint64_t bits_of(DType dtype, double value) {
  return dtype == DType::float16    ? detail::to_float16(value).bits
         : dtype == DType::bfloat16 ? detail::to_bfloat16(value).bits
         : dtype == DType::float32  ? detail::narrow_bits<8, 23>(value)
                                    : std::bit_cast<std::uint64_t>(value);
}

inline bool is_nan(DType dtype, const std::byte* element) {
  std::uint64_t bits = 0;
  std::memcpy(&bits, element, std::min(8, size_of(dtype)));
  return (bits & ~bits_of(dtype, -0.0)) > bits_of(dtype, INFINITY);
}

// Compares memory whose elements start `offset` bytes in. With `any_nan`, all NaNs count as equal.
inline testing::AssertionResult same_bytes(const void* gpu, const void* cpu, std::int64_t bytes,
                                           DType dtype, std::int64_t offset, bool any_nan) {
  std::vector<std::byte> seen(bytes);
  copy_bytes(seen.data(), gpu, bytes);
  const auto* wanted = static_cast<const std::byte*>(cpu);
  for (std::int64_t i = 0; i < bytes; ++i) {
    if (seen[i] == wanted[i]) continue;
    const std::int64_t element = i - (i - offset) % size_of(dtype);
    if (any_nan && is_nan(dtype, &seen[element]) && is_nan(dtype, &wanted[element])) continue;
    return testing::AssertionFailure() << "byte " << i << " differs";
  }
  return testing::AssertionSuccess();
}

// Holds a tensor of random bits, with the same layout on the CPU and on the device.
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

  // Checks that both hold the same bytes, in the gaps too.
  testing::AssertionResult agrees(bool any_nan = false) const {
    return same_bytes(device_.get(), host_.data(), std::ssize(host_), dtype_, layout_.offset,
                      any_nan);
  }

 private:
  DType dtype_;
  Layout layout_;
  std::int64_t first_;
  std::vector<std::byte> host_;
  std::shared_ptr<void> device_;
};

// Checks that a result on the device equals one on the CPU.
inline testing::AssertionResult same(const TensorView& gpu, const TensorView& cpu,
                                     bool any_nan = false) {
  if (gpu.device() != kGpu || gpu.dtype() != cpu.dtype() || gpu.shape() != cpu.shape()) {
    return testing::AssertionFailure() << "the device, dtype or shape differs";
  }
  return same_bytes(gpu.data(), cpu.data(), cpu.size() * size_of(cpu.dtype()), cpu.dtype(), 0,
                    any_nan);
}

// Checks that the work that `call` queues fails an assertion with these words. On a real GPU it
// runs nothing, and tests/python/test_cuda_lidar.py does that in processes of their own.
inline testing::AssertionResult asserts(const std::string& words,
                                        const std::function<void()>& call) {
  if (!survives_assertions()) return testing::AssertionSuccess();
  try {
    call();
    copy_bytes(nullptr, nullptr, 0);
  } catch (const std::runtime_error& error) {
    const std::string text = error.what();
    const bool matches = text.starts_with("device-side assert") && text.find(words) != text.npos;
    return testing::AssertionResult(matches) << "the message was: " << text;
  }
  return testing::AssertionFailure() << "no assertion failed";
}

}  // namespace lanewise::test

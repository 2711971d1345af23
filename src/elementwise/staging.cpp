#include "elementwise/staging.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/check.h"
#include "core/machine.h"

namespace lanewise::detail {
namespace {

// Calls `visit(address, done, length)` for each part of a row in the range.
template <class Visit>
void for_each_run(const StridedOperand& operand, std::int64_t begin, std::int64_t count,
                  const Visit& visit) {
  const std::int64_t columns = operand.lengths[0];
  std::int64_t done = 0;
  if (const std::int64_t column = begin % columns; column != 0 || operand.lengths.size() == 1) {
    done = std::min(count, columns - column);
    visit(operand.address(begin), 0, done);
  }
  while (done < count) {  // Short rows are common, so step along the second axis without dividing.
    std::byte* const first = operand.address(begin + done);
    const std::int64_t rows = operand.lengths[1] - (begin + done) / columns % operand.lengths[1];
    const std::int64_t step = operand.strides[1];
    for (std::int64_t row = 0; row < rows && done < count; ++row, done += columns) {
      visit(first + row * step, done, std::min(columns, count - done));
    }
  }
}

// Copies spaced elements, such as a column of points. splits_reads() explains the places.
template <int kWidth, int kPlaces>
[[gnu::always_inline]] inline void gather(const std::byte* run, std::int64_t step,
                                          std::int64_t length, std::byte* dense) {
  constexpr std::int64_t kGroup = 4;  // These share one store.
  const std::int64_t part = length / (kPlaces * kGroup) * kGroup;
  for (std::int64_t first = 0; first < part; first += kGroup) {
    for (std::int64_t i = first; i < kPlaces * part; i += part) {
      std::array<std::byte, kGroup * kWidth> group;
      for (std::int64_t k = 0; k < kGroup; ++k) {
        std::memcpy(&group[k * kWidth], run + (i + k) * step, kWidth);
      }
      std::memcpy(dense + i * kWidth, group.data(), sizeof group);
    }
  }
  for (std::int64_t i = kPlaces * part; i < length; ++i) {
    std::memcpy(dense + i * kWidth, run + i * step, kWidth);
  }
}

template <int kWidth>
void stage_elements(const StridedOperand& operand, std::int64_t begin, std::int64_t count,
                    std::byte* buffer) {
  const std::int64_t step = operand.strides[0];
  const bool output = operand.kind.output;
  const bool split = operand.from_memory && splits_reads();
  for_each_run(operand, begin, count, [=](std::byte* run, std::int64_t done, std::int64_t length) {
    std::byte* const dense = buffer + done * kWidth;
    if (step == kWidth && length > 8) {
      std::memcpy(output ? run : dense, output ? dense : run, length * kWidth);
    } else if (output) {
      for (std::int64_t i = 0; i < length; ++i) {
        std::memcpy(run + i * step, dense + i * kWidth, kWidth);
      }
    } else if (step == 0) {
      std::array<std::byte, kWidth> value;
      std::memcpy(value.data(), run, kWidth);
      for (std::int64_t i = 0; i < length; ++i) {
        std::memcpy(dense + i * kWidth, value.data(), kWidth);
      }
    } else if (split && length >= 256) {
      gather<kWidth, 4>(run, step, length, dense);
    } else {
      gather<kWidth, 1>(run, step, length, dense);
    }
  });
}

void stage_bits(const StridedOperand& operand, std::int64_t begin, std::int64_t count,
                std::byte* buffer) {
  const std::int64_t step = operand.strides[0];
  const bool output = operand.kind.output;
  if (!output) std::memset(buffer, 0, ceil_div(count, 8) + 1);
  for_each_run(operand, begin, count, [=](std::byte* run, std::int64_t done, std::int64_t length) {
    std::byte* const dense = buffer + done / 8;
    const auto shift = static_cast<unsigned>(done % 8);
    for (std::int64_t i = 0; 8 * i < length; ++i) {
      const auto used =
          static_cast<std::byte>((1U << std::min<std::int64_t>(8, length - 8 * i)) - 1);
      if (output) {
        run[i * step] = ((dense[i] >> shift) | (dense[i + 1] << (8 - shift))) & used;
      } else {
        dense[i] |= (run[i * step] & used) << shift;
        dense[i + 1] |= (run[i * step] & used) >> (8 - shift);
      }
    }
  });
}

}  // namespace

std::byte* StridedOperand::address(std::int64_t element) const {
  std::int64_t offset = element % lengths[0] / (kind.packed() ? 8 : 1) * strides[0];
  for (std::size_t axis = 1; axis < lengths.size(); ++axis) {
    element /= lengths[axis - 1];
    offset += element % lengths[axis] * strides[axis];
  }
  return base + offset;
}

void stage(const StridedOperand& operand, std::int64_t begin, std::int64_t count,
           std::byte* buffer) {
  switch (operand.kind.width) {
    case OperandKind::kPacked:
      return stage_bits(operand, begin, count, buffer);
    case 1:
      return stage_elements<1>(operand, begin, count, buffer);
    case 2:
      return stage_elements<2>(operand, begin, count, buffer);
    case 4:
      return stage_elements<4>(operand, begin, count, buffer);
    case 8:
      return stage_elements<8>(operand, begin, count, buffer);
    default:
      return stage_elements<16>(operand, begin, count, buffer);
  }
}

}  // namespace lanewise::detail

#pragma once

// A vector call selects its lanes either by a count, or by a mask, a number of repeats and strides.

#include "lanewise/ascendc/tensors.h"

namespace AscendC {

constexpr std::uint64_t MASK_PLACEHOLDER = 0;
constexpr std::uint64_t FULL_MASK = ~std::uint64_t{0};

enum class MaskMode : std::uint8_t { NORMAL, COUNTER };

struct UnaryRepeatParams {
  UnaryRepeatParams() = default;
  UnaryRepeatParams(std::uint16_t dstBlk, std::uint16_t srcBlk, std::uint8_t dstRep,
                    std::uint8_t srcRep)
      : dstBlkStride(dstBlk), srcBlkStride(srcBlk), dstRepStride(dstRep), srcRepStride(srcRep) {}

  std::uint16_t dstBlkStride = 1;
  std::uint16_t srcBlkStride = 1;
  std::uint8_t dstRepStride = 8;
  std::uint8_t srcRepStride = 8;
};

struct BinaryRepeatParams {
  BinaryRepeatParams() = default;
  BinaryRepeatParams(std::uint8_t dstBlk, std::uint8_t src0Blk, std::uint8_t src1Blk,
                     std::uint8_t dstRep, std::uint8_t src0Rep, std::uint8_t src1Rep)
      : dstBlkStride(dstBlk),
        src0BlkStride(src0Blk),
        src1BlkStride(src1Blk),
        dstRepStride(dstRep),
        src0RepStride(src0Rep),
        src1RepStride(src1Rep) {}

  std::uint8_t dstBlkStride = 1;
  std::uint8_t src0BlkStride = 1;
  std::uint8_t src1BlkStride = 1;
  std::uint8_t dstRepStride = 8;
  std::uint8_t src0RepStride = 8;
  std::uint8_t src1RepStride = 8;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

// A mask argument is a number of leading lanes, or an array with a bit for each lane.
struct Mask {
  template <class T, class = std::enable_if_t<std::is_integral_v<T> || std::is_enum_v<T>>>
  Mask(T lanes) : length(static_cast<std::int64_t>(lanes)) {}
  Mask(const std::uint64_t* bits) : words(bits) {}

  std::int64_t length = 0;
  const std::uint64_t* words = nullptr;
};

// Holds an operand's strides between blocks and between repeats, in units of 32-byte blocks.
struct Strides {
  std::int64_t block = 1;
  std::int64_t repeat = 8;
};

// Describes the lanes of one call, and where they lie in its operands.
struct Shape {
  enum class Form : std::uint8_t { count, mask, mask_register };

  Form form;
  Mask mask;  // In the count form, this holds the count.
  std::int64_t repeats = 0;
  Strides dst{};
  Strides src0{};
  Strides src1{};
};

inline Shape counted(std::int64_t count) { return {Shape::Form::count, count}; }

inline Shape masked(bool sets_mask, Mask mask, std::int64_t repeats, Strides dst, Strides src0 = {},
                    Strides src1 = {}) {
  return {
      sets_mask ? Shape::Form::mask : Shape::Form::mask_register, mask, repeats, dst, src0, src1};
}

inline Shape masked(bool sets_mask, Mask mask, std::int64_t repeats,
                    const AscendC::UnaryRepeatParams& p) {
  return masked(sets_mask, mask, repeats, {p.dstBlkStride, p.dstRepStride},
                {p.srcBlkStride, p.srcRepStride});
}

inline Shape masked(bool sets_mask, Mask mask, std::int64_t repeats,
                    const AscendC::BinaryRepeatParams& p) {
  return masked(sets_mask, mask, repeats, {p.dstBlkStride, p.dstRepStride},
                {p.src0BlkStride, p.src0RepStride}, {p.src1BlkStride, p.src1RepStride});
}

// A source operand is a tensor, or one value for every lane.
struct Source {
  Source() = default;
  template <class T>
  Source(const AscendC::LocalTensor<T>& from) : tensor(&from.erased()) {}

  const Local* tensor = nullptr;
  std::uint64_t bits = 0;
};

template <class T>
Source scalar(const T& value) {
  Source source;
  source.bits = to_bits(value);
  return source;
}

LANEWISE_ASCENDC_API void set_mask_bits(std::uint64_t high, std::uint64_t low, Site site);
LANEWISE_ASCENDC_API void set_mask_length(std::int64_t length, int width, Site site);
LANEWISE_ASCENDC_API void set_mask_mode(AscendC::MaskMode mode, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T, MaskMode = MaskMode::NORMAL>
void SetVectorMask(std::uint64_t high, std::uint64_t low, LANEWISE_SITE) {
  detail::set_mask_bits(high, low, site);
}

template <class T, MaskMode mode = MaskMode::NORMAL>
void SetVectorMask(std::int32_t length, LANEWISE_SITE) {
  if (mode == MaskMode::COUNTER) {
    detail::set_mask_bits(0, length, site);
  } else {
    detail::set_mask_length(length, sizeof(T), site);
  }
}

inline void ResetMask(LANEWISE_SITE) { detail::set_mask_bits(FULL_MASK, FULL_MASK, site); }
inline void SetMaskCount(LANEWISE_SITE) { detail::set_mask_mode(MaskMode::COUNTER, site); }
inline void SetMaskNorm(LANEWISE_SITE) { detail::set_mask_mode(MaskMode::NORMAL, site); }

}  // namespace AscendC

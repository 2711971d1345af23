#pragma once

// These calls compare, select and rearrange lanes. Lane i of a bit tensor is bit i % 8 of byte i /
// 8.

#include "lanewise/ascendc/masks.h"
#include "lanewise/ascendc/tiling_structs.h"

namespace AscendC {

enum class CMPMODE : std::uint8_t { LT, GT, EQ, LE, GE, NE };
enum class SELMODE : std::uint8_t {
  VSEL_CMPMASK_SPR,
  VSEL_TENSOR_SCALAR_MODE,
  VSEL_TENSOR_TENSOR_MODE
};

struct GatherMaskParams {
  std::uint8_t src0BlockStride = 1;
  std::uint16_t repeatTimes = 0;
  std::uint16_t src0RepeatStride = 8;
  std::uint8_t src1RepeatStride = 8;
};

struct BrcbRepeatParams {
  std::uint16_t dstBlkStride = 1;
  std::uint16_t dstRepStride = 8;
};

struct UnPadParams {
  std::uint16_t leftPad = 0;
  std::uint16_t rightPad = 0;
};

constexpr int NCHW_CONV_ADDR_LIST_SIZE = 16;

struct TransDataTo5HDParams {
  bool dstHighHalf = false;
  bool srcHighHalf = false;
  std::uint8_t repeatTimes = 1;
  std::uint16_t dstRepStride = 0;
  std::uint16_t srcRepStride = 0;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void compare(const Local& dst, Source src0, Source src1, AscendC::CMPMODE mode,
                                  const Shape& shape, Site site);
LANEWISE_ASCENDC_API void select(const Local& dst, const Local& bits, Source src0, Source src1,
                                 AscendC::SELMODE mode, const Shape& shape, Site site);
LANEWISE_ASCENDC_API void gather(const Local& dst, const Local& src, const Local& offsets,
                                 std::int64_t base, const Shape& shape, Site site);
// Returns the number of lanes kept. A scalar `pattern` is the number of a built-in one.
LANEWISE_ASCENDC_API std::uint64_t gather_mask(const Local& dst, const Local& src, Source pattern,
                                               bool counts, std::int64_t count,
                                               const AscendC::GatherMaskParams& params, Site site);
LANEWISE_ASCENDC_API void fill_blocks(const Local& dst, const Local& src, std::int64_t repeats,
                                      Strides strides, Site site);
LANEWISE_ASCENDC_API void broadcast(const Local& dst, const Local& src, int rank,
                                    const std::uint32_t* dst_shape, const std::uint32_t* src_shape,
                                    Site site);
LANEWISE_ASCENDC_API void transpose(const Local& dst, const Local& src, Site site);
LANEWISE_ASCENDC_API void transpose_blocks(const Local (&dst)[16], const Local (&src)[16],
                                           const AscendC::TransDataTo5HDParams& params, Site site);
LANEWISE_ASCENDC_API void unpad(const Local& dst, const Local& src,
                                const AscendC::UnPadParams& params, const UnPadTiling& tiling,
                                Site site);
LANEWISE_ASCENDC_API Local local_at(std::uint64_t address, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T, class U>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, std::int64_t count, LANEWISE_SITE) {
  detail::compare(dst.erased(), src0, src1, mode, detail::counted(count), site);
}

template <class T, class U, bool isSetMask = true>
void Compare(const LocalTensor<U>& dst, const LocalTensor<T>& src0, const LocalTensor<T>& src1,
             CMPMODE mode, detail::Mask mask, std::int64_t repeats,
             const BinaryRepeatParams& params, LANEWISE_SITE) {
  detail::compare(dst.erased(), src0, src1, mode, detail::masked(isSetMask, mask, repeats, params),
                  site);
}

template <class T, class U>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src, detail::Scalar<T> value,
                   CMPMODE mode, std::int64_t count, LANEWISE_SITE) {
  detail::compare(dst.erased(), src, detail::scalar(value), mode, detail::counted(count), site);
}

template <class T, class U, bool isSetMask = true>
void CompareScalar(const LocalTensor<U>& dst, const LocalTensor<T>& src, detail::Scalar<T> value,
                   CMPMODE mode, detail::Mask mask, std::int64_t repeats,
                   const UnaryRepeatParams& params, LANEWISE_SITE) {
  detail::compare(dst.erased(), src, detail::scalar(value), mode,
                  detail::masked(isSetMask, mask, repeats, params), site);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, std::int64_t count, LANEWISE_SITE) {
  detail::select(dst.erased(), bits.erased(), src0, src1, mode, detail::counted(count), site);
}

template <class T, class U>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            detail::Scalar<T> src1, SELMODE mode, std::int64_t count, LANEWISE_SITE) {
  detail::select(dst.erased(), bits.erased(), src0, detail::scalar(src1), mode,
                 detail::counted(count), site);
}

// Select always uses its mask argument, even if isSetMask is false.
template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            const LocalTensor<T>& src1, SELMODE mode, detail::Mask mask, std::int64_t repeats,
            const BinaryRepeatParams& params, LANEWISE_SITE) {
  detail::select(dst.erased(), bits.erased(), src0, src1, mode,
                 detail::masked(true, mask, repeats, params), site);
}

template <class T, class U, bool isSetMask = true>
void Select(const LocalTensor<T>& dst, const LocalTensor<U>& bits, const LocalTensor<T>& src0,
            detail::Scalar<T> src1, SELMODE mode, detail::Mask mask, std::int64_t repeats,
            const BinaryRepeatParams& params, LANEWISE_SITE) {
  detail::select(dst.erased(), bits.erased(), src0, detail::scalar(src1), mode,
                 detail::masked(true, mask, repeats, params), site);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<std::uint32_t>& byteOffsets, std::uint32_t baseBytes,
            std::int64_t count, LANEWISE_SITE) {
  detail::gather(dst.erased(), src.erased(), byteOffsets.erased(), baseBytes,
                 detail::counted(count), site);
}

template <class T>
void Gather(const LocalTensor<T>& dst, const LocalTensor<T>& src,
            const LocalTensor<std::uint32_t>& byteOffsets, std::uint32_t baseBytes,
            detail::Mask mask, std::int64_t repeats, std::uint16_t dstRepStride, LANEWISE_SITE) {
  detail::gather(dst.erased(), src.erased(), byteOffsets.erased(), baseBytes,
                 detail::masked(true, mask, repeats, detail::Strides{1, dstRepStride}), site);
}

template <class T, class U>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<U>& pattern,
                bool reduceMode, std::uint32_t mask, const GatherMaskParams& params,
                std::uint64_t& kept, LANEWISE_SITE) {
  kept = detail::gather_mask(dst.erased(), src.erased(), pattern, reduceMode, mask, params, site);
}

template <class T>
void GatherMask(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::uint8_t pattern,
                bool reduceMode, std::uint32_t mask, const GatherMaskParams& params,
                std::uint64_t& kept, LANEWISE_SITE) {
  kept = detail::gather_mask(dst.erased(), src.erased(), detail::scalar(pattern), reduceMode, mask,
                             params, site);
}

/// Each repeat takes eight elements, and fills a block with each.
template <class T>
void Brcb(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t repeats,
          const BrcbRepeatParams& params, LANEWISE_SITE) {
  detail::fill_blocks(dst.erased(), src.erased(), repeats,
                      {params.dstBlkStride, params.dstRepStride}, site);
}

template <class T, std::int32_t rank, std::int32_t axis, bool isReuseSource = false>
void BroadCast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const std::uint32_t* dstShape,
               const std::uint32_t* srcShape, LANEWISE_SITE) {
  static_assert((rank == 1 || rank == 2) && axis < rank, "BroadCast takes one or two axes");
  detail::broadcast(dst.erased(), src.erased(), rank, dstShape, srcShape, site);
}

template <class T, std::int32_t rank, std::int32_t axis, bool isReuseSource = false>
void BroadCast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const std::uint32_t* dstShape,
               const std::uint32_t* srcShape, const LocalTensor<std::uint8_t>& /*scratch*/,
               LANEWISE_SITE) {
  BroadCast<T, rank, axis>(dst, src, dstShape, srcShape, site);
}

/// Packs the rows of src without their padding on the right.
template <class T>
void UnPad(const LocalTensor<T>& dst, const LocalTensor<T>& src, const UnPadParams& params,
           const UnPadTiling& tiling, LANEWISE_SITE) {
  detail::unpad(dst.erased(), src.erased(), params, tiling, site);
}

/// Transposes the matrix whose rows are the 16 source blocks into the 16 destination blocks.
template <class T>
void TransDataTo5HD(const LocalTensor<T> (&dst)[16], const LocalTensor<T> (&src)[16],
                    const TransDataTo5HDParams& params, LANEWISE_SITE) {
  detail::Local to[16];
  detail::Local from[16];
  for (int i = 0; i < 16; ++i) {
    to[i] = dst[i].erased();
    from[i] = src[i].erased();
  }
  detail::transpose_blocks(to, from, params, site);
}

/// Here the blocks are given by their addresses from GetPhyAddr.
template <class T>
void TransDataTo5HD(const std::uint64_t* dst, const std::uint64_t* src,
                    const TransDataTo5HDParams& params, LANEWISE_SITE) {
  LocalTensor<T> to[16];
  LocalTensor<T> from[16];
  for (int i = 0; i < 16; ++i) {
    to[i] = LocalTensor<T>(detail::local_at(dst[i], site));
    from[i] = LocalTensor<T>(detail::local_at(src[i], site));
  }
  TransDataTo5HD(to, from, params, site);
}

/// Transposes one tile of 16 by 16 elements.
template <class T>
void Transpose(const LocalTensor<T>& dst, const LocalTensor<T>& src, LANEWISE_SITE) {
  detail::transpose(dst.erased(), src.erased(), site);
}

}  // namespace AscendC

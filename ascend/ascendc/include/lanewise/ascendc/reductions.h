#pragma once

// These are the reductions, and the library calls that work on whole rows.

#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/tiling_structs.h"

namespace AscendC {

enum class ReduceOrder : std::uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE };

/// Describes `outter` rows that start `inner` elements apart. The first `n` of each row are summed.
struct SumParams {
  std::uint32_t outter = 1;
  std::uint32_t inner = 0;
  std::uint32_t n = 0;
};

/// Describes `srcM` rows of `srcK` elements, of which the first `oriSrcK` take part.
struct SoftMaxShapeInfo {
  std::uint32_t srcM = 0;
  std::uint32_t srcK = 0;
  std::uint32_t oriSrcM = 0;
  std::uint32_t oriSrcK = 0;
};

struct CumSumInfo {
  std::uint32_t outter = 0;
  std::uint32_t inner = 0;
};

struct CumSumConfig {
  bool isLastAxis = true;
  bool isReuseSource = false;
  bool outputLastRow = false;
};
inline constexpr CumSumConfig defaultCumSumConfig{true, false, true};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void reduce_sum(const Local& dst, Source src, const Local& scratch,
                                     const Shape& shape, Site site);
LANEWISE_ASCENDC_API void reduce_extreme(Op op, const Local& dst, Source src, const Local& scratch,
                                         bool with_index, const Shape& shape, Site site);
// Reduces each run of `part_bytes`: a repeat, a block or a pair. The destination's repeat stride is
// measured in units of one repeat's results.
LANEWISE_ASCENDC_API void reduce_parts(const char* name, Op op, std::int64_t part_bytes,
                                       const Local& dst, Source src, AscendC::ReduceOrder order,
                                       const Shape& shape, Site site);
LANEWISE_ASCENDC_API void sum_rows(const Local& dst, const Local& src,
                                   const AscendC::SumParams& params, Site site);
LANEWISE_ASCENDC_API void softmax(const Local& dst, const Local* sums, const Local* maxima,
                                  const Local& src, const AscendC::SoftMaxShapeInfo& shape,
                                  Site site);
LANEWISE_ASCENDC_API void cumulative_sum(const Local& dst, const Local& last_row, const Local& src,
                                         const AscendC::CumSumInfo& shape,
                                         const AscendC::CumSumConfig& config, Site site);

inline AscendC::SoftMaxShapeInfo softmax_shape(const SoftMaxTiling& tiling,
                                               const AscendC::SoftMaxShapeInfo& shape) {
  if (shape.srcK != 0) return shape;
  return {tiling.srcM, tiling.srcK, tiling.srcM, tiling.srcK};
}

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               std::int64_t count, LANEWISE_SITE) {
  detail::reduce_sum(dst.erased(), src, scratch.erased(), detail::counted(count), site);
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch,
               detail::Mask mask, std::int64_t repeats, std::int32_t srcRepStride, LANEWISE_SITE) {
  detail::reduce_sum(dst.erased(), src, scratch.erased(),
                     detail::masked(true, mask, repeats, {}, {1, srcRepStride}), site);
}

// With calIndex, dst[1] receives the index of the first maximum or minimum, as raw integer bits.
#define LANEWISE_EXTREME(Name, op)                                                               \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            std::int64_t count, bool calIndex = false, LANEWISE_SITE) {                          \
    detail::reduce_extreme(detail::Op::op, dst.erased(), src, scratch.erased(), calIndex,        \
                           detail::counted(count), site);                                        \
  }                                                                                              \
  template <class T>                                                                             \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>& scratch, \
            detail::Mask mask, std::int64_t repeats, std::int32_t srcRepStride,                  \
            bool calIndex = false, LANEWISE_SITE) {                                              \
    detail::reduce_extreme(detail::Op::op, dst.erased(), src, scratch.erased(), calIndex,        \
                           detail::masked(true, mask, repeats, {}, {1, srcRepStride}), site);    \
  }

LANEWISE_EXTREME(ReduceMax, max)
LANEWISE_EXTREME(ReduceMin, min)
#undef LANEWISE_EXTREME

#define LANEWISE_WHOLE_REDUCE(Name, op, default_order)                                             \
  template <class T, bool isSetMask = true>                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Mask mask,               \
            std::int64_t repeats, std::int32_t dstRepStride, std::int32_t srcBlkStride,            \
            std::int32_t srcRepStride, ReduceOrder order = ReduceOrder::default_order,             \
            LANEWISE_SITE) {                                                                       \
    detail::reduce_parts(                                                                          \
        #Name, detail::Op::op, 256, dst.erased(), src, order,                                      \
        detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}), \
        site);                                                                                     \
  }

// Here the repeats come before the mask.
#define LANEWISE_BLOCK_REDUCE(Name, op, bytes)                                                     \
  template <class T, bool isSetMask = true>                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t repeats,            \
            detail::Mask mask, std::int32_t dstRepStride, std::int32_t srcBlkStride,               \
            std::int32_t srcRepStride, LANEWISE_SITE) {                                            \
    detail::reduce_parts(                                                                          \
        #Name, detail::Op::op, bytes, dst.erased(), src, ReduceOrder::ORDER_ONLY_VALUE,            \
        detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}), \
        site);                                                                                     \
  }

LANEWISE_WHOLE_REDUCE(WholeReduceSum, add, ORDER_ONLY_VALUE)
LANEWISE_WHOLE_REDUCE(WholeReduceMax, max, ORDER_VALUE_INDEX)
LANEWISE_WHOLE_REDUCE(WholeReduceMin, min, ORDER_VALUE_INDEX)
LANEWISE_BLOCK_REDUCE(BlockReduceSum, add, 32)
LANEWISE_BLOCK_REDUCE(BlockReduceMax, max, 32)
LANEWISE_BLOCK_REDUCE(BlockReduceMin, min, 32)
LANEWISE_BLOCK_REDUCE(PairReduceSum, add, 2 * sizeof(T))
#undef LANEWISE_WHOLE_REDUCE
#undef LANEWISE_BLOCK_REDUCE

template <class T, bool isSetMask = true>
void RepeatReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t repeats,
                     detail::Mask mask, std::int32_t /*dstBlkStride*/, std::int32_t srcBlkStride,
                     std::int32_t dstRepStride, std::int32_t srcRepStride, LANEWISE_SITE) {
  detail::reduce_parts(
      "RepeatReduceSum", detail::Op::add, 256, dst.erased(), src, ReduceOrder::ORDER_ONLY_VALUE,
      detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}),
      site);
}

// SoftMax has forms with and without the rows' sums and maxima, and a scratch tensor.

template <class T, bool isReuseSource = false, bool isBasicBlock = false, class U>
void SoftMax(const LocalTensor<T>& dst, const LocalTensor<U>& sums, const LocalTensor<U>& maxima,
             const LocalTensor<T>& src, const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, LANEWISE_SITE) {
  detail::softmax(dst.erased(), &sums.erased(), &maxima.erased(), src.erased(),
                  detail::softmax_shape(tiling, shape), site);
}

template <class T, bool isReuseSource = false, bool isBasicBlock = false, class U>
void SoftMax(const LocalTensor<T>& dst, const LocalTensor<U>& sums, const LocalTensor<U>& maxima,
             const LocalTensor<T>& src, const LocalTensor<std::uint8_t>& /*scratch*/,
             const SoftMaxTiling& tiling, const SoftMaxShapeInfo& shape = {}, LANEWISE_SITE) {
  SoftMax(dst, sums, maxima, src, tiling, shape, site);
}

template <class T, bool isReuseSource = false, bool isBasicBlock = false>
void SoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& src, const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, LANEWISE_SITE) {
  detail::softmax(dst.erased(), nullptr, nullptr, src.erased(),
                  detail::softmax_shape(tiling, shape), site);
}

template <class T, bool isReuseSource = false, bool isBasicBlock = false>
void SoftMax(const LocalTensor<T>& dst, const LocalTensor<T>& src,
             const LocalTensor<std::uint8_t>& /*scratch*/, const SoftMaxTiling& tiling,
             const SoftMaxShapeInfo& shape = {}, LANEWISE_SITE) {
  SoftMax(dst, src, tiling, shape, site);
}

template <class T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(const LocalTensor<T>& dst, const LocalTensor<T>& lastRow, const LocalTensor<T>& src,
            const CumSumInfo& shape, LANEWISE_SITE) {
  detail::cumulative_sum(dst.erased(), lastRow.erased(), src.erased(), shape, config, site);
}

template <class T, const CumSumConfig& config = defaultCumSumConfig>
void CumSum(const LocalTensor<T>& dst, const LocalTensor<T>& lastRow, const LocalTensor<T>& src,
            const LocalTensor<std::uint8_t>& /*scratch*/, const CumSumInfo& shape, LANEWISE_SITE) {
  CumSum<T, config>(dst, lastRow, src, shape, site);
}

template <class T>
void Sum(const LocalTensor<T>& dst, const LocalTensor<T>& src, const SumParams& params,
         LANEWISE_SITE) {
  detail::sum_rows(dst.erased(), src.erased(), params, site);
}

template <class T>
void Sum(const LocalTensor<T>& dst, const LocalTensor<T>& src,
         const LocalTensor<std::uint8_t>& /*scratch*/, const SumParams& params, LANEWISE_SITE) {
  Sum(dst, src, params, site);
}

}  // namespace AscendC

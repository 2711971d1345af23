#pragma once

// These reductions take scratch tensors, but do not use them.

#include "lanewise/ascendc/arithmetic.h"

namespace AscendC {

enum class ReduceOrder : std::uint8_t { ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE };

/// Describes `outter` rows that start `inner` elements apart. The first `n` of each row are summed.
struct SumParams {
  std::uint32_t outter = 1;
  std::uint32_t inner = 0;
  std::uint32_t n = 0;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void reduce_sum(const Local& dst, Source src, const Shape& shape, Site site);
LANEWISE_ASCENDC_API void reduce_extreme(Op op, const Local& dst, Source src, bool with_index,
                                         const Shape& shape, Site site);
// Reduces each repeat, or each block. The destination's repeat stride is measured in units of one
// repeat's results.
LANEWISE_ASCENDC_API void reduce_parts(const char* name, Op op, bool by_block, const Local& dst,
                                       Source src, AscendC::ReduceOrder order, const Shape& shape,
                                       Site site);
LANEWISE_ASCENDC_API void sum_rows(const Local& dst, const Local& src,
                                   const AscendC::SumParams& params, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T, bool isSetMask = true>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<T>& /*scratch*/, std::int64_t count, LANEWISE_SITE) {
  detail::reduce_sum(dst.erased(), src, detail::counted(count), site);
}

template <class T>
void ReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src,
               const LocalTensor<T>& /*scratch*/, detail::Mask mask, std::int64_t repeats,
               std::int32_t srcRepStride, LANEWISE_SITE) {
  detail::reduce_sum(dst.erased(), src, detail::masked(true, mask, repeats, {}, {1, srcRepStride}),
                     site);
}

// With calIndex, dst[1] receives the index of the first maximum or minimum, as raw integer bits.
#define LANEWISE_EXTREME(Name, op)                                                              \
  template <class T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&,        \
            std::int64_t count, bool calIndex = false, LANEWISE_SITE) {                         \
    detail::reduce_extreme(detail::Op::op, dst.erased(), src, calIndex, detail::counted(count), \
                           site);                                                               \
  }                                                                                             \
  template <class T>                                                                            \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&,        \
            detail::Mask mask, std::int64_t repeats, std::int32_t srcRepStride,                 \
            bool calIndex = false, LANEWISE_SITE) {                                             \
    detail::reduce_extreme(detail::Op::op, dst.erased(), src, calIndex,                         \
                           detail::masked(true, mask, repeats, {}, {1, srcRepStride}), site);   \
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
        #Name, detail::Op::op, false, dst.erased(), src, order,                                    \
        detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}), \
        site);                                                                                     \
  }

// Here the repeats come before the mask.
#define LANEWISE_BLOCK_REDUCE(Name, op)                                                            \
  template <class T, bool isSetMask = true>                                                        \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, std::int64_t repeats,            \
            detail::Mask mask, std::int32_t dstRepStride, std::int32_t srcBlkStride,               \
            std::int32_t srcRepStride, LANEWISE_SITE) {                                            \
    detail::reduce_parts(                                                                          \
        #Name, detail::Op::op, true, dst.erased(), src, ReduceOrder::ORDER_ONLY_VALUE,             \
        detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}), \
        site);                                                                                     \
  }

LANEWISE_WHOLE_REDUCE(WholeReduceSum, add, ORDER_ONLY_VALUE)
LANEWISE_WHOLE_REDUCE(WholeReduceMax, max, ORDER_VALUE_INDEX)
LANEWISE_WHOLE_REDUCE(WholeReduceMin, min, ORDER_VALUE_INDEX)
LANEWISE_BLOCK_REDUCE(BlockReduceSum, add)
LANEWISE_BLOCK_REDUCE(BlockReduceMax, max)
LANEWISE_BLOCK_REDUCE(BlockReduceMin, min)
#undef LANEWISE_WHOLE_REDUCE
#undef LANEWISE_BLOCK_REDUCE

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

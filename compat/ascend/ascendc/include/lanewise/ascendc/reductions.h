#pragma once

// Reductions. Their scratch tensors are not used.

#include "lanewise/ascendc/masks.h"

namespace AscendC {

/// `outter` rows, `inner` elements apart, of which the first `n` count.
struct SumParams {
  std::uint32_t outter = 1;
  std::uint32_t inner = 0;
  std::uint32_t n = 0;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API void reduce_sum(const Local& dst, Source src, const Shape& shape, Site site);
LANEWISE_ASCENDC_API void reduce_extreme(bool is_max, const Local& dst, Source src, bool with_index,
                                         const Shape& shape, Site site);
// The destination's repeat stride counts elements.
LANEWISE_ASCENDC_API void sum_repeats(const Local& dst, Source src, const Shape& shape, Site site);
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

// With calIndex, dst[1] receives the bits of the first extreme's index.
#define LANEWISE_EXTREME(Name, is_max)                                                         \
  template <class T>                                                                           \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&,       \
            std::int64_t count, bool calIndex = false, LANEWISE_SITE) {                        \
    detail::reduce_extreme(is_max, dst.erased(), src, calIndex, detail::counted(count), site); \
  }                                                                                            \
  template <class T>                                                                           \
  void Name(const LocalTensor<T>& dst, const LocalTensor<T>& src, const LocalTensor<T>&,       \
            detail::Mask mask, std::int64_t repeats, std::int32_t srcRepStride,                \
            bool calIndex = false, LANEWISE_SITE) {                                            \
    detail::reduce_extreme(is_max, dst.erased(), src, calIndex,                                \
                           detail::masked(true, mask, repeats, {}, {1, srcRepStride}), site);  \
  }

LANEWISE_EXTREME(ReduceMax, true)
LANEWISE_EXTREME(ReduceMin, false)
#undef LANEWISE_EXTREME

template <class T, bool isSetMask = true>
void WholeReduceSum(const LocalTensor<T>& dst, const LocalTensor<T>& src, detail::Mask mask,
                    std::int64_t repeats, std::int32_t dstRepStride, std::int32_t srcBlkStride,
                    std::int32_t srcRepStride, LANEWISE_SITE) {
  detail::sum_repeats(
      dst.erased(), src,
      detail::masked(isSetMask, mask, repeats, {1, dstRepStride}, {srcBlkStride, srcRepStride}),
      site);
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

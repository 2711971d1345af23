#pragma once

// This header declares the copies between global memory and the Unified Buffer, and the atomics.

#include "lanewise/ascendc/tensors.h"

namespace AscendC {

/// Lengths and gaps count blocks for DataCopy. For DataCopyPad they are as in DataCopyExtParams.
struct DataCopyParams {
  DataCopyParams() = default;
  DataCopyParams(std::uint16_t count, std::uint16_t length, std::uint16_t srcGap,
                 std::uint16_t dstGap)
      : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap) {}

  std::uint16_t blockCount = 1;
  std::uint16_t blockLen = 0;
  std::uint16_t srcStride = 0;
  std::uint16_t dstStride = 0;
};

/// The length counts bytes. A gap counts bytes in global memory, and blocks in the Unified Buffer.
struct DataCopyExtParams {
  DataCopyExtParams() = default;
  DataCopyExtParams(std::uint16_t count, std::uint32_t length, std::uint32_t srcGap,
                    std::uint32_t dstGap, std::uint32_t reserved)
      : blockCount(count), blockLen(length), srcStride(srcGap), dstStride(dstGap), rsv(reserved) {}

  std::uint16_t blockCount = 1;
  std::uint32_t blockLen = 0;
  std::uint32_t srcStride = 0;
  std::uint32_t dstStride = 0;
  std::uint32_t rsv = 0;
};

template <class T>
struct DataCopyPadExtParams {
  DataCopyPadExtParams() = default;
  DataCopyPadExtParams(bool pad, std::uint8_t left, std::uint8_t right, T value)
      : isPad(pad), leftPadding(left), rightPadding(right), paddingValue(value) {}

  bool isPad = false;
  std::uint8_t leftPadding = 0;
  std::uint8_t rightPadding = 0;
  T paddingValue = 0;
};

/// Here `paddingValue` holds the bits of an element.
using DataCopyPadParams = DataCopyPadExtParams<std::uint64_t>;

enum class CacheLine : std::uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst : std::uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

}  // namespace AscendC

namespace lanewise::ascendc::detail {

struct Bursts {
  // This is the unit of `length`. Gaps count 32-byte blocks, except that with the unit `bytes`,
  // gaps in global memory count bytes.
  enum class Unit : std::uint8_t { elements, blocks, bytes };

  Unit unit;
  std::int64_t count;
  std::int64_t length;
  std::int64_t src_gap;
  std::int64_t dst_gap;
};

// A count of int4b_t is rounded up to whole blocks, as public kernels expect.
template <class T>
Bursts in_elements(std::int64_t count) {
  return {Bursts::Unit::elements, 1, std::is_same_v<T, Int4> ? (count + 63) / 64 * 32 : count, 0,
          0};
}

inline Bursts in_blocks(const AscendC::DataCopyParams& p) {
  return {Bursts::Unit::blocks, p.blockCount, p.blockLen, p.srcStride, p.dstStride};
}

template <class Params>
Bursts in_bytes(const Params& p) {
  return {Bursts::Unit::bytes, p.blockCount, p.blockLen, p.srcStride, p.dstStride};
}

LANEWISE_ASCENDC_API void copy(const Local& dst, const Global& src, const Bursts& bursts, Site site,
                               const AscendC::DataCopyPadParams& padding = {});
LANEWISE_ASCENDC_API void copy(const Global& dst, const Local& src, const Bursts& bursts,
                               Site site);
LANEWISE_ASCENDC_API void copy(const Local& dst, const Local& src, const Bursts& bursts, Site site);
LANEWISE_ASCENDC_API void fill(const char* name, const Global& dst, std::int64_t count,
                               std::uint64_t bits, Site site);

enum class Atomic : std::uint8_t { none, add, max, min };

LANEWISE_ASCENDC_API void set_atomic(Atomic mode, Type type, Site site);
LANEWISE_ASCENDC_API std::uint64_t atomic_add(const Global& target, std::uint64_t bits, Site site);
LANEWISE_ASCENDC_API std::uint64_t atomic_cas(const Global& target, std::uint64_t expected,
                                              std::uint64_t desired, Site site);
LANEWISE_ASCENDC_API void clean_cache(const Global& tensor, bool entire, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

#define LANEWISE_DATA_COPY(Dst, Src)                                                       \
  template <class T>                                                                       \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, std::int64_t count, LANEWISE_SITE) { \
    detail::copy(dst.erased(), src.erased(), detail::in_elements<T>(count), site);         \
  }                                                                                        \
  template <class T>                                                                       \
  void DataCopy(const Dst<T>& dst, const Src<T>& src, const DataCopyParams& params,        \
                LANEWISE_SITE) {                                                           \
    detail::copy(dst.erased(), src.erased(), detail::in_blocks(params), site);             \
  }

LANEWISE_DATA_COPY(LocalTensor, GlobalTensor)
LANEWISE_DATA_COPY(GlobalTensor, LocalTensor)
LANEWISE_DATA_COPY(LocalTensor, LocalTensor)
#undef LANEWISE_DATA_COPY

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyExtParams& params, const DataCopyPadExtParams<T>& pad,
                 LANEWISE_SITE) {
  detail::copy(dst.erased(), src.erased(), detail::in_bytes(params), site,
               {pad.isPad, pad.leftPadding, pad.rightPadding, detail::to_bits(pad.paddingValue)});
}

template <class T>
void DataCopyPad(const LocalTensor<T>& dst, const GlobalTensor<T>& src,
                 const DataCopyParams& params, const DataCopyPadParams& pad, LANEWISE_SITE) {
  detail::copy(dst.erased(), src.erased(), detail::in_bytes(params), site, pad);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyExtParams& params, LANEWISE_SITE) {
  detail::copy(dst.erased(), src.erased(), detail::in_bytes(params), site);
}

template <class T>
void DataCopyPad(const GlobalTensor<T>& dst, const LocalTensor<T>& src,
                 const DataCopyParams& params, LANEWISE_SITE) {
  detail::copy(dst.erased(), src.erased(), detail::in_bytes(params), site);
}

template <class T>
void InitOutput(const GlobalTensor<T>& dst, std::int64_t count, detail::Scalar<T> value = 0,
                LANEWISE_SITE) {
  detail::fill("InitOutput", dst.erased(), count, detail::to_bits(value), site);
}

template <class T>
void InitGlobalMemory(const GlobalTensor<T>& dst, std::int64_t count, detail::Scalar<T> value,
                      LANEWISE_SITE) {
  detail::fill("InitGlobalMemory", dst.erased(), count, detail::to_bits(value), site);
}

template <class T>
void SetAtomicAdd(LANEWISE_SITE) {
  detail::set_atomic(detail::Atomic::add, detail::type_of<T>(), site);
}

template <class T>
void SetAtomicMax(LANEWISE_SITE) {
  detail::set_atomic(detail::Atomic::max, detail::type_of<T>(), site);
}

template <class T>
void SetAtomicMin(LANEWISE_SITE) {
  detail::set_atomic(detail::Atomic::min, detail::type_of<T>(), site);
}

inline void SetAtomicNone(LANEWISE_SITE) {
  detail::set_atomic(detail::Atomic::none, detail::Type::other, site);
}

/// These two return the old value. The 910B lacks them.
template <class T>
T AtomicAdd(__gm__ T* address, detail::Scalar<T> value, LANEWISE_SITE) {
  return detail::from_bits<T>(
      detail::atomic_add(detail::global_at(address), detail::to_bits(value), site));
}

template <class T>
T AtomicCas(__gm__ T* address, detail::Scalar<T> expected, detail::Scalar<T> desired,
            LANEWISE_SITE) {
  return detail::from_bits<T>(detail::atomic_cas(
      detail::global_at(address), detail::to_bits(expected), detail::to_bits(desired), site));
}

template <class T, CacheLine lines, DcciDst = DcciDst::CACHELINE_ALL>
void DataCacheCleanAndInvalid(const GlobalTensor<T>& tensor, LANEWISE_SITE) {
  detail::clean_cache(tensor.erased(), lines == CacheLine::ENTIRE_DATA_CACHE, site);
}

}  // namespace AscendC

// This is the compiler's own form of DataCacheCleanAndInvalid.
enum cache_line_t : std::uint8_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t : std::uint8_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };

inline void dcci(const __gm__ void* address, int lines, int /*dst*/ = CACHELINE_ALL,
                 LANEWISE_SITE) {
  AscendC::detail::clean_cache(AscendC::detail::global_at(static_cast<const char*>(address)),
                               lines == ENTIRE_DATA_CACHE, site);
}

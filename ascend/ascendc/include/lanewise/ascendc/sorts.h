#pragma once

// Sorts are descending and stable. A record has 8 bytes: the key, and at offset 4 its index.

#include "lanewise/ascendc/tensors.h"

namespace AscendC {

template <class T>
struct MrgSortSrcList {
  LocalTensor<T> src1, src2, src3, src4;

  MrgSortSrcList() = default;
  MrgSortSrcList(const LocalTensor<T>& first, const LocalTensor<T>& second,
                 const LocalTensor<T>& third, const LocalTensor<T>& fourth)
      : src1(first), src2(second), src3(third), src4(fourth) {}
};

struct MrgSort4Info {
  MrgSort4Info() = default;
  MrgSort4Info(const std::uint16_t* lengths, bool suspend, std::uint16_t valid,
               std::uint16_t repeats)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(suspend),
        validBit(valid),
        repeatTimes(repeats) {}

  std::uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  std::uint16_t validBit = 0;
  std::uint16_t repeatTimes = 1;
};

}  // namespace AscendC

namespace lanewise::ascendc::detail {

// Sorts 32 keys for each repeat: as one sequence if `whole`, and otherwise in separate groups of
// 32.
LANEWISE_ASCENDC_API void sort(const char* name, const Local& dst, const Local& keys,
                               const Local& indices, std::int64_t repeats, bool whole, Site site);
LANEWISE_ASCENDC_API void merge(const Local& dst, const Local (&runs)[4],
                                const AscendC::MrgSort4Info& info, Site site);
LANEWISE_ASCENDC_API std::uint16_t merged_from(int run, Site site);
LANEWISE_ASCENDC_API void extract(const Local& keys, const Local& indices, const Local& records,
                                  std::int64_t repeats, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T>
void Sort32(const LocalTensor<T>& dst, const LocalTensor<T>& keys,
            const LocalTensor<std::uint32_t>& indices, std::int64_t repeats, LANEWISE_SITE) {
  detail::sort("Sort32", dst.erased(), keys.erased(), indices.erased(), repeats, false, site);
}

/// The 910B sorts keys without any preparation, so this only makes `prepared` a view of them.
template <class T>
void Concat(LocalTensor<T>& prepared, const LocalTensor<T>& keys, const LocalTensor<T>& /*scratch*/,
            std::int64_t /*repeats*/) {
  prepared = keys;
}

template <class T, bool isFullSort>
void Sort(const LocalTensor<T>& dst, const LocalTensor<T>& prepared,
          const LocalTensor<std::uint32_t>& indices, const LocalTensor<T>& /*scratch*/,
          std::int64_t repeats, LANEWISE_SITE) {
  detail::sort("Sort", dst.erased(), prepared.erased(), indices.erased(), repeats, isFullSort,
               site);
}

template <class T>
void Extract(const LocalTensor<T>& keys, const LocalTensor<std::uint32_t>& indices,
             const LocalTensor<T>& records, std::int64_t repeats, LANEWISE_SITE) {
  detail::extract(keys.erased(), indices.erased(), records.erased(), repeats, site);
}

template <class T>
void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& runs, const MrgSort4Info& info,
             LANEWISE_SITE) {
  detail::merge(dst.erased(),
                {runs.src1.erased(), runs.src2.erased(), runs.src3.erased(), runs.src4.erased()},
                info, site);
}

/// Reports how many records the last MrgSort took from each run.
inline void GetMrgSortResult(std::uint16_t& first, std::uint16_t& second, std::uint16_t& third,
                             std::uint16_t& fourth, LANEWISE_SITE) {
  first = detail::merged_from(0, site);
  second = detail::merged_from(1, site);
  third = detail::merged_from(2, site);
  fourth = detail::merged_from(3, site);
}

/// Returns the size of that many records, in elements of T.
template <class T>
constexpr std::uint32_t GetSortLen(std::uint32_t records) {
  return records * 8 / sizeof(T);
}

template <class T>
constexpr std::uint32_t GetSortOffset(std::uint32_t records) {
  return GetSortLen<T>(records);
}

}  // namespace AscendC

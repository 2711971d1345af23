#pragma once

// These calls concern the launch as a whole: block indices, barriers, the workspace and the tiling.

#include "lanewise/ascendc/tensors.h"

namespace lanewise::ascendc::detail {

LANEWISE_ASCENDC_API std::int64_t block_index(Site site);
LANEWISE_ASCENDC_API std::int64_t block_count(Site site);
LANEWISE_ASCENDC_API bool tiling_key_is(std::uint64_t key, LANEWISE_SITE);
LANEWISE_ASCENDC_API void read_tiling(void* tiling, std::int64_t bytes, const void* from,
                                      LANEWISE_SITE);
LANEWISE_ASCENDC_API void set_system_workspace(std::uint8_t* workspace, Site site);
LANEWISE_ASCENDC_API std::uint8_t* system_workspace(Site site);
LANEWISE_ASCENDC_API void sync_all(Site site);
LANEWISE_ASCENDC_API void sync_all(const Global& flags, const Local& scratch, std::int64_t cores,
                                   Site site);
LANEWISE_ASCENDC_API void signal_core(bool waits, const Global& flags, const Local& scratch,
                                      std::int64_t block, std::int64_t event, Site site);
// Returns `index`, which must be below `size`.
LANEWISE_ASCENDC_API std::int64_t check_list_index(const char* name, std::int64_t index,
                                                   std::int64_t size, Site site);
[[noreturn]] LANEWISE_ASCENDC_API void fail_assertion(const char* condition, LANEWISE_SITE);
[[noreturn]] LANEWISE_ASCENDC_API void fail_division(const char* name, Site site);

constexpr std::uint32_t divide_up(const char* name, std::uint32_t a, std::uint32_t b, Site site) {
  if (b == 0) fail_division(name, site);
  return (a + b - 1) / b;
}

}  // namespace lanewise::ascendc::detail

namespace AscendC {

constexpr std::uint16_t ONE_BLK_SIZE = 32;
constexpr std::uint16_t ONE_REPEAT_BYTE_SIZE = 256;
constexpr std::uint8_t ONE_REPEAT_FLOAT_SIZE = 64;
constexpr std::uint8_t ONE_REPEAT_HALF_SIZE = 128;
constexpr std::uint8_t MAX_REPEAT_TIMES = 255;
constexpr std::uint8_t DEFAULT_BLK_STRIDE = 1;
constexpr std::uint8_t DEFAULT_REPEAT_STRIDE = 8;
constexpr std::int32_t B16_BYTE_SIZE = 2;
constexpr std::int32_t B32_BYTE_SIZE = 4;
constexpr std::int32_t B16_DATA_NUM_PER_BLOCK = 16;
constexpr std::int32_t B32_DATA_NUM_PER_BLOCK = 8;
constexpr std::int32_t B16_DATA_NUM_PER_REPEAT = 128;
constexpr std::int32_t B32_DATA_NUM_PER_REPEAT = 64;
constexpr std::uint32_t BRCB_BROADCAST_NUMBER = 8;
constexpr float PI = 3.14159265F;

struct AscendCUtils {
  static constexpr std::int32_t GetBitSize(std::int32_t bytes) { return 8 * bytes; }
};

template <class T, class U>
using IsSameType = std::is_same<T, U>;

// These are templates so that a kernel's own functions of the same name are preferred.

/// Returns a / b, rounded up.
template <class = void>
constexpr std::uint32_t Ceil(std::uint32_t a, std::uint32_t b, LANEWISE_SITE) {
  return detail::divide_up("Ceil", a, b, site);
}

template <class = void>
constexpr std::uint32_t DivCeil(std::uint32_t a, std::uint32_t b, LANEWISE_SITE) {
  return detail::divide_up("DivCeil", a, b, site);
}

template <class = void>
constexpr std::uint32_t AlignUp(std::uint32_t a, std::uint32_t b, LANEWISE_SITE) {
  return detail::divide_up("AlignUp", a, b, site) * b;
}

/// Returns the position of the lowest bit that equals `bit`, or -1.
template <int bit>
constexpr std::int64_t ScalarGetSFFValue(std::uint64_t value) {
  const std::uint64_t matches = bit != 0 ? value : ~value;
  return matches == 0 ? -1 : __builtin_ctzll(matches);
}

inline std::int64_t GetBlockIdx(LANEWISE_SITE) { return detail::block_index(site); }
inline std::int64_t GetBlockNum(LANEWISE_SITE) { return detail::block_count(site); }

template <bool isAIVOnly = true>
void SyncAll(LANEWISE_SITE) {
  detail::sync_all(site);
}

/// Waits for the first `cores` blocks, or for all if that is 0.
template <bool isAIVOnly = true>
void SyncAll(const GlobalTensor<std::int32_t>& flags, const LocalTensor<std::int32_t>& scratch,
             std::int32_t cores = 0, LANEWISE_SITE) {
  detail::sync_all(flags.erased(), scratch.erased(), cores, site);
}

/// IBWait returns once another core has called IBSet with the same block index and event.
template <bool isAIVOnly = true>
void IBSet(const GlobalTensor<std::int32_t>& flags, const LocalTensor<std::int32_t>& scratch,
           std::int32_t blockIdx, std::int32_t eventID, LANEWISE_SITE) {
  detail::signal_core(false, flags.erased(), scratch.erased(), blockIdx, eventID, site);
}

template <bool isAIVOnly = true>
void IBWait(const GlobalTensor<std::int32_t>& flags, const LocalTensor<std::int32_t>& scratch,
            std::int32_t blockIdx, std::int32_t eventID, LANEWISE_SITE) {
  detail::signal_core(true, flags.erased(), scratch.erased(), blockIdx, eventID, site);
}

/// The system's part of a workspace is empty here.
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace; }
inline void SetSysWorkspace(GM_ADDR workspace, LANEWISE_SITE) {
  detail::set_system_workspace(workspace, site);
}
inline GM_ADDR GetSysWorkSpacePtr(LANEWISE_SITE) { return detail::system_workspace(site); }

}  // namespace AscendC

// Huawei's compiler has the rest built in.

template <class A, class B>
constexpr std::common_type_t<A, B> min(A a, B b) {
  using Common = std::common_type_t<A, B>;
  return static_cast<Common>(b) < static_cast<Common>(a) ? b : a;
}

template <class A, class B>
constexpr std::common_type_t<A, B> max(A a, B b) {
  using Common = std::common_type_t<A, B>;
  return static_cast<Common>(a) < static_cast<Common>(b) ? b : a;
}

// The C library's functions of these names are preferred for their own types.
template <class T, class = std::enable_if_t<std::is_convertible_v<T, float>>, class = void>
constexpr T abs(const T& value) {
  return value <= T{0} ? static_cast<T>(T{0} - value) : value;
}

template <class T, class = std::enable_if_t<std::is_same_v<T, float>>, class = void>
float sqrt(T value) {
  return __builtin_sqrtf(value);
}

constexpr std::uint64_t sbitset0(std::uint64_t bits, std::int64_t index) {
  return bits & ~(std::uint64_t{1} << index);
}
constexpr std::uint64_t sbitset1(std::uint64_t bits, std::int64_t index) {
  return bits | std::uint64_t{1} << index;
}

#ifndef likely
#define likely(condition) __builtin_expect(static_cast<bool>(condition), 1)
#endif
#ifndef unlikely
#define unlikely(condition) __builtin_expect(static_cast<bool>(condition), 0)
#endif

// NOLINTBEGIN(bugprone-macro-parentheses)
#define REGISTER_TILING_DEFAULT(Type) using LanewiseTilingData = Type
#define GET_TILING_DATA_WITH_STRUCT(Type, name, pointer) \
  Type name;                                             \
  ::lanewise::ascendc::detail::read_tiling(&name, sizeof(name), pointer)
// NOLINTEND(bugprone-macro-parentheses)

/// Its type comes from REGISTER_TILING_DEFAULT, or from lanewise_add_ascendc_library()'s TILING.
#define GET_TILING_DATA(name, pointer) \
  GET_TILING_DATA_WITH_STRUCT(LanewiseTilingData, name, pointer)
#define TILING_KEY_IS(key) (::lanewise::ascendc::detail::tiling_key_is(key))

// Every block runs on a vector core.
#define KERNEL_TASK_TYPE_DEFAULT(type)
#define KERNEL_TASK_TYPE(key, type)
#define ASCEND_IS_AIV constexpr(true)
#define ASCEND_IS_AIC constexpr(false)

#ifndef ASSERT
#define ASSERT(condition) \
  ((condition) ? void() : ::lanewise::ascendc::detail::fail_assertion(#condition))
#endif

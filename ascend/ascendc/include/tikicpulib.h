#pragma once

// This header runs kernels without the ACL runtime, as CANN's CPU mode does.

#include "kernel_operator.h"
#include "lanewise/ascendc/launch.h"

enum class KernelMode : std::uint8_t { MIX_MODE, AIC_MODE, AIV_MODE };

namespace AscendC {

using ::KernelMode;

/// Allocates uninitialised global memory. Returns null if there is not enough.
inline void* GmAlloc(std::size_t bytes) { return detail::gm_allocate(bytes); }
inline void GmFree(void* block) { detail::gm_free(block); }

/// Launches fail in AIC_MODE, since there is no cube unit.
inline void SetKernelMode(KernelMode mode) { detail::set_cube_mode(mode == KernelMode::AIC_MODE); }

}  // namespace AscendC

/// ICPU_RUN_KF(entry, blockDim, arguments...) runs a kernel to its end, and gives an ACL status.
#define ICPU_RUN_KF(entry, ...) \
  ::lanewise::ascendc::detail::Launcher(entry, #entry).run(__VA_ARGS__)

/// Sets what TILING_KEY_IS sees in this thread's later launches.
#define ICPU_SET_TILING_KEY(key) ::lanewise::ascendc::detail::set_tiling_key(key)

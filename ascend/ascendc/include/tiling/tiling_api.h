#pragma once

#include "lanewise/ascendc/graph.h"
#include "lanewise/ascendc/tiling_structs.h"
#include "platform/platform_ascendc.h"

// The cube unit's tiling is missing. Vector operators name its namespace without using it.
namespace matmul_tiling {}

namespace optiling {
using ::SoftMaxTiling;
using ::UnPadTiling;
}  // namespace optiling

namespace AscendC {

// These calls need no scratch memory here, so any size will do.
inline std::uint32_t GetSoftMaxMinTmpSize(const ge::Shape&, std::uint32_t, bool) { return 32; }
inline std::uint32_t GetSoftMaxMaxTmpSize(const ge::Shape&, std::uint32_t, bool) { return 32; }

inline void GetUnPadMaxMinTmpSize(const platform_ascendc::PlatformAscendC&, const ge::Shape&,
                                  std::uint32_t, std::uint32_t& most, std::uint32_t& least) {
  most = least = 32;
}

inline void UnPadTilingFunc(const ge::Shape& shape, std::uint32_t /*scratchBytes*/,
                            std::uint32_t /*elementBytes*/, UnPadTiling& tiling) {
  tiling.srcHeight = shape.GetDim(0);
  tiling.srcWidth = shape.GetDim(1);
}

inline void SoftMaxTilingFunc(const ge::Shape& shape, std::uint32_t /*elementBytes*/,
                              std::uint32_t /*scratchBytes*/, SoftMaxTiling& tiling) {
  tiling.srcK = shape.GetDim(shape.GetDimNum() - 1);
  tiling.srcM = tiling.srcK == 0 ? 0 : shape.GetShapeSize() / tiling.srcK;
}

}  // namespace AscendC

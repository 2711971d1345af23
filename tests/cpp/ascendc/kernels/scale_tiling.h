#pragma once

// This host header is in the style of an operator project.

#include "register/tilingdata_base.h"

namespace optiling {

BEGIN_TILING_DATA_DEF(ScaleShare)
TILING_DATA_FIELD_DEF(uint8_t, tiles);
TILING_DATA_FIELD_DEF(uint64_t, tileLength);
END_TILING_DATA_DEF;

BEGIN_TILING_DATA_DEF(ScaleTilingData)
TILING_DATA_FIELD_DEF_ARR(float, 2, factors);
TILING_DATA_FIELD_DEF_STRUCT(ScaleShare, share);
END_TILING_DATA_DEF;

REGISTER_TILING_DATA_CLASS(Scale, ScaleTilingData)

}  // namespace optiling

#pragma once

// Helpers for the tiling functions.

#include <algorithm>

#include "acl/acl_base.h"
#include "register/op_def_registry.h"
#include "rounding.h"
#include "tiling/platform/platform_ascendc.h"

// Makes the tiling function fail, and logs the rule that the arguments break.
#define REQUIRE(condition, rule)                                      \
  do {                                                                \
    if (!(condition)) {                                               \
      aclAppLog(ACL_ERROR, __func__, __FILE__, __LINE__, "%s", rule); \
      return ge::GRAPH_FAILED;                                        \
    }                                                                 \
  } while (false)

inline int64_t VectorCores(gert::TilingContext* context) {
  return platform_ascendc::PlatformAscendC(context->GetPlatformInfo()).GetCoreNumAiv();
}

// Uses every core that can get one of the units of work, and asks for no workspace.
inline ge::graphStatus Spread(gert::TilingContext* context, int64_t units) {
  context->GetWorkspaceSizes(1)[0] = 0;
  return context->SetBlockDim(std::clamp<int64_t>(units, 1, VectorCores(context)));
}

inline ops::OpParamDef& Declare(ops::OpParamDef& parameter, ops::Option option,
                                const std::vector<ge::DataType>& types) {
  return parameter.ParamType(option).DataType(types).Format(
      std::vector(types.size(), ge::FORMAT_ND));
}

#pragma once

// Lanewise's stand-in for Ascend C's vector core. It needs C++17.

#include <cstdio>

#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/copies.h"
#include "lanewise/ascendc/operators.h"
#include "lanewise/ascendc/pipe.h"
#include "lanewise/ascendc/reductions.h"
#include "lanewise/ascendc/selection.h"
#include "lanewise/ascendc/sorts.h"
#include "lanewise/ascendc/system.h"

// Sources hide their `<<<...>>>` launches, which a host compiler cannot parse, behind these.
#ifndef ASCENDC_CPU_DEBUG
#define ASCENDC_CPU_DEBUG 1
#endif
#ifndef __CCE_KT_TEST__
#define __CCE_KT_TEST__ 1
#endif
// The architecture of the 910B.
#ifndef __CCE_AICORE__
#define __CCE_AICORE__ 220
#endif

#define PRINTF printf

namespace AscendC {
using std::printf;
}

// The namespace's name until 2023.
namespace tik2 = AscendC;  // NOLINT(misc-unused-alias-decls)

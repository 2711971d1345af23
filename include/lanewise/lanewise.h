#pragma once

// This header includes the whole public interface.

#include "lanewise/export.h"

// Under an older standard, the message in export.h is then the only error.
#if __cplusplus > 201703L
#include "lanewise/adam.h"
#include "lanewise/boxes.h"
#include "lanewise/compare.h"
#include "lanewise/compress.h"
#include "lanewise/context.h"
#include "lanewise/error.h"
#include "lanewise/foreach.h"
#include "lanewise/fuse.h"
#include "lanewise/pack.h"
#include "lanewise/quantize.h"
#include "lanewise/scatter.h"
#include "lanewise/segment.h"
#include "lanewise/select.h"
#include "lanewise/sparse.h"
#include "lanewise/swap.h"
#include "lanewise/tensor.h"
#include "lanewise/voxel_map.h"
#include "lanewise/voxelize.h"
#endif

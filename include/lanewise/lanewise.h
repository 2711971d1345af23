#pragma once

// The whole public interface.

#include "lanewise/compare.h"
#include "lanewise/context.h"
#include "lanewise/error.h"
#include "lanewise/foreach.h"
<<<<<<< HEAD
#include "lanewise/fuse.h"
#include "lanewise/select.h"
=======
#include "lanewise/scatter.h"
>>>>>>> afd0b71 (wip)
#include "lanewise/swap.h"
#include "lanewise/tensor.h"
#include "lanewise/voxelize.h"

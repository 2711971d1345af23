#pragma once

// There is no cube unit. Vector kernels include this header without using it.

#include "kernel_operator.h"

namespace matmul {}

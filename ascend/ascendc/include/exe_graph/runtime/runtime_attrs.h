#pragma once

#include "lanewise/ascendc/graph.h"

#pragma once

#include "base_api.h"

#pragma once

// Runs a kernel on the simulated cores. The launch macros and Python both come through here.

#include "lanewise/ascendc.h"
#include "lanewise/ascendc/launch.h"

namespace lanewise::ascendc::detail {

struct Settings {
  Options options;
  bool cube_only = false;
  std::uint64_t tiling_key = 0;
  // The host copied every array to the device, outputs too, so their contents say nothing of
  // whether it meant them to stay.
  bool copies_outputs = false;
};

// Completes the settings from the environment. If the launch cannot start, the report says why.
bool prepare(const Kernel& kernel, Settings& settings, Report& report);
// Runs every block, and fills in the report with its status.
void execute(const Kernel& kernel, const Settings& settings, Report& report);

}  // namespace lanewise::ascendc::detail

// This file holds the voxelizer settings of well-known detectors and data sets.

#include <array>
#include <string>

#include "core/fail.h"
#include "lanewise/voxelize.h"

namespace lanewise {
namespace {

struct Preset {
  std::string_view name;
  VoxelSettings settings;
};

// These are OpenPCDet's values, with its test-time limit on voxels.
constexpr std::array kPresets{
    Preset{"kitti-pillars", {{.16, .16, 4}, {0, -39.68, -3, 69.12, 39.68, 1}, 32, 40000}},
    Preset{"kitti-second", {{.05, .05, .1}, {0, -40, -3, 70.4, 40, 1}, 5, 40000}},
    Preset{"nuscenes-pillars", {{.2, .2, 8}, {-51.2, -51.2, -5, 51.2, 51.2, 3}, 20, 30000}},
    Preset{"nuscenes-centerpoint", {{.075, .075, .2}, {-54, -54, -5, 54, 54, 3}, 10, 160000}},
    Preset{"waymo-pillars", {{.32, .32, 6}, {-74.88, -74.88, -2, 74.88, 74.88, 4}, 20, 150000}},
    Preset{"waymo-centerpoint", {{.1, .1, .15}, {-75.2, -75.2, -2, 75.2, 75.2, 4}, 5, 150000}},
    Preset{"argoverse2", {{.1, .1, .2}, {-200, -200, -20, 200, 200, 20}, 20, 160000}},
};

}  // namespace

Voxelizer Voxelizer::preset(std::string_view name) {
  std::string known;
  for (const Preset& preset : kPresets) {
    if (preset.name == name) return Voxelizer(preset.settings);
    known.append(known.empty() ? "" : ", ").append(preset.name);
  }
  detail::fail_value("Voxelizer", "unknown preset '", name, "', expected one of ", known);
}

std::vector<std::string_view> Voxelizer::presets() {
  std::vector<std::string_view> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.push_back(preset.name);
  return names;
}

}  // namespace lanewise

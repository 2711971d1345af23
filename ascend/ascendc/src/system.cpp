// This file implements the calls that concern the launch as a whole.

#include "lanewise/ascendc/system.h"

#include "core.h"
#include "device.h"

namespace lanewise::ascendc::detail {

std::int64_t block_index(Site site) { return Core::enter("GetBlockIdx", site).log.step().core; }

std::int64_t block_count(Site site) { return Core::enter("GetBlockNum", site).device.blocks; }

std::uint64_t tiling_key(Site site) { return Core::enter("TILING_KEY_IS", site).device.tiling_key; }

void set_system_workspace(std::uint8_t* workspace, Site site) {
  Core::enter("SetSysWorkspace", site).system_workspace = workspace;
}

// In an operator project, generated code sets this pointer before the kernel starts. Kernels return
// early if it is null, so that case gets a warning.
std::uint8_t* system_workspace(Site site) {
  Core& core = Core::enter("GetSysWorkSpacePtr", site);
  if (core.system_workspace == nullptr)
    core.log.warn(Check::usage, "it gives null; call SetSysWorkspace first");
  return core.system_workspace;
}

void read_tiling(void* tiling, std::int64_t bytes, const void* from, Site site) {
  Core& core = Core::enter("GET_TILING_DATA", site);
  // Padding and unused fields may never have been written.
  std::vector<std::uint8_t> unwritten(bytes);
  core.global_memory().read(core.log, {"the tiling", Global{.base = from}, 0, bytes},
                            static_cast<std::uint8_t*>(tiling), unwritten.data());
  ++core.log.traffic().transfers;
  if (unwritten == std::vector<std::uint8_t>(bytes, 0xFF))
    core.log.fail(Check::unwritten, "the tiling was never written");
}

void sync_all(Site site) {
  Core& core = Core::enter("SyncAll", site);
  core.device.synchronise(core.log, core.device.blocks, false);
}

void sync_all(const Global& flags, const Local& scratch, std::int64_t cores, Site site) {
  Core& core = Core::enter("SyncAll", site);
  core.log.check_range("the number of cores", cores, 0, core.device.blocks);
  const std::int64_t parties = cores == 0 ? core.device.blocks : cores;
  if (core.log.step().core >= parties)
    core.log.fail(Check::hang, "this core is not among the ", parties, " that it is for");
  const std::int64_t bytes = parties * kBlockBytes;
  core.view("the scratch tensor", scratch).write(0, bytes);
  std::vector<std::uint8_t> values(bytes);
  core.global_memory().read_written(core.log, {"the flag tensor", flags, 0, bytes}, values.data());
  ++core.log.traffic().transfers;
  if (values != std::vector<std::uint8_t>(bytes))
    core.log.fail(Check::usage, "the flag tensor must start as zeros");
  core.device.synchronise(core.log, parties, true);
}

void fail_assertion(const char* condition, Site site) {
  Core::enter("ASSERT", site).log.fail(Check::usage, condition, " is false");
}

void fail_division(const char* name, Site site) {
  Core::enter(name, site).log.fail(Check::usage, "it divides by 0");
}

}  // namespace lanewise::ascendc::detail

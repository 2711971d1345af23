// This file implements the calls that concern the launch as a whole.

#include "lanewise/ascendc/system.h"

#include "core.h"
#include "device.h"

namespace lanewise::ascendc::detail {

std::int64_t block_index(Site site) { return Core::enter("GetBlockIdx", site).log.step().core; }

std::int64_t block_count(Site site) { return Core::enter("GetBlockNum", site).device.blocks; }

bool tiling_key_is(std::uint64_t key, Site site) {
  Core& core = Core::enter("TILING_KEY_IS", site);
  if (core.key_test.core < 0) core.key_test = core.log.step();
  core.key_matched = core.key_matched || key == core.device.tiling_key;
  return key == core.device.tiling_key;
}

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
  Core& core = Core::enter("GET_TILING_DATA", site, PIPE_ALL);
  // Padding and unused fields may never have been written.
  std::vector<std::uint8_t> unwritten(bytes);
  core.global_memory().read(core, {"the tiling", Global{.base = from}, 0, bytes},
                            static_cast<std::uint8_t*>(tiling), unwritten.data());
  ++core.log.traffic().transfers;
  if (unwritten == std::vector<std::uint8_t>(bytes, 0xFF))
    core.log.fail(Check::unwritten, "the tiling was never written");
}

void sync_all(Site site) {
  Core& core = Core::enter("SyncAll", site);
  core.order.barrier(PIPE_ALL);
  core.device.synchronise(core.log, core.device.blocks, false);
}

void sync_all(const Global& flags, const Local& scratch, std::int64_t cores, Site site) {
  Core& core = Core::enter("SyncAll", site, PIPE_ALL);
  core.order.barrier(PIPE_ALL);
  core.log.check_range("the number of cores", cores, 0, core.device.blocks);
  const std::int64_t parties = cores == 0 ? core.device.blocks : cores;
  if (core.log.step().core >= parties)
    core.log.fail(Check::hang, "this core is not among the ", parties, " that it is for");
  const std::int64_t bytes = parties * kBlockBytes;
  core.view("the scratch tensor", scratch).write(0, bytes);
  std::vector<std::uint8_t> values(bytes);
  core.global_memory().read_written(core, {"the flag tensor", flags, 0, bytes}, values.data());
  ++core.log.traffic().transfers;
  if (values != std::vector<std::uint8_t>(bytes))
    core.log.fail(Check::usage, "the flag tensor must start as zeros");
  core.device.synchronise(core.log, parties, true);
}

void signal_core(bool waits, const Global& flags, const Local& scratch, std::int64_t block,
                 std::int64_t event, Site site) {
  Core& core = Core::enter(waits ? "IBWait" : "IBSet", site, PIPE_ALL);
  core.order.barrier(PIPE_ALL);
  core.log.check_range("blockIdx", block, 0, core.device.blocks - 1);
  core.view("the scratch tensor", scratch).write(0, kBlockBytes);
  if (flags.base == nullptr)
    core.log.fail(Check::bounds, "SetGlobalBuffer was not called for the flag tensor");
  if (waits) {
    core.device.receive(core.log, block, event);
  } else {
    core.device.send(core.log, block, event);
  }
}

std::int64_t check_list_index(const char* name, std::int64_t index, std::int64_t size, Site site) {
  Core::enter(name, site).log.check_range("the index", index, 0, size - 1);
  return index;
}

void fail_assertion(const char* condition, Site site) {
  Core::enter("ASSERT", site).log.fail(Check::usage, condition, " is false");
}

void fail_division(const char* name, Site site) {
  Core::enter(name, site).log.fail(Check::usage, "it divides by 0");
}

}  // namespace lanewise::ascendc::detail

#pragma once

// The tests run on host threads or on a GPU, which is chosen at link time.

#include <cstdint>
#include <functional>
#include <memory>

#include "lanewise/context.h"

namespace lanewise::test {

inline constexpr Device kGpu{DeviceType::cuda, 0};

// On the host, the start or else the end of the memory touches an inaccessible page.
std::shared_ptr<void> device_memory(std::int64_t bytes, bool guard_start);

// Copies to or from the device, after the work of device_context().
void copy_bytes(void* to, const void* from, std::int64_t bytes);

Context device_context();

// On a real GPU, a failed assertion makes every later call of the process fail too.
bool survives_assertions();

struct Graph {
  std::int64_t steps;  // This counts kernel launches and memsets.
  std::int64_t allocations;
  std::function<void()> replay;
};

// Records the work that `calls` queue on device_context(), without running it. Waiting for the
// device meanwhile throws.
Graph capture(const std::function<void()>& calls);

}  // namespace lanewise::test

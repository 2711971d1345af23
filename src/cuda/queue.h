#pragma once

#include <cstdint>
#include <memory>

#include "lanewise/context.h"

namespace lanewise::detail::gpu {

// Names the device and the stream that a call's work is queued on.
struct Queue {
  const char* op;
  Device device;
  const Context& context;
};

// Allocates device memory that is freed in the order of the queue's stream.
std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes);

}  // namespace lanewise::detail::gpu

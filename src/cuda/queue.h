#pragma once

#include <cstdint>
#include <memory>

#include "lanewise/context.h"

namespace lanewise::detail::gpu {

// Where a call's work goes.
struct Queue {
  const char* op;
  Device device;
  const Context& context;
};

// Device memory that is allocated and freed in the order of the queue's stream.
std::shared_ptr<void> allocate(const Queue& queue, std::int64_t bytes);

}  // namespace lanewise::detail::gpu

#include "bridge.h"

#include "runtime.h"

namespace lanewise::ascend::bridge {

void fill_device_blocks(std::uint64_t pattern) { Heap::device_fill = pattern; }

std::vector<DeviceBlock> device_blocks() {
  Runtime& runtime = Runtime::instance();
  const std::lock_guard lock(runtime.mutex);
  std::vector<DeviceBlock> blocks;
  for (const Block& block : runtime.heap.live_blocks(Side::device)) {
    blocks.push_back({block.pages, block.size});
  }
  return blocks;
}

aclError allocate(const char* function, void** block, std::size_t size) {
  return enter(function,
               [&](Runtime& runtime) { *block = runtime.heap.allocate(size, Side::device, true); });
}

aclError release(const char* function, void* block) {
  return enter(function,
               [&](Runtime& runtime) { runtime.heap.free("the pointer", block, Side::device); });
}

aclError enqueue_kernel(const char* name, aclrtStream stream, std::function<std::string()> kernel) {
  return enqueue(name, stream, [&](Runtime& /*runtime*/) {
    return Work{{}, [kernel = std::move(kernel)] {
                  const std::string failure = kernel();
                  if (!failure.empty()) fail(ACL_ERROR_RT_VECTOR_CORE_EXCEPTION, failure);
                }};
  });
}

void call_when_message_is_read(void (*callback)(const char*)) { message_was_read = callback; }

aclError refuse(const char* function, aclError status, const std::string& message) {
  return enter(function, [&](Runtime& /*runtime*/) { fail(status, message); });
}

}  // namespace lanewise::ascend::bridge

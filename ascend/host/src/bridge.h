#pragma once

// lanewise::ascendc uses these parts of the runtime. The symbols are exported, but this header is
// not installed.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "acl/acl.h"

#pragma GCC visibility push(default)
namespace lanewise::ascend::bridge {

struct DeviceBlock {
  std::shared_ptr<void> pages;  // Points to the block, and keeps it accessible.
  std::size_t size;             // At least 64 more bytes are mapped after these.
};

// From now on, new device blocks are filled with this pattern, and are followed by a gap of unused
// addresses.
void fill_device_blocks(std::uint64_t pattern);

// Returns the live device blocks in ascending order of address.
std::vector<DeviceBlock> device_blocks();

// These work like aclrtMalloc and aclrtFree, but need no aclInit, and name `function` in their
// error messages.
aclError allocate(const char* function, void** block, std::size_t size);
aclError release(const char* function, void* block);

// Queues a kernel, which returns the message of its failure or an empty string.
aclError enqueue_kernel(const char* name, aclrtStream stream, std::function<std::string()> kernel);

// Sets the function that aclGetRecentErrMsg calls with each message that it returns.
void call_when_message_is_read(void (*callback)(const char*));

// Leaves a message for aclGetRecentErrMsg, and returns the status.
aclError refuse(const char* function, aclError status, const std::string& message);

}  // namespace lanewise::ascend::bridge
#pragma GCC visibility pop

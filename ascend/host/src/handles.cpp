#include "handles.h"

#include <atomic>

namespace lanewise::ascend {
namespace {

// Handles start far above any valid address, so that a stray pointer is never mistaken for one.
constexpr std::uintptr_t kHandleBase = std::uintptr_t{0xAC} << 56;
constinit std::atomic<std::uintptr_t> last_handle{kHandleBase};

}  // namespace

void* new_handle() {
  return reinterpret_cast<void*>(last_handle += 16);  // NOLINT(performance-no-int-to-ptr)
}

bool is_handle(const void* pointer) {
  const auto value = reinterpret_cast<std::uintptr_t>(pointer);
  return value > kHandleBase && value <= last_handle;
}

}  // namespace lanewise::ascend

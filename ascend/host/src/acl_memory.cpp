// These are the entry points for memory.

#include <unistd.h>

#include <cstring>

#include "runtime.h"

using namespace lanewise::ascend;

namespace {

Uses check_destination(Runtime& runtime, Name name, void* pointer, Name limit_name,
                       std::size_t limit, std::size_t count) {
  runtime.check_initialised();
  if (count > limit) {
    fail(ACL_ERROR_INVALID_PARAM, "count is ", count, " bytes, but ", limit_name, " is ", limit);
  }
  Uses uses;
  runtime.heap.check(name, pointer, count, uses);
  return uses;
}

Work copy(Runtime& runtime, void* dst, std::size_t limit, const void* src, std::size_t count) {
  Uses uses = check_destination(runtime, "dst", dst, "destMax", limit, count);
  runtime.heap.check("src", src, count, uses);
  return {std::move(uses), [=] {
            if (count > 0) std::memmove(dst, src, count);
          }};
}

Work fill(Runtime& runtime, void* pointer, std::size_t limit, int value, std::size_t count) {
  return {check_destination(runtime, "devPtr", pointer, "maxCount", limit, count), [=] {
            if (count > 0) std::memset(pointer, value, count);
          }};
}

aclError allocate(const char* function, void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return enter(function, [&](Runtime& runtime) {
    runtime.check_device_open();
    check_not_null("devPtr", devPtr);
    *devPtr = runtime.heap.allocate(size, Side::device, policy != ACL_MEM_MALLOC_NORMAL_ONLY);
  });
}

}  // namespace

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return allocate(__func__, devPtr, size, policy);
}

aclError aclrtMallocAlign32(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return allocate(__func__, devPtr, size > SIZE_MAX - 31 ? size : (size + 31) / 32 * 32, policy);
}

aclError aclrtMallocHost(void** hostPtr, size_t size) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.check_initialised();
    check_not_null("hostPtr", hostPtr);
    *hostPtr = runtime.heap.allocate(size, Side::host, true);
  });
}

aclError aclrtFree(void* devPtr) {
  return enter(__func__,
               [&](Runtime& runtime) { runtime.heap.free("devPtr", devPtr, Side::device); });
}

aclError aclrtFreeHost(void* hostPtr) {
  return enter(__func__,
               [&](Runtime& runtime) { runtime.heap.free("hostPtr", hostPtr, Side::host); });
}

aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t* free, size_t* total) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.check_device_open();
    if (attr < ACL_DDR_MEM || attr > ACL_HBM_MEM_P2P_NORMAL) {
      fail(ACL_ERROR_INVALID_PARAM, "attr is ", int{attr}, ", which is no aclrtMemAttr");
    }
    check_not_null("free", free);
    check_not_null("total", total);
    const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
    *free = static_cast<size_t>(sysconf(_SC_AVPHYS_PAGES)) * page;
    *total = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * page;
  });
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind /*kind*/) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.streams.run(copy(runtime, dst, destMax, src, count));
  });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind /*kind*/, aclrtStream stream) {
  return enqueue(__func__, stream,
                 [&](Runtime& runtime) { return copy(runtime, dst, destMax, src, count); });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.streams.run(fill(runtime, devPtr, maxCount, value, count));
  });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return enqueue(__func__, stream,
                 [&](Runtime& runtime) { return fill(runtime, devPtr, maxCount, value, count); });
}

#include "heap.h"

#include <sys/mman.h>

#include <cstring>

#include "runtime.h"

namespace lanewise::ascend {
namespace {

// Freed blocks cost address space, but no memory.
constexpr std::size_t kMostFreedBlocks = 1024;
constexpr std::size_t kMostFreedBytes = std::size_t{4} << 30;
// Follows each block, so that a pointer just past its end is not taken for other memory.
constexpr std::size_t kMargin = 64;
constexpr int kMapFlags = MAP_PRIVATE | MAP_ANONYMOUS;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

const char* allocator_of(Side side) {
  return side == Side::device ? "aclrtMalloc" : "aclrtMallocHost";
}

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

}  // namespace

void Uses::add(Name name, std::shared_ptr<const Block> block) {
  blocks_.emplace_back(name, std::move(block));
}

std::vector<std::shared_ptr<void>> Uses::pin() const {
  std::vector<std::shared_ptr<void>> pinned;
  pinned.reserve(blocks_.size());
  for (const auto& [name, block] : blocks_) {
    if (!block->pages) {
      fail(ACL_ERROR_INVALID_PARAM, "the memory of ", name,
           " was freed before the work ran; synchronise before freeing it");
    }
    pinned.push_back(block->pages);
  }
  return pinned;
}

void* Heap::allocate(std::size_t size, Side side, bool huge_pages) {
  if (size == 0) fail(ACL_ERROR_INVALID_PARAM, "size is 0, expected at least 1 byte");
  const std::size_t mapped = std::min(size, SIZE_MAX - kMargin) + kMargin;
  const auto map = [&] { return mmap(nullptr, mapped, PROT_READ | PROT_WRITE, kMapFlags, -1, 0); };
  void* data = map();
  if (data == MAP_FAILED) {
    while (!freed_.empty()) forget_oldest_freed();
    data = map();
  }
  if (data == MAP_FAILED) fail(ACL_ERROR_BAD_ALLOC, "cannot allocate ", size, " bytes");
  if (huge_pages) madvise(data, mapped, MADV_HUGEPAGE);

  const std::shared_ptr<void> addresses(data, [mapped](void* start) { munmap(start, mapped); });
  const std::shared_ptr<void> pages(data, [addresses, mapped](void* start) {
    // Gives the pages back, and makes a direct access fault.
    if (mmap(start, mapped, PROT_NONE, kMapFlags | MAP_FIXED | MAP_NORESERVE, -1, 0) != start) {
      madvise(start, mapped, MADV_DONTNEED);
    }
  });
  blocks_.emplace(address_of(data),
                  std::make_shared<Block>(Block{addresses, pages, size, mapped, side}));
  return data;
}

void Heap::free(Name name, void* pointer, Side side) {
  check_not_null(name, pointer);
  const auto found = blocks_.find(address_of(pointer));
  if (found == blocks_.end()) {
    fail(ACL_ERROR_INVALID_PARAM, name, " is not the start of a live ", allocator_of(side),
         " block");
  }
  Block& block = *found->second;
  if (!block.pages) fail(ACL_ERROR_INVALID_PARAM, name, " was already freed");
  if (block.side != side) {
    fail(ACL_ERROR_INVALID_PARAM, name, " came from ", allocator_of(block.side), ", not from ",
         allocator_of(side));
  }
  freed_.push_back(found->first);
  freed_bytes_ += block.mapped;
  block.pages.reset();
  while (freed_.size() > kMostFreedBlocks ||
         (freed_.size() > 1 && freed_bytes_ > kMostFreedBytes)) {
    forget_oldest_freed();
  }
}

void Heap::forget_oldest_freed() {
  freed_bytes_ -= blocks_.extract(freed_.front()).mapped()->mapped;
  freed_.pop_front();
}

void Heap::check(Name name, const void* pointer, std::size_t bytes, Uses& uses) const {
  if (bytes == 0) return;
  if (pointer == nullptr) fail(ACLNN_ERR_PARAM_NULLPTR, "the address of ", name, " is null");
  if (is_handle(pointer)) {
    fail(ACL_ERROR_INVALID_PARAM, "the address of ", name,
         " is a handle, such as a tensor or a stream; expected memory");
  }
  const auto next = blocks_.upper_bound(address_of(pointer));
  if (next == blocks_.begin()) return;
  const auto& [start, block] = *std::prev(next);
  const std::size_t offset = address_of(pointer) - start;
  if (offset >= block->mapped) return;
  if (!block->pages) fail(ACL_ERROR_INVALID_PARAM, "the memory of ", name, " was freed");
  if (offset > block->size || bytes > block->size - offset) {
    fail(ACL_ERROR_INVALID_PARAM, name, " overruns its ", allocator_of(block->side),
         " block: it needs ", bytes, " bytes from offset ", offset, ", but the block has ",
         block->size);
  }
  uses.add(name, block);
}

}  // namespace lanewise::ascend

using namespace lanewise::ascend;

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.check_device_open();
    check_not_null("devPtr", devPtr);
    *devPtr = runtime.heap.allocate(size, Side::device, policy != ACL_MEM_MALLOC_NORMAL_ONLY);
  });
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

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind /*kind*/) {
  return enter(__func__,
               [&](Runtime& runtime) { runtime.run(copy(runtime, dst, destMax, src, count)); });
}

aclError aclrtMemcpyAsync(void* dst, size_t destMax, const void* src, size_t count,
                          aclrtMemcpyKind /*kind*/, aclrtStream stream) {
  return enqueue(__func__, stream,
                 [&](Runtime& runtime) { return copy(runtime, dst, destMax, src, count); });
}

aclError aclrtMemset(void* devPtr, size_t maxCount, int32_t value, size_t count) {
  return enter(__func__, [&](Runtime& runtime) {
    runtime.run(fill(runtime, devPtr, maxCount, value, count));
  });
}

aclError aclrtMemsetAsync(void* devPtr, size_t maxCount, int32_t value, size_t count,
                          aclrtStream stream) {
  return enqueue(__func__, stream,
                 [&](Runtime& runtime) { return fill(runtime, devPtr, maxCount, value, count); });
}

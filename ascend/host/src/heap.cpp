#include "heap.h"

#include <sys/mman.h>

#include <algorithm>

#include "handles.h"

namespace lanewise::ascend {
namespace {

// These limit how many freed blocks are remembered. Such blocks use address space, but no memory.
constexpr std::size_t kMostFreedBlocks = 1024;
constexpr std::size_t kMostFreedBytes = std::size_t{4} << 30;
// This many spare bytes follow each block, so that a pointer just past its end is recognised as an
// overrun.
constexpr std::size_t kMargin = 64;
constexpr int kMapFlags = MAP_PRIVATE | MAP_ANONYMOUS;

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

// An Ascend C kernel adds offsets to its pointers before it makes tensors from them. A gap of
// unused addresses follows each device block, so that an offset that is too large does not land in
// the next block.
std::size_t gap_after(std::size_t size) {
  return 16 * std::clamp<std::size_t>(size, 16 << 10, 4 << 20);
}

const char* allocator_of(Side side) {
  return side == Side::device ? "aclrtMalloc" : "aclrtMallocHost";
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
  const std::uint64_t pattern = side == Side::device ? device_fill.load() : 0;
  const std::size_t gap = pattern != 0 ? gap_after(size) : 0;
  const std::size_t used = std::min(size, SIZE_MAX - kMargin - gap) + kMargin;
  const std::size_t mapped = used + gap;
  const auto map = [&] { return mmap(nullptr, mapped, PROT_READ | PROT_WRITE, kMapFlags, -1, 0); };
  void* data = map();
  if (data == MAP_FAILED) {
    while (!freed_.empty()) forget_oldest_freed();
    data = map();
  }
  if (data == MAP_FAILED) fail(ACL_ERROR_BAD_ALLOC, "cannot allocate ", size, " bytes");
  if (huge_pages) madvise(data, used, MADV_HUGEPAGE);
  if (pattern != 0) std::fill_n(static_cast<std::uint64_t*>(data), (used + 7) / 8, pattern);

  const std::shared_ptr<void> addresses(data, [mapped](void* start) { munmap(start, mapped); });
  const std::shared_ptr<void> pages(data, [addresses, mapped](void* start) {
    // Returns the pages to the system, and makes any later access to them fault.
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

std::vector<Block> Heap::live_blocks(Side side) const {
  std::vector<Block> live;
  for (const auto& [start, block] : blocks_) {
    if (block->pages && block->side == side) live.push_back(*block);
  }
  return live;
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

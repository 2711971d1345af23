#include "global_memory.h"

#include <algorithm>
#include <cstring>
#include <mutex>

#include "bridge.h"
#include "types.h"
#include "unified_buffer.h"

namespace lanewise::ascendc::detail {
namespace {

// The host writes to these blocks through plain pointers, which nothing can observe. So new blocks
// are filled with this word, and any word that still holds it counts as never written. It is a NaN
// in every floating-point type, and too long to occur by chance.
constexpr std::uint64_t kNeverWritten = 0x7FF5'7FA9'7FD3'7FC7;

[[gnu::constructor]] void mark_new_blocks() { ascend::bridge::fill_device_blocks(kNeverWritten); }

std::int64_t address_of(const void* pointer) { return reinterpret_cast<std::intptr_t>(pointer); }

}  // namespace

struct GlobalMemory::Allocation {
  explicit Allocation(ascend::bridge::DeviceBlock from) : block(std::move(from)) {}

  std::int64_t start() const { return address_of(block.pages.get()); }
  std::int64_t size() const { return static_cast<std::int64_t>(block.size); }
  // An NPU's allocator gives more than it is asked for, and production kernels rely on that.
  std::int64_t size_with_slack() const { return round_up(size(), kBlockBytes) + kBlockBytes; }

  ascend::bridge::DeviceBlock block;
  std::mutex mutex;  // It guards the bytes and the history.
  History history;
};

// Checks that a range lies inside its allocation, and locks the allocation until it is destroyed.
class GlobalMemory::Access {
 public:
  Access(GlobalMemory& memory, Log& log, const Range& range)
      : log_(log),
        range_(range),
        allocation_(memory.find(log, range)),
        lock_(allocation_.mutex),
        begin_(address_of(range.tensor.base) - allocation_.start() + range.tensor.offset +
               range.offset),
        end_(begin_ + range.bytes) {
    const bool outside = begin_ < 0 || end_ > allocation_.size_with_slack();
    const std::int64_t reach = range.tensor.offset + range.offset + range.bytes;
    if (outside || end_ > allocation_.size()) {
      log.record(
          Check::bounds, outside,
          {range.name, " reaches bytes ", begin_, " to ", end_, " of an allocation of ",
           allocation_.size(), outside ? "" : "; only the allocator's slack holds the rest"});
      if (outside) throw Stop{};
    } else if (range.tensor.declared >= 0 && reach > range.tensor.declared) {
      log.warn(Check::bounds, range.name, " reaches byte ", reach,
               ", but SetGlobalBuffer was told of ", range.tensor.declared);
    }
  }

  const std::uint8_t* data() const { return block() + begin_; }

  void note_read() const {
    allocation_.history.read(log_, begin_, end_);
    log_.traffic().bytes_read += range_.bytes;
  }

  void find_unwritten(std::uint8_t* unwritten) const {
    std::memset(unwritten, 0, range_.bytes);
    for_each_unwritten(end_, [&](std::int64_t from, std::int64_t to) {
      std::memset(unwritten + (from - begin_), 0xFF, to - from);
    });
  }

  void check_written(bool including_slack) const {
    for_each_unwritten(including_slack ? end_ : std::min(end_, allocation_.size()),
                       [&](std::int64_t from, std::int64_t /*to*/) {
                         log_.fail(Check::unwritten, range_.name, " includes byte ", from,
                                   " of an allocation, which was never written");
                       });
  }

  void store(Write kind, const void* bytes) const {
    allocation_.history.write(log_, kind, begin_, end_, data(),
                              static_cast<const std::uint8_t*>(bytes));
    std::memcpy(block() + begin_, bytes, range_.bytes);
    log_.traffic().bytes_written += range_.bytes;
  }

  void clean() const { allocation_.history.clean(log_.step().core, begin_, end_); }

 private:
  std::uint8_t* block() const { return static_cast<std::uint8_t*>(allocation_.block.pages.get()); }

  template <class Visit>
  void for_each_unwritten(std::int64_t end, const Visit& visit) const {
    for (std::int64_t word = begin_ - begin_ % 8; word < end; word += 8) {
      if (std::memcmp(block() + word, &kNeverWritten, 8) == 0)
        visit(std::max(word, begin_), std::min(word + 8, end));
    }
  }

  Log& log_;
  const Range& range_;
  Allocation& allocation_;
  std::lock_guard<std::mutex> lock_;
  std::int64_t begin_;
  std::int64_t end_;
};

GlobalMemory::GlobalMemory() {
  for (ascend::bridge::DeviceBlock& block : ascend::bridge::device_blocks()) {
    allocations_.push_back(std::make_unique<Allocation>(std::move(block)));
  }
}

GlobalMemory::~GlobalMemory() = default;

// Looks up the tensor's base pointer first, so that an index that is far too large is not accepted
// just because it lands in another allocation. If the kernel has moved the base outside every
// allocation, the accessed address is used instead.
GlobalMemory::Allocation& GlobalMemory::find(Log& log, const Range& range) {
  if (range.tensor.base == nullptr) {
    log.fail(Check::bounds, range.name, " is null, or SetGlobalBuffer was not called for it");
  }
  const std::int64_t base = address_of(range.tensor.base);
  for (const std::int64_t address : {base, base + range.tensor.offset + range.offset}) {
    const auto next = std::partition_point(
        allocations_.begin(), allocations_.end(),
        [&](const auto& allocation) { return allocation->start() <= address; });
    if (next == allocations_.begin()) continue;
    Allocation& allocation = **std::prev(next);
    if (address < allocation.start() + allocation.size_with_slack()) return allocation;
  }
  log.fail(Check::bounds, range.name,
           " lies in no allocation: it is past the end of one, was freed, or came from neither "
           "GmAlloc nor aclrtMalloc");
}

void GlobalMemory::read(Log& log, const Range& range, std::uint8_t* data, std::uint8_t* unwritten) {
  const Access access(*this, log, range);
  access.note_read();
  access.find_unwritten(unwritten);
  std::memcpy(data, access.data(), range.bytes);
}

void GlobalMemory::read_written(Log& log, const Range& range, void* data) {
  const Access access(*this, log, range);
  access.note_read();
  access.check_written(true);
  std::memcpy(data, access.data(), range.bytes);
}

void GlobalMemory::write(Log& log, const Range& range, Write kind, const void* data) {
  Access(*this, log, range).store(kind, data);
}

std::uint64_t GlobalMemory::update(Log& log, const Range& range, Op op, const void* operands) {
  const Access access(*this, log, range);
  access.check_written(false);
  const int width = range.tensor.width;
  const auto element = [&](const void* bytes, std::int64_t offset) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, static_cast<const std::uint8_t*>(bytes) + offset, width);
    return bits;
  };
  const std::uint64_t first = element(access.data(), 0);
  std::vector<std::uint8_t> results(range.bytes);
  for (std::int64_t offset = 0; offset < range.bytes; offset += width) {
    const std::uint64_t bits =
        compute(op, range.tensor.type, element(access.data(), offset), element(operands, offset));
    std::memcpy(&results[offset], &bits, width);
  }
  access.store(Write::atomic, results.data());
  return first;
}

std::uint64_t GlobalMemory::compare_and_swap(Log& log, const Range& range, std::uint64_t expected,
                                             std::uint64_t desired) {
  const Access access(*this, log, range);
  access.check_written(true);
  std::uint64_t old = 0;
  std::memcpy(&old, access.data(), range.bytes);
  access.store(Write::atomic, old == expected ? &desired : &old);
  return old;
}

void GlobalMemory::clean_line(Log& log, const Global& tensor) {
  Access(*this, log, {"the tensor", tensor, 0, 1}).clean();
}

void GlobalMemory::clean_all_lines(Log& log) {
  for (const auto& allocation : allocations_) {
    const std::lock_guard lock(allocation->mutex);
    allocation->history.clean(log.step().core, 0, allocation->size_with_slack());
  }
}

void GlobalMemory::pass_barrier() {
  for (const auto& allocation : allocations_) {
    const std::lock_guard lock(allocation->mutex);
    allocation->history.pass_barrier();
  }
}

}  // namespace lanewise::ascendc::detail

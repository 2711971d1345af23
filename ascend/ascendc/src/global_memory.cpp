#include "global_memory.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "bridge.h"
#include "core.h"
#include "types.h"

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

  const std::uint8_t* bytes() const { return static_cast<const std::uint8_t*>(block.pages.get()); }
  bool is_blank(std::int64_t byte) const {
    return std::memcmp(bytes() + byte - byte % 8, &kNeverWritten, 8) == 0;
  }

  void note_written(std::int64_t begin, std::int64_t end) {
    auto next = written.upper_bound(begin);
    const bool extends = next != written.begin() && std::prev(next)->second >= begin;
    std::int64_t& run_end =
        (extends ? std::prev(next) : written.emplace_hint(next, begin, end))->second;
    run_end = std::max(run_end, end);
    for (; next != written.end() && next->first <= run_end; next = written.erase(next))
      run_end = std::max(run_end, next->second);
  }

  // Returns the first run within [begin, end) that no call wrote. It is empty if there is none.
  std::pair<std::int64_t, std::int64_t> gap(std::int64_t begin, std::int64_t end) const {
    const auto next = written.upper_bound(begin);
    if (next != written.begin()) begin = std::max(begin, std::prev(next)->second);
    return {std::min(begin, end), next == written.end() ? end : std::min(end, next->first)};
  }

  struct Dropped {
    std::int64_t begin;
    std::int64_t end;
    Step step;
  };

  ascend::bridge::DeviceBlock block;
  std::mutex mutex;  // It guards the bytes and the members below.
  History history;
  std::map<std::int64_t, std::int64_t> written;  // It maps the start of each run to its end.
  Step writer;
  bool was_read = false;
  std::vector<Dropped> dropped;
};

// Checks that a range lies inside its allocation, and locks the allocation until it is destroyed.
class GlobalMemory::Access {
 public:
  Access(GlobalMemory& memory, Core& core, const Range& range)
      : log_(core.log),
        order_(core.order),
        range_(range),
        allocation_(memory.find(log_, range)),
        lock_(allocation_.mutex),
        begin_(address_of(range.tensor.base) - allocation_.start() + range.tensor.offset +
               range.offset),
        end_(begin_ + range.bytes) {
    const bool outside = begin_ < 0 || end_ > allocation_.size_with_slack();
    const std::int64_t reach = range.tensor.offset + range.offset + range.bytes;
    if (outside || end_ > allocation_.size()) {
      log_.record(
          Check::bounds, outside,
          {range.name, " reaches bytes ", begin_, " to ", end_, " of an allocation of ",
           allocation_.size(), outside ? "" : "; only the allocator's slack holds the rest"});
      if (outside) throw Stop{};
    } else if (range.tensor.declared >= 0 && reach > range.tensor.declared) {
      log_.warn(Check::bounds, range.name, " reaches byte ", reach,
                ", but SetGlobalBuffer was told of ", range.tensor.declared);
    }
  }

  const std::uint8_t* data() const { return block() + begin_; }

  void note_read() const {
    note_order(Use::read, nullptr);
    allocation_.was_read = true;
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
    note_order(kind == Write::atomic ? Use::atomic : Use::write, bytes);
    allocation_.note_written(begin_, end_);
    allocation_.writer = log_.step();
    allocation_.was_read = allocation_.was_read || kind == Write::atomic;
    allocation_.history.write(log_, kind, begin_, end_, data(),
                              static_cast<const std::uint8_t*>(bytes));
    std::memcpy(block() + begin_, bytes, range_.bytes);
    log_.traffic().bytes_written += range_.bytes;
  }

  void* expose() const {
    allocation_.note_written(begin_, end_);
    allocation_.was_read = true;
    return block() + begin_;
  }

  void clean() const { allocation_.history.clean(log_.step().core, begin_, end_); }

 private:
  void note_order(Use use, const void* after) const {
    order_.access(Space::global, use, range_.name, address_of(data()),
                  address_of(data()) + range_.bytes, data(),
                  static_cast<const std::uint8_t*>(after));
  }

  std::uint8_t* block() const { return static_cast<std::uint8_t*>(allocation_.block.pages.get()); }

  template <class Visit>
  void for_each_unwritten(std::int64_t end, const Visit& visit) const {
    for (std::int64_t word = begin_ - begin_ % 8; word < end; word += 8) {
      if (std::memcmp(block() + word, &kNeverWritten, 8) == 0)
        visit(std::max(word, begin_), std::min(word + 8, end));
    }
  }

  Log& log_;
  Order& order_;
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

void GlobalMemory::read(Core& core, const Range& range, std::uint8_t* data,
                        std::uint8_t* unwritten) {
  const Access access(*this, core, range);
  access.note_read();
  access.find_unwritten(unwritten);
  std::memcpy(data, access.data(), range.bytes);
}

void GlobalMemory::read_written(Core& core, const Range& range, void* data) {
  const Access access(*this, core, range);
  access.note_read();
  access.check_written(true);
  std::memcpy(data, access.data(), range.bytes);
}

void GlobalMemory::peek(Core& core, const Range& range, Lane& lane) {
  const Access access(*this, core, range);
  access.find_unwritten(reinterpret_cast<std::uint8_t*>(&lane.unwritten));
  std::memcpy(&lane.bits, access.data(), range.bytes);
}

void GlobalMemory::write(Core& core, const Range& range, Write kind, const void* data) {
  Access(*this, core, range).store(kind, data);
}

void* GlobalMemory::expose(Core& core, const Range& range) {
  return Access(*this, core, range).expose();
}

std::uint64_t GlobalMemory::update(Core& core, const Range& range, Op op, const void* operands) {
  const Access access(*this, core, range);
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

std::uint64_t GlobalMemory::compare_and_swap(Core& core, const Range& range, std::uint64_t expected,
                                             std::uint64_t desired) {
  const Access access(*this, core, range);
  access.check_written(true);
  std::uint64_t old = 0;
  std::memcpy(&old, access.data(), range.bytes);
  access.store(Write::atomic, old == expected ? &desired : &old);
  return old;
}

void GlobalMemory::clean_line(Core& core, const Global& tensor) {
  Access(*this, core, {"the tensor", tensor, 0, 1}).clean();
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

void GlobalMemory::note_dropped(Core& core, const Range& range) {
  Allocation& allocation = find(core.log, range);
  const std::int64_t begin =
      address_of(range.tensor.base) - allocation.start() + range.tensor.offset + range.offset;
  const std::lock_guard lock(allocation.mutex);
  allocation.dropped.push_back(
      {begin, std::min(begin + range.bytes, allocation.size()), core.log.step()});
}

void GlobalMemory::check_outputs(Log& log, const std::vector<Argument>& arguments, bool wrote,
                                 bool copies_outputs, bool partial) {
  const Step launch = log.step();
  std::map<std::int64_t, const char*> names;
  for (const Argument& argument : arguments)
    names.emplace(address_of(argument.pointer), argument.name);
  for (const auto& allocation : allocations_) {
    const auto named = names.find(allocation->start());
    const char* name = named != names.end() ? named->second : "an allocation";
    for (const auto& [begin, end, step] : allocation->dropped) {
      const auto [from, to] = allocation->gap(begin, end);
      if (from >= to) continue;
      log.begin(step.name, step.site);
      log.record(Check::unwritten, true,
                 {"it copies whole blocks of 32 bytes, and nothing else writes bytes ", from,
                  " to ", to, " of ", name, "; use DataCopyPad"});
    }
    if (partial || allocation->was_read) continue;
    if (!wrote && named != names.end() && (copies_outputs || allocation->is_blank(0))) {
      log.begin(launch.name, launch.site);
      log.warn(
          Check::unwritten,
          "no call wrote to global memory; if raw pointers do, set the option partial_outputs");
    }
    for (std::int64_t at = 0; !allocation->written.empty() && at < allocation->size();) {
      const auto [from, to] = allocation->gap(at, allocation->size());
      if (from < to && (copies_outputs || allocation->is_blank(to - 1))) {
        log.begin(allocation->writer.name, allocation->writer.site);
        log.warn(Check::unwritten, "it writes to ", name, ", but no core writes bytes ", from,
                 " to ", to, " of its ", allocation->size(),
                 "; if that is intended, set the option partial_outputs");
        break;
      }
      at = to;
    }
  }
}

}  // namespace lanewise::ascendc::detail

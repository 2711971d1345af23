#include "unified_buffer.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lanewise::ascendc::detail {
namespace {

constexpr int kMostBuffers = 64;

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

}  // namespace

// The bytes start as NaN in every floating-point type.
UnifiedBuffer::UnifiedBuffer(Log& log, Order& order, std::int64_t bytes)
    : log_(log),
      order_(order),
      whole_{0, bytes / kBlockBytes * kBlockBytes},
      data_(bytes, 0xFF),
      unwritten_(bytes, 0xFF),
      origin_(bytes) {}

std::int64_t UnifiedBuffer::take(Region& region, std::int64_t bytes) {
  const std::int64_t begin = region.begin + region.used;
  if (bytes < 0 || bytes > region.end - begin) {
    log_.fail(Check::capacity, &region == &whole_ ? "the Unified Buffer" : "the pool",
              " overflows: a buffer of ", bytes, " bytes does not fit in the ", region.end - begin,
              " that are left of ", region.end - region.begin);
  }
  region.used += round_up(bytes, kBlockBytes);
  return begin;
}

int UnifiedBuffer::add_buffer(Region& region, std::int64_t bytes, Buffer::State state) {
  const std::int64_t begin = take(region, bytes);
  if (live_.size() == kMostBuffers)
    log_.fail(Check::capacity, "a pipe has at most ", kMostBuffers, " buffers");
  const auto number = static_cast<int>(buffers_.size());
  buffers_.push_back({begin, begin + round_up(bytes, kBlockBytes), state});
  region.buffers.push_back(number);
  live_.push_back(number);
  return number;
}

void UnifiedBuffer::retire_buffers() {
  whole_.buffers = live_;
  retire_buffers(whole_);
  guests_.clear();
}

void UnifiedBuffer::retire_buffers(Region& region) {
  for (const int number : std::exchange(region.buffers, {})) {
    buffers_[number].state = Buffer::State::retired;
    std::erase(live_, number);
  }
  region.used = 0;
}

Local UnifiedBuffer::locate(std::uint64_t address) {
  const auto offset =
      static_cast<std::int64_t>(address - reinterpret_cast<std::uintptr_t>(data_.data()));
  for (const int number : live_) {
    if (offset >= buffers_[number].begin && offset < buffers_[number].end)
      return {.buffer = number, .offset = offset, .bytes = buffers_[number].end - offset};
  }
  log_.fail(Check::bounds, "an address lies in no buffer; take it from GetPhyAddr");
}

void Footprint::spill() {
  if (std::ssize(bits_) <= end_ / 64) bits_.resize(end_ / 64 + 1);
  for (std::int64_t at = begin_; at < end_;) {
    const std::int64_t count = std::min(end_ - at, 64 - at % 64);
    bits_[at / 64] |= ~std::uint64_t{0} >> (64 - count) << at % 64;
    at += count;
  }
}

void Footprint::submit_bits(Order& order, Use use, const char* name) {
  spill();
  // With automatic synchronisation, only a copy in can clash with a vector read. That writes whole
  // blocks, so runs that are less than a block apart may count as one.
  const std::int64_t joined = use == Use::read && order.only_copies_clash() ? kBlockBytes : 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::uint64_t carry = 0;
  // The last word's top bit is clear, so every run ends.
  for (std::int64_t word = 0; word < std::ssize(bits_); ++word) {
    for (auto edges = bits_[word] ^ (bits_[word] << 1 | carry); edges != 0; edges &= edges - 1) {
      const std::int64_t at = 64 * word + std::countr_zero(edges);
      if ((bits_[word] >> at % 64 & 1) == 0) {
        end = at;
      } else if (begin == end || at - end >= joined) {
        order.access(Space::unified, use, name, begin, end);
        begin = at;
      }
    }
    carry = bits_[word] >> 63;
  }
  order.access(Space::unified, use, name, begin, end);
}

void UnifiedBuffer::mark_unwritten(std::int64_t begin, std::int64_t end) {
  std::memset(at(begin).unwritten, 0xFF, end - begin);
  std::memset(at(begin).origin, 0, end - begin);
}

std::uint8_t UnifiedBuffer::origin_here() {
  const Step& step = log_.step();
  for (std::size_t i = origins_.size() - 1; i > 0; --i) {
    if (same_place(origins_[i], step)) return i;
  }
  if (origins_.size() > UINT8_MAX) return 0;
  origins_.push_back(step);
  return origins_.size() - 1;
}

std::string UnifiedBuffer::explain(std::uint8_t origin) const {
  const Step& step = origins_[origin];
  if (origin == 0 || (step.site.line == log_.step().site.line && step.name == log_.step().name)) {
    return " was never written";
  }
  return join({" comes from memory that was never written, which ", step, " read"});
}

View::View(UnifiedBuffer& memory, const char* name, const Local& tensor, std::int64_t alignment)
    : memory_(memory), name_(name), tensor_(tensor) {
  Log& log = memory.log_;
  if (tensor.buffer < 0 || tensor.buffer >= std::ssize(memory.buffers_)) {
    log.fail(Check::bounds, name, " has no memory; take it from a queue or a TBuf");
  }
  buffer_ = memory.buffer(tensor.buffer);
  if (tensor.offset % alignment != 0) {
    log.fail(Check::alignment, name, " starts at byte ", tensor.offset - buffer_.begin,
             " of its buffer, which is no multiple of ", alignment);
  }
  if (buffer_.state == Buffer::State::free)
    log.warn(Check::usage, name, " is used after FreeTensor");
  if (buffer_.state == Buffer::State::retired)
    log.warn(Check::usage, name, " is used after its pipe was reset or destroyed");
}

Bytes View::read(std::int64_t offset, std::int64_t bytes) const {
  const Bytes from = reach(offset, bytes, false);
  if (!memory_.guests_.empty() && has_lost(offset, bytes)) {
    memory_.log_.fail(Check::bounds, name_, " reaches past its buffer of ",
                      buffer_.end - buffer_.begin,
                      " bytes, and another buffer has overwritten what it held there");
  }
  return from;
}

// A lane that was lost may yet be discarded, so it only counts as never written.
Lane View::trace(Lane lane, std::int64_t offset, int bytes) const {
  const Bytes from = memory_.at(tensor_.offset + offset);
  if (!memory_.guests_.empty() && has_lost(offset, bytes)) lane.unwritten = 1;
  if (lane.unwritten != 0) {
    lane.origin = from.origin[std::countr_zero(lane.unwritten) / 8];
    if (lane.origin == 0) lane.origin = memory_.origin_here();
  }
  return lane;
}

Lane View::get_bit(std::int64_t index) const {
  const Lane byte = load(index / 8, 1);
  return {byte.bits >> index % 8 & 1, byte.unwritten >> index % 8 & 1, byte.origin};
}

std::uint64_t View::need(const Lane& lane, std::int64_t index) const {
  if (lane.unwritten != 0) {
    memory_.log_.fail(Check::unwritten, "element ", index, " of ", name_,
                      memory_.explain(lane.origin));
  }
  return lane.bits;
}

void View::note_guests(std::int64_t begin, std::int64_t end) const {
  for (std::int64_t at = begin; at < end; ++at) {
    int& guest = memory_.guests_[at];
    guest = at < buffer_.begin || at >= buffer_.end ? tensor_.buffer + 1 : -std::abs(guest);
  }
}

bool View::has_lost(std::int64_t offset, std::int64_t bytes) const {
  const auto first = memory_.guests_.begin() + tensor_.offset + offset;
  return std::find(first, first + bytes, -tensor_.buffer - 1) != first + bytes;
}

// Production kernels often run past the end of a buffer. That is only a warning, unless it leaves
// the Unified Buffer or destroys another buffer's data.
void View::report_overrun(std::int64_t begin, std::int64_t end, bool writes) const {
  const auto report = [&](bool is_error, const char* consequence) {
    memory_.log_.record(
        Check::bounds, is_error,
        {name_, " reaches bytes ", begin - buffer_.begin, " to ", end - buffer_.begin,
         " of a buffer of ", buffer_.end - buffer_.begin, consequence});
    if (is_error) throw Stop{};
  };
  if (begin < 0 || end > memory_.size()) report(true, ", and leaves the Unified Buffer");
  if (!writes) return report(false, "");
  memory_.guests_.resize(memory_.size());
  for (const int i : memory_.live_) {
    const Buffer& other = memory_.buffer(i);
    if (i == tensor_.buffer || other.state == Buffer::State::free) continue;
    for (std::int64_t at = std::max(begin, other.begin); at < std::min(end, other.end); ++at) {
      if (memory_.unwritten_[at] == 0 && memory_.guests_[at] != tensor_.buffer + 1)
        report(true, ", and overwrites the data of another buffer");
    }
  }
  report(false, "");
}

}  // namespace lanewise::ascendc::detail

#include "unified_buffer.h"

#include <algorithm>
#include <bit>
#include <cstring>

namespace lanewise::ascendc::detail {
namespace {

constexpr int kMostBuffers = 64;

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a word");

// The common size is a separate case, so that the compiler can inline its memcpy.
void copy_element(void* to, const void* from, int bytes) {
  if (bytes == 4) {
    std::memcpy(to, from, 4);
  } else {
    std::memcpy(to, from, bytes);
  }
}

}  // namespace

// The bytes start as NaN in every floating-point type.
UnifiedBuffer::UnifiedBuffer(Log& log)
    : log_(log), data_(kBytes, 0xFF), unwritten_(kBytes, 0xFF), origin_(kBytes) {}

int UnifiedBuffer::add_buffer(std::int64_t bytes, Buffer::State state) {
  if (bytes < 0 || bytes > bytes_left()) {
    log_.fail(Check::capacity, "the Unified Buffer overflows: a buffer of ", bytes,
              " bytes does not fit in the ", bytes_left(), " that are left of ", kBytes);
  }
  const auto number = static_cast<int>(buffers_.size());
  if (number - first_live_buffer_ == kMostBuffers) {
    log_.fail(Check::capacity, "a pipe has at most ", kMostBuffers, " buffers");
  }
  buffers_.push_back({used_, used_ + round_up(bytes, kBlockBytes), state});
  used_ = buffers_.back().end;
  return number;
}

void UnifiedBuffer::retire_buffers() {
  while (first_live_buffer_ < std::ssize(buffers_))
    buffers_[first_live_buffer_++].state = Buffer::State::retired;
  used_ = 0;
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

Lane View::load(std::int64_t offset, int bytes) const {
  const Bytes from = read(offset, bytes);
  Lane lane;
  copy_element(&lane.bits, from.data, bytes);
  copy_element(&lane.unwritten, from.unwritten, bytes);
  if (lane.unwritten != 0) {
    lane.origin = from.origin[std::countr_zero(lane.unwritten) / 8];
    if (lane.origin == 0) lane.origin = memory_.origin_here();
  }
  return lane;
}

void View::store(std::int64_t offset, int bytes, const Lane& lane) const {
  const Bytes to = write(offset, bytes);
  copy_element(to.data, &lane.bits, bytes);
  copy_element(to.unwritten, &lane.unwritten, bytes);
  if (lane.unwritten != 0) std::memset(to.origin, lane.origin, bytes);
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

Bytes View::reach(std::int64_t offset, std::int64_t bytes, bool writes) const {
  const std::int64_t begin = tensor_.offset + offset;
  if (begin < buffer_.begin || begin + bytes > buffer_.end)
    report_overrun(begin, begin + bytes, writes);
  return memory_.at(begin);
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
  if (begin < 0 || end > UnifiedBuffer::kBytes) report(true, ", and leaves the Unified Buffer");
  for (int i = memory_.first_live_buffer_; writes && i < std::ssize(memory_.buffers_); ++i) {
    const Buffer& other = memory_.buffer(i);
    if (i == tensor_.buffer || other.state == Buffer::State::free) continue;
    for (std::int64_t at = std::max(begin, other.begin); at < std::min(end, other.end); ++at) {
      if (memory_.unwritten_[at] == 0) report(true, ", and overwrites the data of another buffer");
    }
  }
  report(false, "");
}

}  // namespace lanewise::ascendc::detail

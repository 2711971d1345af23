#pragma once

// This header models a core's Unified Buffer, and checks each access to it.
//
// Real kernels compute on whole repeats, and then discard the lanes past the end of their data.
// Reading memory that was never written is therefore not a mistake in itself. Instead, each such
// bit is marked, and results inherit the marks of their operands. The mistake is to store a marked
// value in global memory, or to act on it.

#include <cstdint>
#include <vector>

#include "lanewise/ascendc/tensors.h"
#include "log.h"

namespace lanewise::ascendc::detail {

constexpr std::int64_t kBlockBytes = 32;
constexpr std::int64_t kRepeatBytes = 256;

constexpr std::int64_t round_up(std::int64_t value, std::int64_t step) {
  return (value + step - 1) / step * step;
}

// A lane is an element with its marks.
struct Lane {
  std::uint64_t bits = 0;
  std::uint64_t unwritten = 0;  // These bits depend on memory that was never written.
  std::uint8_t origin = 0;      // This identifies the call that first read it, if one is known.
};

// Makes a result in which every bit depends on both operands, so any mark spreads to all its bits.
inline Lane derived(std::uint64_t bits, const Lane& a, const Lane& b = {}) {
  if (a.unwritten == 0 && b.unwritten == 0) return {bits};
  return {bits, ~std::uint64_t{0}, a.unwritten != 0 ? a.origin : b.origin};
}

// Points to the three fields of Lane for a run of bytes.
struct Bytes {
  std::uint8_t* data;
  std::uint8_t* unwritten;
  std::uint8_t* origin;
};

// A buffer is a region that InitBuffer allocated: one of a queue's buffers, or a TBuf.
struct Buffer {
  enum class State : std::uint8_t { free, held, queued, tbuf, retired };

  std::int64_t begin;
  std::int64_t end;
  State state;
};

class UnifiedBuffer {
 public:
  static constexpr std::int64_t kBytes = 192 << 10;

  explicit UnifiedBuffer(Log& log);

  // Places a buffer after the others, and returns its number.
  int add_buffer(std::int64_t bytes, Buffer::State state);
  Buffer& buffer(int number) { return buffers_[number]; }
  // This is called when the pipe ends, so that the space of its buffers can be allocated again.
  void retire_buffers();
  std::int64_t bytes_left() const { return kBytes - used_; }

  Bytes at(std::int64_t offset) {
    return {data_.data() + offset, unwritten_.data() + offset, origin_.data() + offset};
  }
  void mark_unwritten(std::int64_t begin, std::int64_t end);

  // Returns the number that identifies the current call in Lane::origin.
  std::uint8_t origin_here();
  // Returns the end of a sentence about a marked value, such as " was never written".
  std::string explain(std::uint8_t origin) const;

 private:
  friend class View;

  Log& log_;
  std::vector<std::uint8_t> data_;
  std::vector<std::uint8_t> unwritten_;
  std::vector<std::uint8_t> origin_;
  std::vector<Step> origins_{Step{}};
  std::vector<Buffer> buffers_;
  int first_live_buffer_ = 0;
  std::int64_t used_ = 0;
};

// A view is an operand of the current call. Offsets count bytes from its start, and indices count
// elements.
class View {
 public:
  View(UnifiedBuffer& memory, const char* name, const Local& tensor,
       std::int64_t alignment = kBlockBytes);

  Type type() const { return tensor_.type; }
  int width() const { return tensor_.width; }

  Lane get(std::int64_t index) const { return load(index * width(), width()); }
  void set(std::int64_t index, const Lane& lane) const { store(index * width(), width(), lane); }
  Lane get_bit(std::int64_t index) const;
  Lane load(std::int64_t offset, int bytes) const;
  void store(std::int64_t offset, int bytes, const Lane& lane) const;
  // Returns the bits of a value that the call acts on, and fails if any of them is marked.
  std::uint64_t need(const Lane& lane, std::int64_t index) const;

  Bytes read(std::int64_t offset, std::int64_t bytes) const { return reach(offset, bytes, false); }
  Bytes write(std::int64_t offset, std::int64_t bytes) const { return reach(offset, bytes, true); }

 private:
  Bytes reach(std::int64_t offset, std::int64_t bytes, bool writes) const;
  void report_overrun(std::int64_t begin, std::int64_t end, bool writes) const;

  UnifiedBuffer& memory_;
  const char* name_;
  Local tensor_;
  Buffer buffer_{};
};

}  // namespace lanewise::ascendc::detail

#pragma once

// This header models a core's Unified Buffer, and checks each access to it.
//
// Real kernels compute on whole repeats, and then discard the lanes past the end of their data.
// Reading memory that was never written is therefore not a mistake in itself. Instead, each such
// bit is marked, and results inherit the marks of their operands. The mistake is to store a marked
// value in global memory, or to act on it.

#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "lanewise/ascendc/tensors.h"
#include "log.h"
#include "order.h"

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

// The common sizes are separate cases, so that the compiler can inline their memcpy.
inline std::uint64_t load_word(const std::uint8_t* from, int bytes) {
  const auto load = [&](auto word, int size) {
    std::memcpy(&word, from, size);
    return std::uint64_t{word};
  };
  if (bytes == 4) return load(std::uint32_t{}, 4);
  if (bytes == 2) return load(std::uint16_t{}, 2);
  return bytes == 1 ? *from : load(std::uint64_t{}, bytes);
}

inline void store_word(std::uint8_t* to, int bytes, std::uint64_t word) {
  if (bytes == 4) {
    std::memcpy(to, &word, 4);
  } else if (bytes == 2) {
    std::memcpy(to, &word, 2);
  } else {
    std::memcpy(to, &word, bytes);
  }
}

// A buffer is a region that InitBuffer allocated: one of a queue's buffers, or a TBuf.
struct Buffer {
  enum class State : std::uint8_t { free, held, queued, tbuf, retired };

  std::int64_t begin;
  std::int64_t end;
  State state;
};

// Buffers are placed one after another in a region: the whole Unified Buffer, or a TBufPool.
struct Region {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t used = 0;
  std::vector<int> buffers{};
};

class UnifiedBuffer {
 public:
  UnifiedBuffer(Log& log, Order& order, std::int64_t bytes);

  std::int64_t size() const { return whole_.end; }
  Region& whole() { return whole_; }
  // Returns the offset of the region's next bytes.
  std::int64_t take(Region& region, std::int64_t bytes);
  // Places a buffer after the others, and returns its number.
  int add_buffer(Region& region, std::int64_t bytes, Buffer::State state);
  Buffer& buffer(int number) { return buffers_[number]; }
  // These are called when the pipe or a pool ends, so that its space can be allocated again.
  void retire_buffers();
  void retire_buffers(Region& region);
  std::int64_t bytes_left() const { return size() - whole_.used; }
  // Returns the tensor that starts at an address from GetPhyAddr.
  Local locate(std::uint64_t address);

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
  Order& order_;
  Region whole_;
  std::vector<std::uint8_t> data_;
  std::vector<std::uint8_t> unwritten_;
  std::vector<std::uint8_t> origin_;
  std::vector<Step> origins_{Step{}};
  std::vector<Buffer> buffers_;
  std::vector<int> live_;  // These buffers are not retired.
  // For each byte that a tensor wrote outside its buffer, this holds that buffer's number plus 1,
  // negated once another buffer's tensor has overwritten it. It is empty until that first happens.
  std::vector<int> guests_;
};

// Collects the bytes that a call reads or writes lane by lane, so that they are checked as runs.
class Footprint {
 public:
  Footprint() = default;
  Footprint(Footprint&& other) noexcept
      : begin_(other.begin_), end_(std::exchange(other.end_, -1)), bits_(std::move(other.bits_)) {}

  void add(std::int64_t begin, std::int64_t end) {
    if (begin >= begin_ && begin <= end_) {
      end_ = end > end_ ? end : end_;
      return;
    }
    if (end_ >= 0) spill();
    begin_ = begin;
    end_ = end;
  }
  void submit(Order& order, Use use, const char* name) {
    if (end_ < 0) return;
    if (bits_.empty()) return order.access(Space::unified, use, name, begin_, end_);
    submit_bits(order, use, name);
  }

 private:
  void spill();
  void submit_bits(Order& order, Use use, const char* name);

  std::int64_t begin_ = 0;  // This is the latest run.
  std::int64_t end_ = -1;
  std::vector<std::uint64_t> bits_;  // The earlier runs have a bit for each byte.
};

// A view is an operand of the current call. Offsets count bytes from its start, and indices count
// elements.
class View {
 public:
  View(UnifiedBuffer& memory, const char* name, const Local& tensor,
       std::int64_t alignment = kBlockBytes);
  View(View&&) = default;
  // Checks the order of the accesses that were made through the view.
  ~View() {
    reads_.submit(memory_.order_, Use::read, name_);
    writes_.submit(memory_.order_, Use::write, name_);
  }

  Type type() const { return tensor_.type; }
  int width() const { return tensor_.width; }

  Lane get(std::int64_t index) const { return load(index * width(), width()); }
  void set(std::int64_t index, const Lane& lane) const { store(index * width(), width(), lane); }
  Lane get_bit(std::int64_t index) const;
  Lane load(std::int64_t offset, int bytes) const {
    const Bytes from = reach(offset, bytes, false);
    const Lane lane{load_word(from.data, bytes), load_word(from.unwritten, bytes)};
    return lane.unwritten == 0 && memory_.guests_.empty() ? lane : trace(lane, offset, bytes);
  }
  void store(std::int64_t offset, int bytes, const Lane& lane) const {
    const Bytes to = write(offset, bytes);
    store_word(to.data, bytes, lane.bits);
    store_word(to.unwritten, bytes, lane.unwritten);
    if (lane.unwritten != 0) std::memset(to.origin, lane.origin, bytes);
  }
  // Returns the bits of a value that the call acts on, and fails if any of them is marked.
  std::uint64_t need(const Lane& lane, std::int64_t index) const;

  Bytes read(std::int64_t offset, std::int64_t bytes) const;
  Bytes write(std::int64_t offset, std::int64_t bytes) const { return reach(offset, bytes, true); }

 private:
  Bytes reach(std::int64_t offset, std::int64_t bytes, bool writes) const {
    const std::int64_t begin = tensor_.offset + offset;
    if (begin < buffer_.begin || begin + bytes > buffer_.end)
      report_overrun(begin, begin + bytes, writes);
    (writes ? writes_ : reads_).add(begin, begin + bytes);
    if (writes && !memory_.guests_.empty()) note_guests(begin, begin + bytes);
    return memory_.at(begin);
  }
  // Completes the marks of a lane that was loaded from there.
  Lane trace(Lane lane, std::int64_t offset, int bytes) const;
  void report_overrun(std::int64_t begin, std::int64_t end, bool writes) const;
  void note_guests(std::int64_t begin, std::int64_t end) const;
  // Returns whether the tensor wrote some of these bytes outside its buffer, and has lost them.
  bool has_lost(std::int64_t offset, std::int64_t bytes) const;

  UnifiedBuffer& memory_;
  const char* name_;
  Local tensor_;
  Buffer buffer_{};
  mutable Footprint reads_;
  mutable Footprint writes_;
};

}  // namespace lanewise::ascendc::detail

#pragma once

// These classes iterate over the lanes of a vector call, in its count form or its mask form.

#include <optional>

#include "core.h"
#include "lanewise/ascendc/masks.h"

namespace lanewise::ascendc::detail {

constexpr int kMostLanes = 128;

// Determines which lanes of which repeats take part in a call. The constructor also updates the
// mask register.
class Walk {
 public:
  // `width` is the size in bytes of the call's widest type. With `ignores_mask`, every lane of each
  // repeat takes part.
  Walk(Core& core, const Shape& shape, int width, bool ignores_mask = false);

  int lanes() const { return lanes_; }
  std::int64_t repeats() const { return repeats_; }
  // In the count form, operands are dense whatever their width.
  bool is_dense() const { return is_dense_; }
  bool enabled(std::int64_t repeat, int lane) const {
    if (count_ >= 0) return repeat * lanes_ + lane < count_;
    return ((lane < 64 ? mask_.low : mask_.high) >> lane % 64 & 1) != 0;
  }

 private:
  int lanes_;
  bool is_dense_;
  std::int64_t repeats_ = 0;
  std::int64_t count_ = -1;  // This is the total number of lanes, or -1 if `mask_` selects them.
  MaskRegister mask_;
};

// An operand of a vector call is either a tensor that is addressed by repeat and lane, or a scalar.
class Operand {
 public:
  Operand(Core& core, const Walk& walk, const char* name, const Local& tensor, Strides strides);
  Operand(Core& core, const Walk& walk, const char* name, const Source& source, Strides strides);

  Lane get(std::int64_t repeat, int lane) const {
    return view_ ? view_->load(offset(repeat, lane), view_->width()) : Lane{scalar_};
  }
  void set(std::int64_t repeat, int lane, const Lane& value) const {
    if (view_) view_->store(offset(repeat, lane), view_->width(), value);
  }
  // Checks that no repeat reads from this source what an earlier repeat wrote to `dst`.
  void check_not_overtaken(Core& core, const Walk& walk, const Operand& dst) const;

 private:
  void open(Core& core, const Walk& walk, const char* name, const Local& tensor, Strides strides);
  std::int64_t offset(std::int64_t repeat, int lane) const {
    const std::int64_t byte = lane * width_;
    return repeat * repeat_bytes_ + byte / kBlockBytes * block_bytes_ + byte % kBlockBytes;
  }

  // Returns the end of the bytes that the operand may touch, from the start of the Unified Buffer.
  std::int64_t end(const Walk& walk) const {
    return start_ + offset(walk.repeats() - 1, walk.lanes() - 1) + kBlockBytes;
  }

  std::optional<View> view_;
  std::uint64_t scalar_ = 0;
  std::int64_t start_ = 0;  // This counts bytes from the start of the Unified Buffer.
  std::int64_t width_ = 0;
  std::int64_t block_bytes_ = 0;
  std::int64_t repeat_bytes_ = 0;
};

// Sets each enabled lane of dst to `result(repeat, lane)`. Each repeat reads all of its inputs
// before it writes.
template <class Result>
void map_lanes(const Walk& walk, const Operand& dst, const Result& result) {
  Lane results[kMostLanes];
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    for (int lane = 0; lane < walk.lanes(); ++lane) {
      if (walk.enabled(repeat, lane)) results[lane] = result(repeat, lane);
    }
    for (int lane = 0; lane < walk.lanes(); ++lane) {
      if (walk.enabled(repeat, lane)) dst.set(repeat, lane, results[lane]);
    }
  }
}

}  // namespace lanewise::ascendc::detail

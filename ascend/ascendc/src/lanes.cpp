#include "lanes.h"

#include <algorithm>

namespace lanewise::ascendc::detail {
namespace {

int lanes_of(int width) { return static_cast<int>(kRepeatBytes) / std::max(width, 2); }

std::uint64_t low_bits(std::int64_t count) {
  if (count <= 0) return 0;
  return count >= 64 ? ~std::uint64_t{0} : (std::uint64_t{1} << count) - 1;
}

void load_register(Core& core, const Mask& mask, int lanes) {
  MaskRegister& target = core.mask;
  if (mask.words != nullptr) {
    target.low = mask.words[0];
    target.high = lanes > 64 ? mask.words[1] : 0;
  } else if (target.counts) {
    target.low = mask.length;
  } else {
    core.log.check_range("mask", mask.length, 0, lanes);
    target.low = low_bits(mask.length);
    target.high = low_bits(mask.length - 64);
  }
}

}  // namespace

Walk::Walk(Core& core, const Shape& shape, int width, bool ignores_mask)
    : lanes_(lanes_of(width)), is_dense_(shape.form == Shape::Form::count) {
  if (is_dense_) {
    count_ = shape.mask.length;
    core.mask = {};
  } else {
    if (shape.form == Shape::Form::mask) load_register(core, shape.mask, lanes_);
    if (!core.mask.counts) {
      core.log.check_range("the number of repeats", shape.repeats, 0, UINT8_MAX);
      repeats_ = shape.repeats;
      if (!ignores_mask) mask_ = core.mask;
      return;
    }
    count_ = static_cast<std::int64_t>(core.mask.low);
  }
  core.log.check_range("count", count_, 0, INT32_MAX);
  repeats_ = round_up(count_, lanes_) / lanes_;
  if (ignores_mask) count_ = repeats_ * lanes_;
}

Operand::Operand(Core& core, const Walk& walk, const char* name, const Local& tensor,
                 Strides strides) {
  open(core, walk, name, tensor, strides);
}

Operand::Operand(Core& core, const Walk& walk, const char* name, const Source& source,
                 Strides strides)
    : scalar_(source.bits) {
  if (source.tensor != nullptr) open(core, walk, name, *source.tensor, strides);
}

void Operand::open(Core& core, const Walk& walk, const char* name, const Local& tensor,
                   Strides strides) {
  view_.emplace(core.ub, name, tensor);
  start_ = tensor.offset;
  width_ = tensor.width;
  block_bytes_ = strides.block * kBlockBytes;
  repeat_bytes_ = walk.is_dense() ? walk.lanes() * width_ : strides.repeat * kBlockBytes;
}

// A repeat stride of 0 accumulates on purpose, so an overlap is only a warning there.
void Operand::check_not_overtaken(Core& core, const Walk& walk, const Operand& dst) const {
  if (!view_ || walk.repeats() < 2 || start_ >= dst.end(walk) || dst.start_ >= end(walk)) return;
  if (walk.is_dense() && start_ == dst.start_ && width_ == dst.width_) return;
  // This has one word for each 32-byte block, with a bit for each byte that has been written.
  std::vector<std::uint32_t> written(core.ub.size() / kBlockBytes);
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    for (const Operand* operand : {this, &dst}) {
      for (int lane = 0; lane < walk.lanes(); ++lane) {
        if (!walk.enabled(repeat, lane)) continue;
        const std::int64_t at = operand->start_ + operand->offset(repeat, lane);
        if (at < 0 || at >= core.ub.size()) return;  // The access itself reports this.
        const auto bytes =
            static_cast<std::uint32_t>(low_bits(operand->width_) << at % kBlockBytes);
        if (operand == &dst) {
          written[at / kBlockBytes] |= bytes;
        } else if ((written[at / kBlockBytes] & bytes) != 0) {
          const char* message =
              "dst overlaps a source, so a repeat reads what an earlier one wrote";
          if (repeat_bytes_ != 0 && dst.repeat_bytes_ != 0) core.log.fail(Check::usage, message);
          return core.log.warn(Check::usage, message);
        }
      }
    }
  }
}

void set_mask_bits(std::uint64_t high, std::uint64_t low, Site site) {
  MaskRegister& mask = Core::enter("SetVectorMask", site).mask;
  mask.high = high;
  mask.low = low;
}

void set_mask_length(std::int64_t length, int width, Site site) {
  load_register(Core::enter("SetVectorMask", site), length, lanes_of(width));
}

void set_mask_mode(AscendC::MaskMode mode, Site site) {
  const bool counts = mode == AscendC::MaskMode::COUNTER;
  Core::enter(counts ? "SetMaskCount" : "SetMaskNorm", site).mask.counts = counts;
}

}  // namespace lanewise::ascendc::detail

#include "lanewise/ascendc/selection.h"

#include "lanes.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

using AscendC::CMPMODE;
using AscendC::SELMODE;

bool holds(CMPMODE mode, double a, double b) {
  switch (mode) {
    case CMPMODE::LT:
      return a < b;
    case CMPMODE::GT:
      return a > b;
    case CMPMODE::EQ:
      return a == b;
    case CMPMODE::LE:
      return a <= b;
    case CMPMODE::GE:
      return a >= b;
    default:
      return a != b;
  }
}

// Patterns 1 and 2 keep every second lane, 3 to 6 every fourth, and 7 all.
bool in_pattern(std::uint64_t pattern, std::uint64_t lane) {
  return pattern <= 2 ? lane % 2 == pattern - 1 : pattern == 7 || lane % 4 == pattern - 3;
}

// Sets dst[i] = src[index(i)] for i below count.
template <class Index>
void permute(Core& core, const Local& dst, const Local& src, std::int64_t count,
             const Index& index) {
  const View to = core.view("dst", dst);
  const View from = core.view("src", src);
  core.log.check_range("count", count, 0, core.ub.size());
  std::vector<Lane> lanes(count);
  for (std::int64_t i = 0; i < count; ++i) lanes[i] = from.get(index(i));
  for (std::int64_t i = 0; i < count; ++i) to.set(i, lanes[i]);
  core.mask = {};
}

}  // namespace

void compare(const Local& dst, Source src0, Source src1, CMPMODE mode, const Shape& shape,
             Site site) {
  Core& core = Core::enter(src1.tensor != nullptr ? "Compare" : "CompareScalar", site);
  const Local& first = *src0.tensor;
  check_type(core.log, first.type, {Type::int32, Type::float16, Type::float32});
  check_type(core.log, dst.type, {Type::int8, Type::uint8, Type::uint16, Type::uint32});
  if (first.type == Type::int32 && mode != CMPMODE::EQ)
    core.log.fail(Check::unsupported, "the chip compares int32_t only with EQ");
  if (shape.form == Shape::Form::count && shape.mask.length * first.width % kRepeatBytes != 0) {
    core.log.fail(Check::alignment, "count is ", shape.mask.length,
                  ", which is no multiple of the ", kRepeatBytes / first.width,
                  " elements in 256 bytes");
  }
  const Walk walk(core, shape, first.width, true);
  const View out = core.view("dst", dst);
  const Operand left(core, walk, "src0", src0, shape.src0);
  const Operand right(core, walk, "src1", src1, shape.src1);
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    Lane bytes[kMostLanes / 8];
    for (int lane = 0; lane < walk.lanes(); ++lane) {
      const Lane a = left.get(repeat, lane);
      const Lane b = right.get(repeat, lane);
      const Lane bit = derived(
          holds(mode, decode(first.type, a.bits), decode(first.type, b.bits)) ? 1 : 0, a, b);
      Lane& byte = bytes[lane / 8];
      byte.bits |= bit.bits << lane % 8;
      byte.unwritten |= (bit.unwritten & 1) << lane % 8;
      if (bit.unwritten != 0) byte.origin = bit.origin;
    }
    for (int i = 0; i < walk.lanes() / 8; ++i)
      out.store(repeat * walk.lanes() / 8 + i, 1, bytes[i]);
  }
}

void select(const Local& dst, const Local& bits, Source src0, Source src1, SELMODE mode,
            const Shape& shape, Site site) {
  constexpr std::int64_t kScratchBytes = 8 << 10;
  Core& core = Core::enter("Select", site);
  check_type(core.log, dst.type, kFloats);
  check_type(core.log, bits.type, {Type::uint8, Type::uint16, Type::uint32, Type::uint64});
  if ((mode == SELMODE::VSEL_TENSOR_SCALAR_MODE) != (src1.tensor == nullptr)) {
    core.log.fail(Check::usage,
                  "src1 is a scalar in VSEL_TENSOR_SCALAR_MODE, and a tensor in the other modes");
  }
  const bool reuses_bits = mode == SELMODE::VSEL_CMPMASK_SPR;
  if (!reuses_bits && core.ub.bytes_left() < kScratchBytes) {
    core.log.fail(Check::capacity, "this mode needs ", kScratchBytes,
                  " bytes of the Unified Buffer, but only ", core.ub.bytes_left(), " are left");
  }
  const Walk walk(core, shape, dst.width);
  const View choices = core.view("the bit tensor", bits);
  const Operand if_set(core, walk, "src0", src0, shape.src0);
  const Operand if_clear(core, walk, "src1", src1, shape.src1);
  map_lanes(walk, Operand(core, walk, "dst", dst, shape.dst), [&](std::int64_t repeat, int lane) {
    const Lane choice = choices.get_bit((reuses_bits ? 0 : repeat * walk.lanes()) + lane);
    const Lane chosen = (choice.bits != 0 ? if_set : if_clear).get(repeat, lane);
    return choice.unwritten != 0 ? derived(chosen.bits, choice) : chosen;
  });
}

void gather(const Local& dst, const Local& src, const Local& offsets, std::int64_t base,
            const Shape& shape, Site site) {
  Core& core = Core::enter("Gather", site);
  check_type(core.log, dst.type, k16Or32Bits);
  const View where = core.view("the offsets", offsets);
  const auto index = [&](std::int64_t i) {
    const std::int64_t byte = base + static_cast<std::int64_t>(where.need(where.get(i), i));
    if (byte % src.width != 0)
      core.log.fail(Check::alignment, "offset ", i, " is ", byte,
                    " bytes, which splits an element");
    return byte / src.width;
  };
  if (shape.form == Shape::Form::count) return permute(core, dst, src, shape.mask.length, index);
  const Walk walk(core, shape, dst.width);
  const View from = core.view("src", src);
  map_lanes(walk, Operand(core, walk, "dst", dst, shape.dst), [&](std::int64_t repeat, int lane) {
    return from.get(index(repeat * walk.lanes() + lane));
  });
}

std::uint64_t gather_mask(const Local& dst, const Local& src, Source pattern, bool counts,
                          std::int64_t count, const AscendC::GatherMaskParams& params, Site site) {
  Core& core = Core::enter("GatherMask", site);
  check_type(core.log, dst.type, k16Or32Bits);
  std::optional<View> bits;
  if (pattern.tensor != nullptr) {
    check_type(core.log, pattern.tensor->type, {src.width == 2 ? Type::uint16 : Type::uint32});
    bits.emplace(core.ub, "the pattern", *pattern.tensor);
  } else {
    core.log.check_range("the pattern", static_cast<std::int64_t>(pattern.bits), 1, 7);
  }
  const auto keeps = [&](std::int64_t repeat, std::int64_t lane) {
    if (!bits) return in_pattern(pattern.bits, lane);
    const std::int64_t bit = repeat * params.src1RepeatStride * kBlockBytes * 8 + lane;
    return bits->need(bits->get_bit(bit), bit / 8 / bits->width()) != 0;
  };

  const View to = core.view("dst", dst);
  const View from = core.view("src", src);
  const std::int64_t lanes = counts ? count : kRepeatBytes / src.width;
  const std::int64_t per_block = kBlockBytes / src.width;
  std::int64_t kept = 0;
  for (std::int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
    for (std::int64_t lane = 0; lane < lanes; ++lane) {
      const std::int64_t block =
          repeat * params.src0RepeatStride + lane / per_block * params.src0BlockStride;
      if (keeps(repeat, lane)) to.set(kept++, from.get(block * per_block + lane % per_block));
    }
  }
  core.mask = {};
  return kept;
}

void fill_blocks(const Local& dst, const Local& src, std::int64_t repeats, Strides strides,
                 Site site) {
  Core& core = Core::enter("Brcb", site);
  check_type(core.log, dst.type, k16Or32Bits);
  core.log.check_range("the number of repeats", repeats, 0, UINT8_MAX);
  const View to = core.view("dst", dst);
  const View from = core.view("src", src);
  const std::int64_t per_block = kBlockBytes / dst.width;
  for (std::int64_t i = 0; i < repeats * 8; ++i) {
    const Lane value = from.get(i);
    const std::int64_t block = i / 8 * strides.repeat + i % 8 * strides.block;
    for (std::int64_t lane = 0; lane < per_block; ++lane) to.set(block * per_block + lane, value);
  }
}

void broadcast(const Local& dst, const Local& src, int rank, const std::uint32_t* dst_shape,
               const std::uint32_t* src_shape, Site site) {
  Core& core = Core::enter("BroadCast", site);
  for (int axis = 0; axis < rank; ++axis) {
    core.log.check_range("a length of dst", dst_shape[axis], 0, core.ub.size());
    if (src_shape[axis] != 1 && src_shape[axis] != dst_shape[axis]) {
      core.log.fail(Check::usage, "axis ", axis, " cannot grow from ", src_shape[axis], " to ",
                    dst_shape[axis]);
    }
  }
  const std::int64_t columns = dst_shape[rank - 1];
  const std::int64_t src_columns = src_shape[rank - 1];
  const std::int64_t rows = rank == 2 ? dst_shape[0] : 1;
  const std::int64_t src_rows = rank == 2 ? src_shape[0] : 1;
  permute(core, dst, src, rows * columns,
          [&](std::int64_t i) { return i / columns % src_rows * src_columns + i % src_columns; });
}

void transpose(const Local& dst, const Local& src, Site site) {
  Core& core = Core::enter("Transpose", site);
  check_type(core.log, dst.type, {Type::int16, Type::uint16, Type::float16});
  permute(core, dst, src, 256, [](std::int64_t i) { return i % 16 * 16 + i / 16; });
}

void transpose_blocks(const Local (&dst)[16], const Local (&src)[16],
                      const AscendC::TransDataTo5HDParams& params, Site site) {
  Core& core = Core::enter("TransDataTo5HD", site);
  const std::int64_t width = src[0].width;
  core.log.check_range("the size of an element", width, 1, 4);
  // The source has 16 rows. Of a block of bytes, only one half takes part.
  const std::int64_t columns = width == 4 ? 8 : 16;
  const std::int64_t src_half = width == 1 && params.srcHighHalf ? 16 : 0;
  const std::int64_t dst_half = width == 1 && params.dstHighHalf ? 16 : 0;
  for (std::int64_t repeat = 0; repeat < params.repeatTimes; ++repeat) {
    Lane lanes[16 * 16];
    for (int row = 0; row < 16; ++row) {
      const View from = core.view("a source", src[row]);
      const std::int64_t first = repeat * params.srcRepStride * kBlockBytes / width + src_half;
      for (std::int64_t i = 0; i < columns; ++i) lanes[i * 16 + row] = from.get(first + i);
    }
    for (int block = 0; block < 16; ++block) {
      const View to = core.view("a destination", dst[block]);
      const std::int64_t first = repeat * params.dstRepStride * kBlockBytes / width + dst_half;
      for (std::int64_t i = 0; i < columns; ++i) to.set(first + i, lanes[block * columns + i]);
    }
  }
}

void unpad(const Local& dst, const Local& src, const AscendC::UnPadParams& params,
           const UnPadTiling& tiling, Site site) {
  Core& core = Core::enter("UnPad", site);
  check_type(core.log, dst.type, k16Or32Bits);
  core.log.check_range("leftPad", params.leftPad, 0, 0);
  core.log.check_range("rightPad", params.rightPad, 0, std::int64_t{tiling.srcWidth} - 1);
  const std::int64_t kept = tiling.srcWidth - params.rightPad;
  permute(core, dst, src, tiling.srcHeight * kept,
          [&](std::int64_t i) { return i / kept * tiling.srcWidth + i % kept; });
}

Local local_at(std::uint64_t address, Site site) {
  return Core::enter("TransDataTo5HD", site).ub.locate(address);
}

}  // namespace lanewise::ascendc::detail

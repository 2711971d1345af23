#include <algorithm>
#include <cmath>

#include "lanes.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

TypeSet types_of(Op op) {
  switch (op) {
    case Op::add:
    case Op::sub:
    case Op::mul:
    case Op::max:
    case Op::min:
      return kArithmetic;
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_not:
      return {Type::int16, Type::uint16};
    case Op::shift_left:
    case Op::shift_right:
      return {Type::int16, Type::uint16, Type::int32, Type::uint32};
    case Op::add_relu:
      return {Type::int16, Type::float16, Type::float32};
    case Op::relu:
      return {Type::int32, Type::float16, Type::float32};
    case Op::move:
      return k16Or32Bits;
    default:
      return kFloats;
  }
}

// Computes one lane. In a bit tensor, uninitialised bits share an element with valid ones, so the
// bitwise calls track each bit separately.
Lane apply(Op op, Type type, const Lane& a, const Lane& b) {
  Lane result = derived(compute(op, type, a.bits, b.bits), a, b);
  if (op == Op::move || op == Op::bit_not) result.unwritten = a.unwritten;
  if (op == Op::bit_and || op == Op::bit_or) {
    // An initialised 0 determines the result of And, and an initialised 1 that of Or.
    const std::uint64_t flip = op == Op::bit_and ? ~std::uint64_t{0} : 0;
    const std::uint64_t decided =
        ((a.bits ^ flip) & ~a.unwritten) | ((b.bits ^ flip) & ~b.unwritten);
    result.unwritten = (a.unwritten | b.unwritten) & ~decided;
  }
  return result;
}

// These calls may accumulate, by reading from src1 what an earlier repeat wrote to dst.
bool may_reread_src1(Op op, const Shape& shape) {
  return (op == Op::add || op == Op::sub || op == Op::mul || op == Op::max || op == Op::min) &&
         (shape.dst.repeat == 0 || shape.src1.repeat == 0);
}

constexpr unsigned bit(RoundMode mode) { return 1U << static_cast<int>(mode); }

// Returns a bit for each rounding mode in which the 910B can cast between the two types.
unsigned cast_modes(Type from, Type to) {
  using enum Type;
  constexpr unsigned kNone = bit(RoundMode::CAST_NONE);
  constexpr unsigned kFive = bit(RoundMode::CAST_RINT) | bit(RoundMode::CAST_FLOOR) |
                             bit(RoundMode::CAST_CEIL) | bit(RoundMode::CAST_ROUND) |
                             bit(RoundMode::CAST_TRUNC);
  struct Rule {
    TypeSet from;
    TypeSet to;
    unsigned modes;
  };
  static constexpr Rule kRules[] = {
      {{float32}, {float32, int16, int32, int64, bfloat16}, kFive},
      {{float32}, {float16}, kFive | kNone | bit(RoundMode::CAST_ODD)},
      {{float16, bfloat16, int16}, {float32}, kNone},
      {{float16}, {int16, int32}, kFive},
      {{float16}, {int4, int8, uint8}, kFive | kNone},
      {{bfloat16}, {int32}, kFive},
      {{int4, int8, uint8}, {float16}, kNone},
      {{int16}, {float16}, kFive | kNone},
      {{int32}, {float32}, kFive | kNone},
      {{int32}, {int16, int64}, kNone},
      {{int64}, {int32}, kNone},
      {{int64}, {float32}, kFive},
  };
  for (const Rule& rule : kRules) {
    if (rule.from.has(from) && rule.to.has(to)) return rule.modes;
  }
  return 0;
}

void check_cast(Log& log, Type from, Type to, RoundMode mode) {
  constexpr const char* kNames[] = {"CAST_NONE",  "CAST_RINT",  "CAST_FLOOR", "CAST_CEIL",
                                    "CAST_ROUND", "CAST_TRUNC", "CAST_ODD"};
  log.check_range("the rounding mode", static_cast<int>(mode), 0, std::ssize(kNames) - 1);
  const unsigned modes = cast_modes(from, to);
  if ((modes & bit(mode)) != 0) return;
  log.fail(Check::unsupported, "the chip has no cast from ", name_of(from), " to ", name_of(to),
           modes == 0 ? "" : " in ", modes == 0 ? "" : kNames[static_cast<int>(mode)]);
}

// Two int4b_t share a byte, with the first in its low bits.
void cast_packed(Core& core, const Local& dst, const Local& src, RoundMode mode,
                 const Shape& shape) {
  if (shape.form != Shape::Form::count)
    core.log.fail(Check::unsupported, "Lanewise casts int4b_t only with a count");
  const std::int64_t count = shape.mask.length;
  if (count % 2 != 0)
    core.log.fail(Check::alignment, "count is ", count, ", which splits a byte of int4b_t");
  const View out = core.view("dst", dst);
  const View in = core.view("src", src);
  const auto converted = [&](const Lane& lane, int shift) {
    return derived(convert_bits(dst.type, src.type, lane.bits >> shift, mode), lane);
  };
  for (std::int64_t i = 0; i < count / 2; ++i) {
    if (src.type == Type::int4) {
      const Lane pair = in.get(i);
      out.set(2 * i, converted(pair, 0));
      out.set(2 * i + 1, converted(pair, 4));
    } else {
      const Lane low = converted(in.get(2 * i), 0);
      const Lane high = converted(in.get(2 * i + 1), 0);
      out.set(i, derived((low.bits & 15) | high.bits << 4, low, high));
    }
  }
  core.mask = {};
}

}  // namespace

void elementwise(const char* name, Op op, const Local& dst, Source src0, Source src1,
                 const Shape& shape, Site site) {
  Core& core = Core::enter(name, site);
  const Type type = dst.type;
  check_type(core.log, type, types_of(op));
  if (op == Op::shift_left || op == Op::shift_right)
    core.log.check_range("the shift", to_integer(type, src1.bits), 0, dst.width * 8);
  const Type source_type = src0.tensor != nullptr ? src0.tensor->type : type;
  const bool accumulates = op == Op::axpy;
  if (accumulates)
    check_type(core.log, source_type, type == Type::float32 ? kFloats : TypeSet{type});
  const Walk walk(core, shape, dst.width);
  const Operand out(core, walk, "dst", dst, shape.dst);
  const Operand first(core, walk, src1.tensor != nullptr ? "src0" : "src", src0, shape.src0);
  const Operand second(core, walk, "src1", src1, shape.src1);
  first.check_not_overtaken(core, walk, out);
  if (!may_reread_src1(op, shape)) second.check_not_overtaken(core, walk, out);
  map_lanes(walk, out, [&](std::int64_t repeat, int lane) {
    const Lane a = first.get(repeat, lane);
    const Lane b = second.get(repeat, lane);
    if (!accumulates) return apply(op, type, a, b);
    const Lane product =
        derived(encode(type, decode(source_type, a.bits) * decode(source_type, b.bits)), a, b);
    return apply(Op::add, type, product, out.get(repeat, lane));
  });
}

void cast(const Local& dst, Source src, RoundMode mode, const Shape& shape, Site site) {
  Core& core = Core::enter("Cast", site);
  const Type from = src.tensor->type;
  check_cast(core.log, from, dst.type, mode);
  if (from == Type::int4 || dst.type == Type::int4)
    return cast_packed(core, dst, *src.tensor, mode, shape);
  const Walk walk(core, shape, std::max(dst.width, src.tensor->width));
  const Operand out(core, walk, "dst", dst, shape.dst);
  const Operand in(core, walk, "src", src, shape.src0);
  in.check_not_overtaken(core, walk, out);
  map_lanes(walk, out, [&](std::int64_t repeat, int lane) {
    const Lane value = in.get(repeat, lane);
    if (dst.type == Type::uint8 && value.unwritten == 0 && decode(from, value.bits) < 0) {
      core.log.fail(Check::usage, "a negative value cannot be cast to uint8_t");
    }
    return derived(convert_bits(dst.type, from, value.bits, mode), value);
  });
}

std::uint64_t cast_scalar(Type to, Type from, std::uint64_t bits, RoundMode mode, Site site) {
  check_cast(Core::enter("ScalarCast", site).log, from, to, mode);
  return convert_bits(to, from, bits, mode);
}

void swiglu(const Local& dst, const Local& src0, const Local& src1, float beta, std::int64_t count,
            Site site) {
  Core& core = Core::enter("SwiGLU", site);
  check_type(core.log, dst.type, kFloats);
  const Walk walk(core, counted(count), dst.width);
  const Operand values(core, walk, "src0", src0, {});
  const Operand gates(core, walk, "src1", src1, {});
  map_lanes(walk, Operand(core, walk, "dst", dst, {}), [&](std::int64_t repeat, int lane) {
    const Lane value = values.get(repeat, lane);
    const Lane gate = gates.get(repeat, lane);
    const double x = decode(dst.type, gate.bits);
    return derived(encode(dst.type, decode(dst.type, value.bits) * x / (1 + std::exp(-beta * x))),
                   value, gate);
  });
}

void progression(const char* name, const Local& dst, std::uint64_t first, std::uint64_t step,
                 const Shape& shape, Site site) {
  Core& core = Core::enter(name, site);
  const Type type = dst.type;
  check_type(core.log, type, kArithmetic);
  const Walk walk(core, shape, dst.width);
  map_lanes(walk, Operand(core, walk, "dst", dst, shape.dst), [&](std::int64_t repeat, int lane) {
    const std::int64_t i = repeat * walk.lanes() + lane;
    return Lane{is_float(type) ? encode(type, decode(type, first) +
                                                  static_cast<double>(i) * decode(type, step))
                               : first + i * step};
  });
}

}  // namespace lanewise::ascendc::detail

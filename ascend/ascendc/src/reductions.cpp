#include "lanewise/ascendc/reductions.h"

#include <algorithm>

#include "lanes.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

// A sum of half values saturates at the largest finite half.
Lane add(Type type, const Lane& a, const Lane& b) {
  const double sum = decode(type, a.bits) + decode(type, b.bits);
  return derived(encode(type, type == Type::float16 ? std::clamp(sum, -65504.0, 65504.0) : sum), a,
                 b);
}

// Adds neighbours, then neighbouring sums, and so on.
Lane sum_pairwise(Type type, std::vector<Lane> terms) {
  for (std::size_t step = 1; step < terms.size(); step *= 2) {
    for (std::size_t i = 0; i + step < terms.size(); i += 2 * step)
      terms[i] = add(type, terms[i], terms[i + step]);
  }
  return terms.empty() ? Lane{} : terms[0];
}

// Holds the reduction of some lanes. For a maximum or minimum, `index` is the first lane with that
// value.
struct Part {
  Lane value;
  std::int64_t index = -1;  // It stays negative if no lane takes part.

  void offer(Op op, Type type, const Lane& other, std::int64_t other_index) {
    const double gain = decode(type, other.bits) - decode(type, value.bits);
    const bool wins = index < 0 || (op == Op::max ? gain > 0 : gain < 0);
    if (wins) index = other_index;
    value = derived(wins ? other.bits : value.bits, value, other);
  }
};

// Reduces each run of `bytes`: a repeat or a block. Indices count from the start of the run.
std::vector<Part> reduce_each(Core& core, Op op, const Local& src, const Shape& shape,
                              std::int64_t bytes = kRepeatBytes) {
  check_type(core.log, src.type, kFloats);
  const Walk walk(core, shape, src.width);
  const Operand in(core, walk, "src", src, shape.src0);
  const auto length = static_cast<int>(bytes / src.width);
  std::vector<Part> parts;
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    for (int first = 0; first < walk.lanes(); first += length) {
      Part& part = parts.emplace_back();
      std::vector<Lane> terms(length);
      for (int i = 0; i < length; ++i) {
        if (!walk.enabled(repeat, first + i)) continue;
        terms[i] = in.get(repeat, first + i);
        part.offer(op, src.type, terms[i], i);
      }
      if (op == Op::add) part.value = sum_pairwise(src.type, std::move(terms));
    }
  }
  return parts;
}

std::vector<Lane> sum_each_repeat(Core& core, const Local& src, const Shape& shape) {
  std::vector<Lane> sums;
  for (const Part& part : reduce_each(core, Op::add, src, shape)) sums.push_back(part.value);
  return sums;
}

}  // namespace

void reduce_sum(const Local& dst, Source src, const Shape& shape, Site site) {
  Core& core = Core::enter("ReduceSum", site);
  const std::vector<Lane> sums = sum_each_repeat(core, *src.tensor, shape);
  Lane total;
  if (shape.form == Shape::Form::count) {
    for (const Lane& sum : sums) total = add(dst.type, total, sum);
  } else {
    total = sum_pairwise(dst.type, sums);
  }
  core.view("dst", dst, dst.width).set(0, total);
}

void reduce_parts(const char* name, Op op, bool by_block, const Local& dst, Source src,
                  AscendC::ReduceOrder order, const Shape& shape, Site site) {
  using enum AscendC::ReduceOrder;
  Core& core = Core::enter(name, site);
  const std::vector<Part> parts =
      reduce_each(core, op, *src.tensor, shape, by_block ? kBlockBytes : kRepeatBytes);
  const std::int64_t per_repeat = by_block ? kRepeatBytes / kBlockBytes : 1;
  const std::int64_t fields = order == ORDER_ONLY_VALUE ? 1 : 2;
  const View out = core.view("dst", dst, per_repeat * fields * dst.width);
  for (std::int64_t i = 0; i < std::ssize(parts); ++i) {
    const auto& [value, index] = parts[i];
    if (index < 0) continue;
    const std::int64_t at =
        (i / per_repeat * shape.dst.repeat * per_repeat + i % per_repeat) * fields;
    out.set(order == ORDER_INDEX_VALUE ? at + 1 : at, value);
    if (fields == 2) out.set(order == ORDER_INDEX_VALUE ? at : at + 1, derived(index, value));
  }
}

void sum_rows(const Local& dst, const Local& src, const AscendC::SumParams& params, Site site) {
  Core& core = Core::enter("Sum", site);
  core.log.check_range("n", params.n, 1, params.inner);
  const View out = core.view("dst", dst);
  Local row = src;
  for (std::int64_t i = 0; i < params.outter; ++i) {
    out.set(i, sum_pairwise(src.type, sum_each_repeat(core, row, counted(params.n))));
    row.offset += std::int64_t{params.inner} * src.width;
  }
}

void reduce_extreme(Op op, const Local& dst, Source src, bool with_index, const Shape& shape,
                    Site site) {
  Core& core = Core::enter(op == Op::max ? "ReduceMax" : "ReduceMin", site);
  Part best;
  std::int64_t first = 0;
  for (const Part& part : reduce_each(core, op, *src.tensor, shape)) {
    if (part.index >= 0) best.offer(op, dst.type, part.value, first + part.index);
    first += kRepeatBytes / dst.width;
  }
  if (best.index < 0) core.log.fail(Check::usage, "no element takes part");
  const View out = core.view("dst", dst, 2 * dst.width);
  out.set(0, best.value);
  if (with_index) out.set(1, derived(best.index, best.value));
}

}  // namespace lanewise::ascendc::detail

#include "lanewise/ascendc/reductions.h"

#include <algorithm>

#include "lanes.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

// Sums of halves stop at the largest one.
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

std::vector<Lane> sum_each_repeat(Core& core, const Local& src, const Shape& shape) {
  check_type(core.log, src.type, kFloats);
  const Walk walk(core, shape, src.width);
  const Operand in(core, walk, "src", src, shape.src0);
  std::vector<Lane> sums;
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    std::vector<Lane> terms(walk.lanes());
    for (int lane = 0; lane < walk.lanes(); ++lane) {
      if (walk.enabled(repeat, lane)) terms[lane] = in.get(repeat, lane);
    }
    sums.push_back(sum_pairwise(src.type, std::move(terms)));
  }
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

void sum_repeats(const Local& dst, Source src, const Shape& shape, Site site) {
  Core& core = Core::enter("WholeReduceSum", site);
  const std::vector<Lane> sums = sum_each_repeat(core, *src.tensor, shape);
  const View out = core.view("dst", dst, dst.width);
  for (std::int64_t i = 0; i < std::ssize(sums); ++i) out.set(i * shape.dst.repeat, sums[i]);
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

void reduce_extreme(bool is_max, const Local& dst, Source src, bool with_index, const Shape& shape,
                    Site site) {
  Core& core = Core::enter(is_max ? "ReduceMax" : "ReduceMin", site);
  const Type type = dst.type;
  check_type(core.log, type, kFloats);
  const Walk walk(core, shape, dst.width);
  const Operand in(core, walk, "src", src, shape.src0);
  const View out = core.view("dst", dst, 2 * dst.width);
  Lane best;
  std::int64_t best_index = -1;
  for (std::int64_t repeat = 0; repeat < walk.repeats(); ++repeat) {
    for (int lane = 0; lane < walk.lanes(); ++lane) {
      if (!walk.enabled(repeat, lane)) continue;
      const Lane value = in.get(repeat, lane);
      const double gain = decode(type, value.bits) - decode(type, best.bits);
      const bool wins = best_index < 0 || (is_max ? gain > 0 : gain < 0);
      if (wins) best_index = repeat * walk.lanes() + lane;
      best = derived(wins ? value.bits : best.bits, best, value);
    }
  }
  if (best_index < 0) core.log.fail(Check::usage, "no element takes part");
  out.set(0, best);
  if (with_index) out.set(1, derived(best_index, best));
}

}  // namespace lanewise::ascendc::detail

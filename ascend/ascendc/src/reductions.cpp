#include "lanewise/ascendc/reductions.h"

#include <algorithm>
#include <cmath>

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

// An NPU keeps `fields` elements for each repeat in the scratch tensor.
void use_scratch(Core& core, const Local& scratch, std::int64_t repeats, int fields) {
  core.view("the scratch tensor", scratch, scratch.width)
      .write(0, repeats * fields * scratch.width);
}

}  // namespace

void reduce_sum(const Local& dst, Source src, const Local& scratch, const Shape& shape, Site site) {
  Core& core = Core::enter("ReduceSum", site);
  const std::vector<Lane> sums = sum_each_repeat(core, *src.tensor, shape);
  use_scratch(core, scratch, std::ssize(sums), 1);
  Lane total;
  if (shape.form == Shape::Form::count) {
    for (const Lane& sum : sums) total = add(dst.type, total, sum);
  } else {
    total = sum_pairwise(dst.type, sums);
  }
  core.view("dst", dst, dst.width).set(0, total);
}

void reduce_parts(const char* name, Op op, std::int64_t part_bytes, const Local& dst, Source src,
                  AscendC::ReduceOrder order, const Shape& shape, Site site) {
  using enum AscendC::ReduceOrder;
  Core& core = Core::enter(name, site);
  const std::vector<Part> parts = reduce_each(core, op, *src.tensor, shape, part_bytes);
  const std::int64_t per_repeat = kRepeatBytes / part_bytes;
  const std::int64_t fields = order == ORDER_ONLY_VALUE ? 1 : 2;
  const View out = core.view("dst", dst, std::min(kBlockBytes, per_repeat * fields * dst.width));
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

void reduce_extreme(Op op, const Local& dst, Source src, const Local& scratch, bool with_index,
                    const Shape& shape, Site site) {
  Core& core = Core::enter(op == Op::max ? "ReduceMax" : "ReduceMin", site);
  Part best;
  std::int64_t first = 0;
  for (const Part& part : reduce_each(core, op, *src.tensor, shape)) {
    if (part.index >= 0) best.offer(op, dst.type, part.value, first + part.index);
    first += kRepeatBytes / dst.width;
  }
  use_scratch(core, scratch, first * dst.width / kRepeatBytes, 2);
  if (best.index < 0) core.log.fail(Check::usage, "no element takes part");
  const View out = core.view("dst", dst, 2 * dst.width);
  out.set(0, best.value);
  if (with_index) out.set(1, derived(best.index, best.value));
}

void softmax(const Local& dst, const Local* sums, const Local* maxima, const Local& src,
             const AscendC::SoftMaxShapeInfo& shape, Site site) {
  Core& core = Core::enter("SoftMax", site);
  check_type(core.log, src.type, kFloats);
  core.log.check_range("srcK", shape.srcK, 1, core.ub.size());
  core.log.check_range("oriSrcK", shape.oriSrcK, 1, shape.srcK);
  const View in = core.view("src", src);
  const View out = core.view("dst", dst);
  std::vector<double> terms(shape.oriSrcK);
  for (std::int64_t row = 0; row < shape.srcM; ++row) {
    Lane marks;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Lane lane = in.get(row * shape.srcK + static_cast<std::int64_t>(i));
      terms[i] = decode(src.type, lane.bits);
      marks = derived(0, marks, lane);
    }
    const double peak = *std::max_element(terms.begin(), terms.end());
    double sum = 0;
    for (double& term : terms) sum += term = std::exp(term - peak);
    for (std::int64_t i = 0; i < shape.srcK; ++i) {
      out.set(row * shape.srcK + i,
              derived(encode(dst.type, i < shape.oriSrcK ? terms[i] / sum : 0), marks));
    }
    // A row's sum and maximum each fill a block.
    for (const auto& [tensor, value] : {std::pair(sums, sum), std::pair(maxima, peak)}) {
      if (tensor == nullptr) continue;
      const View view = core.view("the sums or maxima", *tensor);
      for (std::int64_t at = 0; at < kBlockBytes; at += tensor->width)
        view.store(row * kBlockBytes + at, tensor->width,
                   derived(encode(tensor->type, value), marks));
    }
  }
}

void cumulative_sum(const Local& dst, const Local& last_row, const Local& src,
                    const AscendC::CumSumInfo& shape, const AscendC::CumSumConfig& config,
                    Site site) {
  Core& core = Core::enter("CumSum", site);
  check_type(core.log, src.type, kFloats);
  const std::int64_t columns = shape.inner;
  core.log.check_range("outter", shape.outter, 1, core.ub.size());
  core.log.check_range("inner", columns, 1, core.ub.size());
  if (columns * src.width % kBlockBytes != 0)
    core.log.fail(Check::alignment, "a row is no multiple of 32 bytes");
  const View in = core.view("src", src);
  const View out = core.view("dst", dst);
  std::vector<Lane> sums(columns);  // They are kept as floats.
  for (std::int64_t i = 0; i < shape.outter * columns; ++i) {
    const std::int64_t column = i % columns;
    const Lane term = in.get(i);
    const Lane before = !config.isLastAxis ? sums[column] : column > 0 ? sums[column - 1] : Lane{};
    sums[column] = add(Type::float32, before,
                       derived(encode(Type::float32, decode(src.type, term.bits)), term));
    out.set(i, derived(encode(dst.type, decode(Type::float32, sums[column].bits)), sums[column]));
  }
  if (!config.outputLastRow) return;
  const View last = core.view("the last row", last_row);
  for (std::int64_t i = 0; i < columns; ++i) last.set(i, out.get((shape.outter - 1) * columns + i));
}

}  // namespace lanewise::ascendc::detail

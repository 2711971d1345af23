// This file computes segment_reduce and its gradient on a GPU. As `count` fixes every shape, only
// an integer sum waits for the stream, to learn whether it fits its dtype.

#include "grouping/cuda_keys.h"
#include "grouping/cuda_reduce.h"
#include "grouping/ranks.h"
#include "grouping/rows.h"
#include "point_ops/segment/backend.h"

namespace lanewise::detail::gpu {
namespace {

// The mode groups one column's rows by id and value, in sorted order. Each group then casts a
// ballot, which is its inverted size above its number. The atomic minimum of a segment's ballots
// thus names its largest group, and the first among equals.
constexpr std::uint64_t kNoBallot = ~std::uint64_t{0};

struct IdAndValue {
  IdKey id;
  Matrix values;
  std::int64_t column;
  Ranking ranking;

  LANEWISE_DEVICE bool operator()(std::int64_t row, Key& key) const {
    const bool has_key = id(row, key);
    key = {key.minor, ranking.rank(values.bits(row, column))};
    return has_key;
  }
};

struct Vote {
  IdKey id;
  GroupList groups;
  std::uint64_t* ballots;

  LANEWISE_DEVICE void operator()(std::int64_t group) const {
    Key key;
    if (group >= groups.size() || !id(groups.leader(group), key)) return;
    const std::uint64_t fewness = ~groups.members[group].count;
    lower_to(ballots + key.minor, fewness << 32 | static_cast<std::uint64_t>(group));
  }
};

struct WriteMode {
  IdAndValue in;
  GroupList groups;
  const std::uint64_t* ballots;
  std::int64_t rows;
  std::int64_t columns;
  Output out;
  std::int64_t* holders;

  LANEWISE_DEVICE void operator()(std::int64_t segment) const {
    std::int64_t row = rows;
    std::uint64_t bits = 0;
    if (ballots[segment] != kNoBallot) {
      row = groups.leader(static_cast<std::uint32_t>(ballots[segment]));
      bits = in.ranking.bits(in.ranking.rank(in.values.bits(row, in.column)));
    }
    if (out.data != nullptr) out.set_bits(segment * columns + in.column, bits);
    if (holders != nullptr) holders[segment * columns + in.column] = row;
  }
};

void find_modes(const Queue& queue, const SegmentCall& call, Reduced out) {
  const DType dtype = call.values.dtype();
  const std::int64_t rows = call.ids.size();
  const std::int64_t columns = call.values.shape()[1];
  const Key largest{static_cast<std::uint64_t>(call.count - 1),
                    ~std::uint64_t{0} >> (64 - 8 * size_of(dtype))};
  OwnedGroups groups(queue, {rows, largest, Numbering::sorted});
  const Tensor memory =
      allocate_on(queue.op, queue.device, DType::int64, {call.count}, queue.context);
  auto* const ballots = static_cast<std::uint64_t*>(memory.data());
  for (std::int64_t column = 0; column < columns; ++column) {
    const IdAndValue in{
        {Matrix(call.ids), call.count}, Matrix(call.values), column, Ranking(dtype)};
    groups->find(in);
    fill_bytes(queue, ballots, 0xFF, call.count * std::int64_t{sizeof kNoBallot});
    for_each_thread(queue, groups->list().most, Vote{in.id, groups->list(), ballots});
    for_each_thread(
        queue, call.count,
        WriteMode{in, groups->list(), ballots, rows, columns, {out.values, dtype}, out.holders});
  }
}

void sum_integers_or_refuse(const Queue& queue, const SegmentCall& call, const GroupList& groups,
                            void* out) {
  const Tensor memory = allocate_on(queue.op, queue.device, DType::int64, {1}, queue.context);
  auto* const first_overflow = static_cast<std::uint64_t*>(memory.data());
  fill_bytes(queue, first_overflow, 0xFF, sizeof *first_overflow);
  reduce_groups(queue, groups, call.values, Reduce::sum, {out, nullptr, first_overflow});
  const auto index = static_cast<std::int64_t>(read_back(queue, first_overflow));
  if (index >= 0) refuse_sum(call, index / call.values.shape()[1]);
}

template <class Real>
struct SpreadGradient {
  IdKey id;
  Matrix grad;
  std::int64_t columns;
  const Members* members;  // This is set for a mean, whose gradient the rows share equally.
  // This is set for min, max and mode, whose gradient goes to one row.
  const std::int64_t* holders;
  Output out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t row = index / columns;
    const std::int64_t column = index - row * columns;
    Key key;
    Real share = 0;
    if (id(row, key) && (holders == nullptr || holders[key.minor * columns + column] == row)) {
      share = grad.value<Real>(static_cast<std::int64_t>(key.minor), column);
      if (members != nullptr) share /= static_cast<Real>(members[key.minor].count);
    }
    out.set(index, share);
  }
};

}  // namespace

void segment_reduce(const Queue& queue, const SegmentCall& call, void* out, std::int64_t* holders) {
  if (call.count == 0 || call.values.shape()[1] == 0) return check_ids(queue, call.ids, call.count);
  if (call.reduce == Reduce::mode) return find_modes(queue, call, {out, holders});
  OwnedGroups groups = group_by_id(queue, call.ids, call.count);
  if (call.reduce == Reduce::sum && !is_float(call.values.dtype()) && !is_capturing(queue)) {
    return sum_integers_or_refuse(queue, call, groups->list(), out);
  }
  reduce_groups(queue, groups->list(), call.values, call.reduce, {out, holders});
}

void segment_reduce_backward(const Queue& queue, const SegmentCall& call, const TensorView& grad,
                             void* out) {
  if (call.values.size() == 0) return check_ids(queue, call.ids, call.count);
  std::optional<OwnedGroups> groups;
  std::optional<Tensor> memory;
  const Members* members = nullptr;
  std::int64_t* holders = nullptr;
  if (call.reduce == Reduce::mean && call.count > 0) {
    members = groups.emplace(group_by_id(queue, call.ids, call.count))->list().members;
  } else if (call.reduce != Reduce::sum) {
    memory = allocate_on(queue.op, queue.device, DType::int64, grad.shape(), queue.context);
    holders = static_cast<std::int64_t*>(memory->data());
    segment_reduce(queue, call, nullptr, holders);
  }
  with_wide_type(grad.dtype(), [&]<class Real>(Real) {
    for_each_thread(queue, call.values.size(),
                    SpreadGradient<Real>{{Matrix(call.ids), call.count},
                                         Matrix(grad),
                                         grad.shape()[1],
                                         members,
                                         holders,
                                         {out, grad.dtype()}});
  });
}

}  // namespace lanewise::detail::gpu

// This file computes segment_reduce and its gradient on the CPU.

#include <algorithm>
#include <optional>

#include "core/isa.h"
#include "core/parallel.h"
#include "grouping/rows.h"
#include "grouping/segments.h"
#include "point_ops/segment/backend.h"

namespace lanewise::detail {
namespace {

// Holds the rows of a call, grouped by their ids.
struct Grouped {
  Grouped(const SegmentCall& call, std::int64_t row_bytes, const Context& context)
      : isa(resolve_isa(call.op, context)),
        threads(plan_threads(call.op, context, call.ids.size() * (16 + row_bytes))),
        segments(call.op, call.ids_name, call.ids, call.count, row_bytes + 4, row_bytes, isa,
                 threads),
        counts(DType::int32, {call.count}) {}

  void reduce(const SegmentCall& call, void* out, std::int64_t* holders) const {
    std::atomic<std::int64_t> first_overflow = call.count;
    reduce_groups(segments.groups(), call.values, call.reduce,
                  {out, counts.data_as<std::int32_t>(), holders, &first_overflow}, isa, threads);
    if (first_overflow < call.count) refuse_sum(call, first_overflow);
  }

  Isa isa;
  int threads;
  Segments segments;
  Tensor counts;
};

std::int64_t wide_row_bytes(const TensorView& values) {
  return values.shape()[1] * size_of(wide_dtype(values.dtype()));
}

// Says which part of a segment's gradient goes to each of its rows. With neither array, all of it
// does.
struct Shares {
  const std::int32_t* counts = nullptr;
  const std::int64_t* holders = nullptr;
};

template <class T>
void spread_gradient(const RowView grad, const TensorView& ids, Shares shares, std::int64_t begin,
                     std::int64_t end, T* __restrict out) {
  using Holder = std::conditional_t<sizeof(T) == 4, std::int32_t, std::int64_t>;
  const std::int64_t columns = grad.columns;
  const auto* const id_data = static_cast<const std::byte*>(ids.data());
  const std::int64_t id_stride = ids.byte_strides()[0];
  for (std::int64_t row = begin; row < end; ++row, out += columns) {
    const std::int64_t id = load_index(id_data + row * id_stride, ids.dtype());
    if (id < 0 || id >= grad.count) {
      std::fill_n(out, columns, T{0});
    } else if (shares.holders != nullptr) {
      const std::int64_t* const holder = shares.holders + id * columns;
      for (std::int64_t c = 0; c < columns; ++c) {
        const T value = load_unaligned<T>(grad[id], c);
        out[c] = static_cast<Holder>(holder[c]) == static_cast<Holder>(row) ? value : T{0};
      }
    } else if (shares.counts != nullptr) {
      const auto divisor = static_cast<T>(shares.counts[id]);
      for (std::int64_t c = 0; c < columns; ++c) out[c] = load_unaligned<T>(grad[id], c) / divisor;
    } else {
      std::memcpy(out, grad[id], columns * sizeof(T));
    }
  }
}

}  // namespace

void cpu::segment_reduce(const SegmentCall& call, void* out, std::int64_t* holders,
                         const Context& context) {
  resolve_isa(call.op, context);
  const int threads = plan_threads(call.op, context, call.ids.size() * 24);
  if (reduce_column(call.values, call.ids, call.count, call.reduce, out, threads)) return;
  Grouped(call, wide_row_bytes(call.values), context).reduce(call, out, holders);
}

void cpu::segment_reduce_backward(const SegmentCall& call, const TensorView& grad, void* out,
                                  const Context& context) {
  const DType dtype = grad.dtype();
  const bool selects = call.reduce != Reduce::sum && call.reduce != Reduce::mean;
  const Grouped grouped(call, selects ? wide_row_bytes(grad) : 0, context);
  Shares shares;
  std::optional<Tensor> holders;
  if (selects) {
    auto* const rows = holders.emplace(DType::int64, grad.shape()).data_as<std::int64_t>();
    grouped.reduce(call, Tensor(dtype, grad.shape()).data(), rows);
    shares.holders = rows;
  } else if (call.reduce == Reduce::mean) {
    auto* const counts = grouped.counts.data_as<std::int32_t>();
    grouped.segments.groups().for_each_tile(
        grouped.threads, [=](const GroupTile& tile) { tile.count_members(counts); });
    shares.counts = counts;
  }
  const Rows rows(grad, wide_dtype(dtype), grouped.isa, grouped.threads);
  const std::int64_t row_bytes = rows.columns * size_of(dtype);
  for_each_row_run(call.op, context, call.ids.size(), row_bytes, [&](auto begin, auto end) {
    void* const run = static_cast<std::byte*>(out) + begin * row_bytes;
    const auto wide = dtype != rows.dtype ? allocate((end - begin) * rows.row_bytes()) : nullptr;
    with_wide_type(dtype, [&]<class T>(T) {
      spread_gradient(rows, call.ids, shares, begin, end, static_cast<T*>(wide ? wide.get() : run));
    });
    if (wide)
      convert(wide.get(), rows.dtype, (end - begin) * rows.columns, run, dtype, grouped.isa);
  });
}

}  // namespace lanewise::detail

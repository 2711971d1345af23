#include "grouping/segments.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"
#include "core/float_environment.h"
#include "core/machine.h"
#include "grouping/block_sums.h"
#include "grouping/reduce.h"
#include "grouping/reduce_scalar.h"

namespace lanewise::detail {
namespace {

// Returns whether every id is below `count`. Those that are not become -1, like the negative ones.
template <class Id>
bool read_ids(const std::byte* from, std::int64_t stride, std::int64_t size, std::int64_t count,
              std::int32_t* __restrict to) {
  // The signs of these differences answer both questions, with instructions that SSE2 has.
  using Bits = std::make_unsigned_t<Id>;
  constexpr int kSign = 8 * sizeof(Id) - 1;
  Bits too_large = 0;
  const auto read = [&](std::int64_t step) {
    for (std::int64_t i = 0; i < size; ++i) {
      const auto id = load_unaligned<Bits>(from + i * step);
      const Bits room = static_cast<Bits>(count - 1) - id;
      too_large |= room & ~id;
      to[i] = static_cast<std::int32_t>(id | (Bits{0} - ((id | room) >> kSign)));
    }
  };
  stride == sizeof(Id) ? read(sizeof(Id)) : read(stride);
  return too_large >> kSign == 0;
}

template <class T>
bool sum_column(const TensorView& values, const TensorView& ids, std::int64_t count, bool mean,
                T* out) {
  // Each array's first entry takes the rows that are skipped. The loop touches only the first two.
  const std::int64_t size = ids.size();
  T* sums = nullptr;
  std::uint8_t* open = nullptr;     // rows in the open block
  std::uint32_t* closed = nullptr;  // rows in the closed blocks
  Reduction::Levels levels{};
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    sums = layout.take<T>(count + 1);
    open = layout.take<std::uint8_t>(count + 1);
    closed = layout.take<std::uint32_t>(count + 1);
    levels = {layout.take<std::uint32_t>(count + 1), layout.take<std::uint32_t>(size / kSumBlock),
              layout.take<std::byte>(size / kSumBlock * sizeof(T)), sizeof(T), 0};
  });
  std::fill_n(sums, count + 1, T{0});
  std::fill_n(open, count + 1, 0);
  std::fill_n(closed, count + 1, 0);
  const std::int64_t id_stride = ids.byte_strides()[0];
  const std::int64_t stride = values.byte_strides()[0];
  const auto* id = static_cast<const std::byte*>(ids.data());
  const auto* value = static_cast<const std::byte*>(values.data());
  auto add_rows = [=, &levels]<class Id>(Id) mutable {
    for (std::int64_t row = 0; row < size; ++row, id += id_stride, value += stride) {
      const std::int64_t group = std::max<std::int64_t>(load_unaligned<Id>(id), -1);
      if (group >= count) return false;
      const std::int64_t i = group + 1;
      std::uint8_t taken = open[i];
      if (taken == kSumBlock) [[unlikely]] {
        close_block(levels, i, closed[i] += kSumBlock, 1, &sums[i]);
        taken = 0;
      }
      sums[i] += load_unaligned<T>(value);
      open[i] = taken + 1;
    }
    return true;
  };
  if (!(ids.dtype() == DType::int32 ? add_rows(std::int32_t{}) : add_rows(std::int64_t{})))
    return false;
  for (std::int64_t i = 1; i <= count; ++i) {
    const std::uint32_t rows = closed[i] + open[i];
    if (closed[i] != 0) add_closed_blocks(levels, i, rows, 1, &sums[i]);
    out[i - 1] = mean ? sums[i] / static_cast<T>(std::max(rows, 1U)) : sums[i];
  }
  return true;
}

}  // namespace

bool reduce_column(const TensorView& values, const TensorView& ids, std::int64_t count,
                   Reduce reduce, void* out, int threads) {
  const bool mean = reduce == Reduce::mean;
  if (values.shape()[1] != 1 || (!mean && reduce != Reduce::sum)) return false;
  if (threads > 2 || 2 * count * size_of(values.dtype()) > cache_sizes().last_level / 4)
    return false;
  const DefaultFloatEnvironment environment;
  if (values.dtype() == DType::float32) {
    return sum_column(values, ids, count, mean, static_cast<float*>(out));
  }
  return values.dtype() == DType::float64 &&
         sum_column(values, ids, count, mean, static_cast<double*>(out));
}

Segments::Segments(const char* op, const char* name, const TensorView& ids, std::int64_t count,
                   std::int64_t group_bytes, std::int64_t row_bytes, Isa isa, int threads) {
  const std::array extent{std::max<std::int64_t>(count, 1)};
  groups_ = OwnedGroups({KeyLayout(extent), ids.size(), threads, Lookup::none}, isa);
  const auto* const data = static_cast<const std::byte*>(ids.data());
  const std::int64_t stride = ids.byte_strides()[0];
  const auto read = ids.dtype() == DType::int32 ? read_ids<std::int32_t> : read_ids<std::int64_t>;
  std::atomic<bool> valid = true;
  groups_->adopt(
      [&](std::int64_t first, std::int64_t size, CellBlock& block) {
        if (!read(data + first * stride, stride, size, count, block.axis[0].data())) valid = false;
      },
      threads);
  for (std::int64_t i = 0; !valid && i < ids.size(); ++i) {
    if (const std::int64_t id = load_index(data + i * stride, ids.dtype()); id >= count) {
      fail_value(op, Name(name, i), " is ", id, ", expected less than the ", count, " segments");
    }
  }
  groups_->number(count, group_bytes, row_bytes, threads);
}

void reduce_groups(const Groups& groups, const TensorView& values, Reduce reduce, Reduced out,
                   Isa isa, int threads, DType precision) {
  const DType dtype = values.dtype();
  if (!is_float(dtype) || reduce == Reduce::mode) {
    return reduce_scalar(groups, Rows(values, dtype, isa, threads), reduce, out, threads);
  }
  const Rows rows(values, wide_dtype(dtype), isa, threads);
  Reduction reduction;
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    reduction =
        Reduction(rows, groups.count(), kMostRows, reduce, dtype, layout, {precision, out.holders});
  });
  groups.for_each_tile(
      threads, [&](const GroupTile& tile) { reduction(tile, out.values, out.counts, isa); });
}

}  // namespace lanewise::detail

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
  struct Open {
    T sum;
    std::uint32_t rows;
  };
  const std::int64_t size = ids.size();
  Open* open = nullptr;
  Reduction::Levels levels{};
  const std::shared_ptr<void> memory = lay_out([&](ScratchLayout& layout) {
    open = layout.take<Open>(count + 1);  // The first takes the rows that are skipped.
    levels = {layout.take<std::uint32_t>(count + 1), layout.take<std::uint32_t>(size / kSumBlock),
              layout.take<std::byte>(size / kSumBlock * sizeof(T)), sizeof(T), 0};
  });
  std::fill_n(open, count + 1, Open{});
  const std::int64_t id_stride = ids.byte_strides()[0];
  const std::int64_t stride = values.byte_strides()[0];
  const auto read = ids.dtype() == DType::int32 ? read_ids<std::int32_t> : read_ids<std::int64_t>;
  std::array<std::int32_t, CellBlock::kSize> block;
  for (std::int64_t first = 0; first < size; first += CellBlock::kSize) {
    const std::int64_t rows = std::min(CellBlock::kSize, size - first);
    const auto* const first_id = static_cast<const std::byte*>(ids.data()) + first * id_stride;
    if (!read(first_id, id_stride, rows, count, block.data())) return false;
    const auto* const from = static_cast<const std::byte*>(values.data()) + first * stride;
    for_each_index(block.data(), rows, [=, &levels](std::int64_t i, std::int64_t id) {
      Open& group = open[id + 1];
      const std::uint32_t slot = group.rows++;
      if (block_is_full(slot)) [[unlikely]]
        close_block(levels, id + 1, slot, 1, &group.sum);
      group.sum += load_unaligned<T>(from + i * stride);
    });
  }
  for (std::int64_t id = 0; id < count; ++id) {
    Open& group = open[id + 1];
    if (group.rows > kSumBlock) add_closed_blocks(levels, id + 1, group.rows, 1, &group.sum);
    out[id] = mean ? group.sum / static_cast<T>(std::max(group.rows, 1U)) : group.sum;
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

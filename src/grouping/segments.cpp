#include "grouping/segments.h"

#include <algorithm>
#include <atomic>

#include "core/fail.h"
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

}  // namespace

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

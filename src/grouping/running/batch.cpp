#include "grouping/running/batch.h"

#include <cmath>

#include "core/half.h"
#include "grouping/nearest.h"
#include "grouping/rows.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "grouping/running/batch.cpp"
#include <hwy/foreach_target.h>

#include "grouping/filter-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Takes rows from `first` on until the block is full, and returns the next row.
std::int64_t collect_members(const Batch& batch, Share share, std::int64_t first, Members& block) {
  // A part is every so many stretches of groups, which rarely share a cache line. kNoGroup has the
  // highest bit set.
  constexpr int kStretchBits = 8;
  const Vector bits = all(1U << 31 | (share.parts - 1) << kStretchBits);
  const Vector wanted = all(share.part << kStretchBits);
  std::int64_t size = 0;
  for (; first < batch.rows && size + kStride <= Members::kSize; first += kStride) {
    const std::uint32_t* const ids = batch.ids + first;
    const std::uint64_t own = choose(batch.rows - first, [=](std::int64_t j) HWY_ATTR {
      return hn::Eq(hn::And(load(ids + j), bits), wanted);
    });
    if (own == 0) continue;
    copy_chosen(own, ids, &block.group[size]);
    store_chosen(own, &block.row[size],
                 [=](std::int64_t j) HWY_ATTR { return count_from(first, j); });
    size += std::popcount(own);
  }
  block.count = size;
  return first;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

// Calls `body(T{})` with the C++ type of a real dtype.
template <class Body>
void with_real_type(DType dtype, const Body& body) {
  if (dtype == DType::float16) return body(Float16{});
  if (dtype == DType::bfloat16) return body(BFloat16{});
  is_float(dtype) ? with_wide_type(dtype, body) : with_integer_type(dtype, body);
}

}  // namespace

void load_doubles(Column column, Selection rows, double* to, std::int64_t step) {
  with_real_type(column.dtype, [&]<class T>(T) {
    const auto copy = [](Column from, Selection list, double* out, std::int64_t pitch) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < list.count; ++i) {
        out[i * pitch] = nearest<double>(load_unaligned<T>(from[list[i]]));
      }
    };
    copy(column, rows, to, step);
  });
}

void store_doubles(const double* from, std::int64_t count, Column column) {
  with_real_type(column.dtype, [&]<class T>(T) {
    const auto copy = [](const double* values, std::int64_t size, Column to) {
#pragma GCC unroll 4
      for (std::int64_t i = 0; i < size; ++i) {
        const T value = nearest<T>(std::is_integral_v<T> ? std::rint(values[i]) : values[i]);
        std::memcpy(to[i], &value, sizeof value);
      }
    };
    copy(from, count, column);
  });
}

bool are_adjacent(std::span<const Column> columns) {
  return std::ranges::adjacent_find(columns, [](const Column& a, const Column& b) {
           return b.dtype != a.dtype || b.stride != a.stride || b.data != a.data + size_of(a.dtype);
         }) == columns.end();
}

void Batch::for_each_block(Share share, const MaskedColumn& filter,
                           FunctionRef<void(const Members&)> body) const {
  const auto collect = LANEWISE_DISPATCH(isa, collect_members);
  Members block;
  for (std::int64_t first = 0; first < rows;) {
    first = collect(*this, share, first, block);
    if (filter.missing.data != nullptr) {
      for (std::int64_t j = 0, all = std::exchange(block.count, 0); j < all; ++j) {
        block.row[block.count] = block.row[j];
        block.group[block.count] = block.group[j];
        block.count += filter.lacks(block.row[j]) ? 0 : 1;
      }
    }
    body(block);
  }
}

}  // namespace lanewise::detail
#endif

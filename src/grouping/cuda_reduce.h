#pragma once

// What the groups make of their rows on a GPU.

#include "cuda/pack.h"
#include "grouping/cuda_groups.h"
#include "grouping/sums.h"

namespace lanewise::detail::gpu {

template <class T>
struct Matrix {
  explicit Matrix(const TensorView& view)
      : data(static_cast<const std::byte*>(view.data())),
        count(view.shape()[0]),
        row_stride(view.byte_strides()[0]),
        column_stride(view.byte_strides()[1]) {}

  LANEWISE_DEVICE WordOf<T> bits(std::int64_t row, std::int64_t column) const {
    return load_anywhere<WordOf<T>>(data + (row * row_stride + column * column_stride));
  }
  LANEWISE_DEVICE Wide<T> value(std::int64_t row, std::int64_t column) const {
    return value_of<T>(bits(row, column));
  }

  const std::byte* data;
  std::int64_t count;
  std::int64_t row_stride;
  std::int64_t column_stride;
};

// One thread adds a group's column, in the order of sums.h. Its finished blocks are a stack of
// partial sums, like the digits of a binary counter, in the group's own stretch of `partials`.
template <class T, class Out>
struct WriteMeans {
  Matrix<T> rows;
  GroupList groups;
  std::int64_t columns;
  Wide<T>* partials;
  WordOf<Out>* out;

  LANEWISE_DEVICE void operator()(Thread thread) const {
    const std::int64_t group = thread.in_grid() / columns;
    const std::int64_t column = thread.in_grid() - group * columns;
    if (group >= groups.count) return;
    const Members members = groups.members[group];
    const std::int64_t bottom = members.start / kSumBlock * columns + column;
    std::int64_t top = bottom;
    Wide<T> sum = 0;
    LANEWISE_NO_UNROLL
    for (std::uint32_t i = 0; i < members.count; ++i) {
      if (i > 0 && i % kSumBlock == 0) {
        for (std::uint32_t n = i / kSumBlock; n % 2 == 0; n /= 2) sum += partials[top -= columns];
        partials[top] = sum;
        top += columns;
        sum = 0;
      }
      sum += rows.value(groups.pairs.values[members.start + i], column);
    }
    LANEWISE_NO_UNROLL
    while (top > bottom) sum += partials[top -= columns];
    out[thread.in_grid()] = nearest<Out>(sum / static_cast<Wide<T>>(members.count));
  }
};

// Writes the means of the first `columns` columns as [groups, columns] of type Out. `partials` has
// room for one wide row of that many columns for every kSumBlock rows.
template <class T, class Out>
void write_means(const Queue& queue, const TensorView& rows, std::int64_t columns,
                 const GroupList& groups, void* partials, void* out) {
  launch_threads(
      queue, groups.count * columns,
      WriteMeans<T, Out>{Matrix<T>(rows), groups, columns, static_cast<Wide<T>*>(partials),
                         static_cast<WordOf<Out>*>(out)});
}

}  // namespace lanewise::detail::gpu

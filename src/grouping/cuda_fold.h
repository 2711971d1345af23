#pragma once

// These kernels fold each group's rows on a GPU, in the order of sums.h. One thread takes one
// column of one block, so a crowded group is spread over many threads, and a tree then joins its
// blocks.
//
// A fold is a struct with a type `State` and these device functions:
//   State empty();                        Returns the state of no rows.
//   State of(matrix, row, column);        Returns the state of one element.
//   State join(earlier, later);
//   void finish(state, count, matrix, column, index);    Writes the result with that index.

#include "grouping/cuda_groups.h"

namespace lanewise::detail::gpu {

// Holds the matrix, the groups of its rows, and scratch memory for folding them.
struct GroupedRows {
  GroupedRows(const Stack& stack, std::int64_t columns, const GroupList& list, std::byte* partials)
      : stack(stack), columns(columns), list(list), partials(partials) {}

  static constexpr std::int64_t kMostStateBytes = 16;
  static std::byte* take_partials(const GroupList& list, std::int64_t columns,
                                  ScratchLayout& layout) {
    return layout.take<std::byte>(list.slots * columns * kMostStateBytes);
  }

  Stack stack;
  std::int64_t columns;
  GroupList list;
  std::byte* partials;  // There is a state for each slot and column.
};

// A thread joins this many states, which is three levels of the tree.
inline constexpr int kFanIn = 8;

template <class Fold>
struct Folding : GroupedRows {
  using State = typename Fold::State;
  static_assert(sizeof(State) <= kMostStateBytes);

  LANEWISE_DEVICE Matrix matrix_of(Members members) const {
    return stack.parts == 1 ? stack.head : stack.holding(list.rows[members.start]);
  }

  LANEWISE_DEVICE State& partial(Members members, std::int64_t block, std::int64_t column) const {
    return reinterpret_cast<State*>(partials)[members.slot_of(block) * columns + column];
  }

  // Loading four rows before using any lets their latencies overlap.
  LANEWISE_DEVICE State fold_block(const Matrix& matrix, Members members, std::int64_t block,
                                   std::int64_t column) const {
    constexpr std::uint32_t kAtOnce = 4;
    const auto first = static_cast<std::uint32_t>(block * kSumBlock);
    const std::uint32_t end = members.count - first < kSumBlock ? members.count : first + kSumBlock;
    State state = fold.empty();
    LANEWISE_NO_UNROLL
    for (std::uint32_t i = first; i < end; i += kAtOnce) {
      std::uint32_t rows[kAtOnce];
      State items[kAtOnce];
      LANEWISE_UNROLL
      for (std::uint32_t j = 0; j < kAtOnce; ++j) {
        rows[j] = list.rows[members.start + (i + j < end ? i + j : i)];
      }
      LANEWISE_UNROLL
      for (std::uint32_t j = 0; j < kAtOnce; ++j) items[j] = fold.of(matrix, rows[j], column);
      LANEWISE_UNROLL
      for (std::uint32_t j = 0; j < kAtOnce; ++j) {
        if (i + j < end) state = fold.join(state, items[j]);
      }
    }
    return state;
  }

  // Joins, in pairs, the states of kWays blocks that lie `stride` apart, as far as they exist.
  template <int kWays = kFanIn>
  LANEWISE_DEVICE State join_blocks(Members members, std::int64_t block, std::int64_t stride,
                                    std::int64_t column) const {
    if constexpr (kWays == 1) {
      return partial(members, block, column);
    } else {
      const State earlier = join_blocks<kWays / 2>(members, block, stride, column);
      const std::int64_t middle = block + kWays / 2 * stride;
      if (middle >= members.blocks()) return earlier;
      return fold.join(earlier, join_blocks<kWays / 2>(members, middle, stride, column));
    }
  }

  Fold fold;
};

template <class Fold>
struct FoldBlocks {
  Folding<Fold> in;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t slot = index / in.columns;
    const std::int64_t column = index - slot * in.columns;
    const Members members = in.list.crowded[slot];
    if (members.count == 0) return;
    const std::int64_t block = members.block_in(slot);
    in.partial(members, block, column) =
        in.fold_block(in.matrix_of(members), members, block, column);
  }
};

template <class Fold>
struct JoinBlocks {
  Folding<Fold> in;
  std::int64_t stride;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t slot = index / in.columns;
    const std::int64_t column = index - slot * in.columns;
    const Members members = in.list.crowded[slot];
    const std::int64_t block = members.block_in(slot);
    if (members.count == 0 || (block & (stride * kFanIn - 1)) != 0) return;
    in.partial(members, block, column) = in.join_blocks(members, block, stride, column);
  }
};

template <class Fold>
struct FinishGroups {
  Folding<Fold> in;
  std::int64_t stride;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t group = index / in.columns;
    const std::int64_t column = index - group * in.columns;
    const Members members = group < in.list.size() ? in.list.members[group] : Members{};
    const Matrix matrix = members.count > 0 ? in.matrix_of(members) : in.stack.head;
    in.fold.finish(members.crowded() ? in.join_blocks(members, 0, stride, column)
                                     : in.fold_block(matrix, members, 0, column),
                   members.count, matrix, column, index);
  }
};

// Writes a result of shape [results, columns]. The rows after the last group count as empty groups.
template <class Fold>
void fold_groups(const Queue& queue, const GroupedRows& rows, std::int64_t results,
                 const Fold& fold) {
  const Folding<Fold> in{rows, fold};
  const std::int64_t partials = rows.list.slots * rows.columns;
  for_each_thread(queue, partials, FoldBlocks<Fold>{in});
  std::int64_t stride = 1;
  for (; stride * kFanIn * kSumBlock < rows.list.longest; stride *= kFanIn) {
    for_each_thread(queue, partials, JoinBlocks<Fold>{in, stride});
  }
  for_each_thread(queue, results * rows.columns, FinishGroups<Fold>{in, stride});
}

}  // namespace lanewise::detail::gpu

// A thread compares groups of eight elements, which make one byte of a bit mask or eight bools.

#include "core/check.h"
#include "cuda/pack.h"
#include "elementwise/cuda_axes.h"
#include "tensor_ops/compare/backend.h"

namespace lanewise::detail::gpu {
namespace {

using Test = Comparison::Test;

constexpr int kGroup = 8;
constexpr std::uint64_t kFloat16Infinity = 0x7C00;

// Each mask gets the results of one group in its low byte.
template <int kGroups, class Predicate>
LANEWISE_DEVICE void collect(std::uint32_t (&masks)[kGroups], const Predicate& holds) {
  LANEWISE_UNROLL
  for (int group = 0; group < kGroups; ++group) {
    masks[group] = 0;
    LANEWISE_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      if (holds(group, i)) masks[group] |= 1U << i;
    }
  }
}

template <class T, class Group, int kGroups>
LANEWISE_DEVICE void test_floats(Test test, const Group (&a)[kGroups], const Group (&b)[kGroups],
                                 std::uint32_t (&masks)[kGroups]) {
  if (test == Test::equal_float) {
    collect(masks, [&](int g, int i) { return value_of<T>(a[g][i]) == value_of<T>(b[g][i]); });
  } else if (test == Test::less_float) {
    collect(masks, [&](int g, int i) { return value_of<T>(a[g][i]) < value_of<T>(b[g][i]); });
  } else {
    collect(masks, [&](int g, int i) { return value_of<T>(a[g][i]) <= value_of<T>(b[g][i]); });
  }
}

template <class Word, int kGroups>
LANEWISE_DEVICE void test_pairs(const Comparison& plan, const Pack<Word, kGroup> (&a)[kGroups],
                                const Pack<Word, kGroup> (&b)[kGroups],
                                std::uint32_t (&masks)[kGroups]) {
  if (plan.test == Test::equal_bits) {
    collect(masks, [&](int g, int i) { return a[g][i] == b[g][i]; });
  } else if (sizeof(Word) == 1 && plan.test == Test::equal_truth) {
    collect(masks, [&](int g, int i) { return (a[g][i] == 0) == (b[g][i] == 0); });
  } else if (sizeof(Word) == 1 && plan.test == Test::less_truth) {
    collect(masks, [&](int g, int i) { return a[g][i] == 0 && b[g][i] != 0; });
  } else if (sizeof(Word) == 1 || plan.test == Test::less_int) {
    // Flipping the top bit too turns the signed comparison into an unsigned one.
    const auto flip = static_cast<Word>(plan.flip ^ std::uint64_t{1} << (8 * sizeof(Word) - 1));
    collect(masks, [&](int g, int i) { return (a[g][i] ^ flip) < (b[g][i] ^ flip); });
  } else if constexpr (sizeof(Word) == 2) {  // NOLINT(bugprone-branch-clone): both are discarded.
    if (plan.infinity == kFloat16Infinity) {
      test_floats<Float16>(plan.test, a, b, masks);
    } else {
      test_floats<BFloat16>(plan.test, a, b, masks);
    }
  } else if constexpr (sizeof(Word) > 2) {
    test_floats<std::conditional_t<sizeof(Word) == 4, float, double>>(plan.test, a, b, masks);
  }
}

// A narrow element is tested at the top of its register, where its neighbours below cannot change
// the outcome. That spares masking them off.
template <class Word, int kGroups>
LANEWISE_DEVICE void test_range(const Comparison& plan, const Pack<Word, kGroup> (&a)[kGroups],
                                std::uint32_t (&masks)[kGroups]) {
  using Unit = typename Pack<Word, kGroup>::Unit;
  constexpr int kPerUnit = Pack<Word, kGroup>::kPerUnit;
  constexpr int kBelow = 8 * (sizeof(Unit) - sizeof(Word));
  const auto flip = static_cast<Unit>(plan.flip << kBelow);
  const auto first = static_cast<Unit>(plan.first << kBelow);
  const auto span = static_cast<Unit>(~(~plan.span << kBelow));
  collect(masks, [&](int g, int i) {
    const Unit top = a[g].units[i / kPerUnit] << (kBelow - i % kPerUnit * 8 * sizeof(Word));
    const Unit negative = static_cast<std::make_signed_t<Unit>>(top) >> (8 * sizeof(Unit) - 1);
    return (sizeof(Word) == 1 ? top : top ^ (negative & flip)) - first <= span;
  });
}

LANEWISE_DEVICE Pack<std::uint8_t, kGroup> to_bools(std::uint32_t mask) {
  // The multiplication moves bit n of each group of four bits to bit 8n.
  return {{(mask & 15) * 0x00204081 & 0x01010101, (mask >> 4) * 0x00204081 & 0x01010101}};
}

template <class Word, bool kScalar>
struct Compare {
  using Group = Pack<Word, kGroup>;
  // A thread needs about 64 bytes of loads in flight for the GPU to reach its bandwidth.
  static constexpr int kDenseGroups =
      std::clamp<int>(64 / (sizeof(Group) * (kScalar ? 1 : 2)), 1, 4);
  static constexpr int kGroupsInDenseBlock = kDenseGroups * kThreads;
  enum Offset : std::uint8_t { kOut, kLhs, kRhs, kPosition };

  Comparison plan;
  bool packed;
  std::byte* out;
  const std::byte* lhs;
  const std::byte* rhs;
  std::int64_t dense_blocks;  // They come first, and need no checks of bounds or alignment.
  std::int64_t groups;
  Axes<4>::Axis row;  // This is the innermost axis, counted in elements.
  Axes<4> axes;       // These axes are counted in groups.

  LANEWISE_DEVICE void operator()(Thread thread) const {
    if (thread.block < dense_blocks) {
      run_dense(thread.block * kGroupsInDenseBlock + thread.index);
    } else if (const std::int64_t group =
                   thread.in_grid() + dense_blocks * (kGroupsInDenseBlock - kThreads);
               group < groups) {
      run_anywhere(group);
    }
  }

  template <int kGroups>
  LANEWISE_DEVICE void test(const Group (&a)[kGroups], const Group (&b)[kGroups],
                            std::uint32_t (&masks)[kGroups]) const {
    if constexpr (kScalar) {
      test_range(plan, a, masks);
    } else {
      test_pairs(plan, a, b, masks);
    }
    LANEWISE_UNROLL
    for (std::uint32_t& mask : masks) mask ^= plan.invert ? 0xFF : 0;
  }

  LANEWISE_DEVICE void run_dense(std::int64_t first) const {
    Group a[kDenseGroups];
    Group b[kDenseGroups]{};
    LANEWISE_UNROLL
    for (int i = 0; i < kDenseGroups; ++i) {
      a[i] = load<Group>(lhs + (first + i * kThreads) * sizeof(Group));
      if constexpr (!kScalar) b[i] = load<Group>(rhs + (first + i * kThreads) * sizeof(Group));
    }
    std::uint32_t masks[kDenseGroups];
    test(a, b, masks);
    LANEWISE_UNROLL
    for (int i = 0; i < kDenseGroups; ++i) {
      if (packed) {
        store(out + first + i * kThreads, static_cast<std::uint8_t>(masks[i]));
      } else {
        store(out + (first + i * kThreads) * kGroup, to_bools(masks[i]));
      }
    }
  }

  static LANEWISE_DEVICE Group gather(const std::byte* first, std::int64_t stride, int count) {
    if (count == kGroup && stride == sizeof(Word) && aligned_for<Group>(first)) {
      return load<Group>(first);
    }
    Group group{};
    LANEWISE_UNROLL
    for (int i = 0; i < kGroup; ++i) {
      if (i < count) group.fill(i, load_anywhere<Word>(first + i * stride));
    }
    return group;
  }

  LANEWISE_DEVICE void run_anywhere(std::int64_t group) const {
    const auto at = axes.locate(group);
    const int count = static_cast<int>(std::min(row.length - at[kPosition], std::int64_t{kGroup}));
    const Group a[1]{gather(lhs + at[kLhs], row.steps[kLhs], count)};
    const Group b[1]{kScalar ? Group{} : gather(rhs + at[kRhs], row.steps[kRhs], count)};
    std::uint32_t masks[1];
    test(a, b, masks);
    std::byte* first = out + at[kOut];
    if (packed) {
      store(first, static_cast<std::uint8_t>(masks[0] & ((1U << count) - 1)));
    } else if (count == kGroup && row.steps[kOut] == 1 && aligned_for<std::uint64_t>(first)) {
      store(first, to_bools(masks[0]));
    } else {
      LANEWISE_NO_UNROLL
      for (int i = 0; i < count; ++i) {
        store(first + i * row.steps[kOut], static_cast<std::uint8_t>(masks[0] >> i & 1));
      }
    }
  }
};

template <class Word, bool kScalar>
void launch_compare(const Queue& queue, const ElementwisePlan& plan, const Comparison& comparison) {
  using Kernel = Compare<Word, kScalar>;
  const Problem& problem = plan.problems()[0];
  std::byte* const* bases = plan.bases(problem);
  const std::byte* rhs = bases[kScalar ? 1 : 2];
  const bool packed = plan.has_packed();

  Axes<4> axes(plan, problem);
  const Axes<4>::Axis row = axes[0];
  axes[0] = {
      ceil_div(row.length, kGroup),
      {row.steps[0] * (packed ? 1 : kGroup), row.steps[1] * kGroup, row.steps[2] * kGroup, kGroup}};
  const bool dense = problem.rank == 0 && (packed || Alignment().add(bases[0]).bytes() >= kGroup) &&
                     Alignment().add(bases[1]).add(rhs).bytes() == kVectorBytes;
  const std::int64_t dense_blocks = dense ? problem.size / kGroup / Kernel::kGroupsInDenseBlock : 0;
  const std::int64_t rest = axes.size() - dense_blocks * Kernel::kGroupsInDenseBlock;
  launch(queue, dense_blocks + ceil_div(rest, kThreads),
         Kernel{comparison, packed, bases[0], bases[1], rhs, dense_blocks, axes.size(), row, axes});
}

}  // namespace

void compare(const Queue& queue, const ElementwisePlan& plan, const Comparison& comparison) {
  if (plan.size() == 0) return;
  with_word(comparison.width, [&]<class Word>(Word) {
    if (comparison.test == Test::in_range) {
      launch_compare<Word, true>(queue, plan, comparison);
    } else {
      launch_compare<Word, false>(queue, plan, comparison);
    }
  });
}

}  // namespace lanewise::detail::gpu

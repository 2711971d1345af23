#pragma once

#include <algorithm>
#include <array>

#include "cuda/layer.h"
#include "elementwise/plan.h"

namespace lanewise::detail::gpu {

// Converts a flat index into several offsets, each a sum of steps along axes. Most offsets are the
// byte offsets of operands; one that steps along a single axis gives the position on that axis.
template <int kOffsets>
class Axes {
 public:
  using Offsets = std::array<std::int64_t, kOffsets>;
  struct Axis {
    std::int64_t length;
    Offsets steps;
  };

  Axes() = default;
  // Takes a problem's axes, innermost first, or one if it is dense. Unused offsets stay 0.
  Axes(const ElementwisePlan& plan, const Problem& problem) {
    for (int i = 0; i < std::max(problem.rank, 1); ++i) {
      Axis axis{problem.rank == 0 ? problem.size : plan.lengths(problem)[i], {}};
      for (std::ptrdiff_t j = 0; j < std::ssize(plan.kinds()); ++j) {
        axis.steps[j] =
            problem.rank == 0 ? std::max(plan.kinds()[j].width, 1) : plan.strides(problem, j)[i];
      }
      add(axis);
    }
  }

  // Adds an axis outside the others.
  void add(const Axis& axis) { axes_[rank_++] = axis; }
  int rank() const { return rank_; }
  Axis& operator[](int i) { return axes_[i]; }
  const Axis& operator[](int i) const { return axes_[i]; }

  std::int64_t size() const {
    std::int64_t size = 1;
    for (int i = 0; i < rank_; ++i) size *= axes_[i].length;
    return size;
  }

  LANEWISE_DEVICE Offsets locate(std::uint64_t index) const {
    Offsets offsets{};
    LANEWISE_NO_UNROLL
    for (int i = 0; i < rank_; ++i) {
      const std::uint64_t length = axes_[i].length;
      const std::uint64_t outer = i + 1 < rank_ ? index / length : 0;
      const auto position = static_cast<std::int64_t>(index - outer * length);
      LANEWISE_UNROLL
      for (int j = 0; j < kOffsets; ++j) offsets[j] += position * axes_[i].steps[j];
      index = outer;
    }
    return offsets;
  }

 private:
  // A plan has at most one axis of length 1, and no tensor has more than 2^59 elements.
  static constexpr int kMaxRank = 62;

  int rank_ = 0;
  Axis axes_[kMaxRank]{};
};

}  // namespace lanewise::detail::gpu

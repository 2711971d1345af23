#include "grouping/cuda_reduce.h"

#include "cuda/result.h"
#include "grouping/ranks.h"

namespace lanewise::detail::gpu {
namespace {

template <class Real>
struct FloatSum {
  using State = Real;

  Output out;
  bool mean;

  LANEWISE_DEVICE State empty() const { return 0; }
  LANEWISE_DEVICE State of(const Matrix& matrix, std::uint32_t row, std::int64_t column) const {
    return matrix.value<Real>(row, column);
  }
  LANEWISE_DEVICE State join(State earlier, State later) const { return earlier + later; }
  LANEWISE_DEVICE void finish(State sum, std::uint32_t count, const Matrix& /*matrix*/,
                              std::int64_t /*column*/, std::int64_t index) const {
    out.set(index, mean && count > 0 ? sum / static_cast<Real>(count) : sum);
  }
};

// Sums the upper and the lower 32 bits separately. Neither sum can overflow, so the mean is exact.
struct IntegerSum {
  struct alignas(16) State {
    std::int64_t high;
    std::uint64_t low;
  };

  Output out;
  bool mean;
  std::uint64_t* first_overflow;

  LANEWISE_DEVICE State empty() const { return {0, 0}; }

  LANEWISE_DEVICE State of(const Matrix& matrix, std::uint32_t row, std::int64_t column) const {
    if (is_signed_int(matrix.dtype)) {
      const std::int64_t value = matrix.integer(row, column);
      return {value >> 32, static_cast<std::uint32_t>(value)};
    }
    const std::uint64_t value = matrix.bits(row, column);
    return {static_cast<std::int64_t>(value >> 32), static_cast<std::uint32_t>(value)};
  }

  LANEWISE_DEVICE State join(State earlier, State later) const {
    return {earlier.high + later.high, earlier.low + later.low};
  }

  LANEWISE_DEVICE void finish(State sum, std::uint32_t count, const Matrix& /*matrix*/,
                              std::int64_t /*column*/, std::int64_t index) const {
    if (mean && count > 1) {  // This long division rounds down.
      const std::int64_t quotient = sum.high / count - (sum.high % count < 0 ? 1 : 0);
      const auto remainder = static_cast<std::uint64_t>(sum.high - quotient * count);
      sum = {quotient, ((remainder << 32) + sum.low) / count};
    }
    const std::uint64_t bits = (static_cast<std::uint64_t>(sum.high) << 32) + sum.low;
    out.set_bits(index, bits);
    const std::int64_t high = sum.high + static_cast<std::int64_t>(sum.low >> 32);
    if (is_signed_int(out.dtype) ? fits<std::int64_t>(bits, high) : fits<std::uint64_t>(bits, high))
      return;
    if (first_overflow == nullptr) {
      return fail_on_device("an integer sum of segment_reduce does not fit the values' dtype");
    }
    lower_to(first_overflow, static_cast<std::uint64_t>(index));
  }

  // Returns whether the dtype holds the number that has these low 64 bits, and `high` above its
  // low 32 bits. Word has the dtype's signedness.
  template <class Word>
  LANEWISE_DEVICE bool fits(std::uint64_t bits, std::int64_t high) const {
    const int unused = 64 - 8 * out.width;
    const Word stored = static_cast<Word>(bits << unused) >> unused;
    return stored == static_cast<Word>(bits) && stored >> 32 == static_cast<Word>(high);
  }
};

// Finds the first row that holds the minimum or the maximum. A NaN beats every number in both.
struct Extreme {
  struct alignas(16) State {
    std::uint64_t merit;  // The highest wins.
    std::int64_t row;
  };

  Ranking ranking;
  bool min;
  Output out;
  std::int64_t* holders;
  std::int64_t no_row;

  LANEWISE_DEVICE State empty() const { return {0, no_row}; }

  LANEWISE_DEVICE State of(const Matrix& matrix, std::uint32_t row, std::int64_t column) const {
    constexpr std::uint64_t kAllOnes = ~std::uint64_t{0};  // This is a NaN in every float dtype.
    const std::uint64_t rank = ranking.rank(matrix.bits(row, column));
    if (is_float(matrix.dtype) && rank == ranking.rank(kAllOnes)) return {kAllOnes, row};
    return {min ? ~rank : rank, row};
  }

  LANEWISE_DEVICE State join(State earlier, State later) const {
    return later.merit > earlier.merit || earlier.row == no_row ? later : earlier;
  }

  LANEWISE_DEVICE void finish(State best, std::uint32_t count, const Matrix& matrix,
                              std::int64_t column, std::int64_t index) const {
    if (out.data != nullptr) out.set_bits(index, count > 0 ? matrix.bits(best.row, column) : 0);
    if (holders != nullptr) holders[index] = best.row;
  }
};

}  // namespace

void sum_floats(const Queue& queue, const GroupedRows& rows, DType precision, bool mean,
                std::int64_t results, Output out) {
  if (precision == DType::float64) {
    fold_groups(queue, rows, results, FloatSum<double>{out, mean});
  } else {
    fold_groups(queue, rows, results, FloatSum<float>{out, mean});
  }
}

void reduce_groups(const Queue& queue, const GroupList& groups, const TensorView& values,
                   Reduce reduce, Reduced out, DType precision) {
  const DType dtype = values.dtype();
  GroupedRows rows(Matrix(values), values.shape()[1], groups, nullptr);
  const Tensor memory = lay_out_on(queue, [&](ScratchLayout& layout) {
    rows.partials = GroupedRows::take_partials(groups, rows.columns, layout);
  });
  const Output results(out.values, dtype);
  const bool mean = reduce == Reduce::mean;
  if (reduce == Reduce::min || reduce == Reduce::max) {
    fold_groups(
        queue, rows, groups.most,
        Extreme{Ranking(dtype), reduce == Reduce::min, results, out.holders, values.shape()[0]});
  } else if (is_float(dtype)) {
    sum_floats(queue, rows, std::max(dtype, precision), mean, groups.most, results);
  } else {
    fold_groups(queue, rows, groups.most, IntegerSum{results, mean, out.first_overflow});
  }
}

}  // namespace lanewise::detail::gpu

#include "grouping/cuda_reduce.h"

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

}  // namespace

void sum_floats(const Queue& queue, const GroupedRows& rows, DType precision, bool mean,
                std::int64_t results, Output out) {
  if (precision == DType::float64) {
    fold_groups(queue, rows, results, FloatSum<double>{out, mean});
  } else {
    fold_groups(queue, rows, results, FloatSum<float>{out, mean});
  }
}

}  // namespace lanewise::detail::gpu

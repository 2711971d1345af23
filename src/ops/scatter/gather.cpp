// From voxels back to points: gather_to_points and the gradient of scatter_reduce.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/element_bits.h"
#include "core/float_environment.h"
#include "core/isa.h"
#include "core/parallel.h"
#include "lanewise/scatter.h"
#include "ops/scatter/checks.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr const char* kGather = "gather_to_points";
constexpr const char* kBackward = "scatter_reduce_backward";

// Calls `body(begin, end)` for runs of rows whose results fit L1.
void for_each_run(const char* op, const Context& context, std::int64_t rows, std::int64_t row_bytes,
                  FunctionRef<void(std::int64_t, std::int64_t)> body) {
  if (row_bytes == 0) return;
  const std::int64_t run = ceil_div(cache_sizes().l1, row_bytes);
  parallel_for(plan_threads(op, context, rows * row_bytes), ceil_div(rows, run),
               [&](std::int64_t task, int /*worker*/) {
                 body(task * run, std::min(rows, (task + 1) * run));
               });
}

// [M, C]: the first row that holds each voxel's maximum. A NaN beats every number.
template <class T>
void find_winners(RowView features, const std::int32_t* ids, const Tensor& winners) {
  const Tensor maxima(dtype_of<T>(), winners.shape());
  std::fill_n(winners.data_as<std::int32_t>(), winners.size(), -1);
  std::fill_n(maxima.data_as<T>(), maxima.size(), -std::numeric_limits<T>::infinity());
  for (auto row = static_cast<std::int32_t>(features.count); row-- > 0;) {
    if (ids[row] < 0) continue;
    T* const maximum = static_cast<T*>(maxima.data()) + ids[row] * features.columns;
    auto* const winner = static_cast<std::int32_t*>(winners.data()) + ids[row] * features.columns;
    for (std::int64_t c = 0; c < features.columns; ++c) {
      const T value = load_unaligned<T>(features[row], c);
      const bool wins = (value >= maximum[c]) | std::isnan(value);
      maximum[c] = wins ? value : maximum[c];
      winner[c] = wins ? row : winner[c];
    }
  }
}

// `shares` is the winners for max, and for the others each voxel's divisor.
template <class T>
void spread_gradient(RowView grad, const std::int32_t* ids, Reduce reduce,
                     const std::int32_t* shares, std::int64_t begin, std::int64_t end, T* out) {
  const std::int64_t columns = grad.columns;
  for (auto row = static_cast<std::int32_t>(begin); row < end; ++row, out += columns) {
    const std::int64_t id = ids[row];
    if (id < 0) {
      std::fill_n(out, columns, T{0});
    } else if (reduce == Reduce::max) {
      for (std::int64_t c = 0; c < columns; ++c) {
        const T value = load_unaligned<T>(grad[id], c);
        out[c] = shares[id * columns + c] == row ? value : T{0};
      }
    } else {
      const auto divisor = static_cast<T>(shares[id]);
      for (std::int64_t c = 0; c < columns; ++c) out[c] = load_unaligned<T>(grad[id], c) / divisor;
    }
  }
}

Tensor find_shares(const TensorView& features, const std::int32_t* ids, std::int64_t voxels,
                   Reduce reduce, Isa isa) {
  if (reduce == Reduce::max) {
    Tensor winners(DType::int32, {voxels, features.shape()[1]});
    const DefaultFloatEnvironment environment;
    with_wide_type(features.dtype(),
                   [&]<class T>(T) { find_winners<T>(wide_rows_of(features, isa), ids, winners); });
    return winners;
  }
  Tensor divisors(DType::int32, {voxels});
  auto* const divisor = divisors.data_as<std::int32_t>();
  std::fill_n(divisor, voxels, reduce == Reduce::sum ? 1 : 0);
  for (std::int64_t row = 0; reduce == Reduce::mean && row < features.shape()[0]; ++row) {
    if (ids[row] >= 0) ++divisor[ids[row]];
  }
  return divisors;
}

}  // namespace

Tensor detail::checked_voxel_ids(const char* op, const TensorView& voxel_ids, std::int64_t voxels) {
  check_index_dtype(op, "voxel_ids", voxel_ids);
  if (voxel_ids.rank() != 1) {
    fail_value(op, "voxel_ids has shape ", voxel_ids.shape(), ", expected one axis");
  }
  Tensor copy(DType::int32, voxel_ids.shape());
  auto* const ids = copy.data_as<std::int32_t>();
  const auto* const from = static_cast<const std::byte*>(voxel_ids.data());
  const std::int64_t stride = voxel_ids.byte_strides()[0];
  for (std::int64_t i = 0; i < copy.size(); ++i) {
    const std::int64_t id = load_index(from + i * stride, voxel_ids.dtype());
    if (id < -1 || id >= voxels) {
      fail_value(op, Name("voxel_ids", i), " is ", id, ", expected -1 or the row of one of ",
                 voxels, " voxels");
    }
    ids[i] = static_cast<std::int32_t>(id);
  }
  return copy;
}

Tensor gather_to_points(const TensorView& features, const TensorView& voxel_ids, Scalar fill,
                        const Context& context) {
  const DType dtype = features.dtype();
  if (is_complex(dtype)) fail_type(kGather, "features has dtype ", dtype, ", expected a real one");
  const bool vector = features.rank() == 1;
  const TensorView matrix =
      vector ? TensorView::from_byte_strides(features.data(), dtype, {features.size(), 1},
                                             {features.byte_strides()[0], 0}, features.device())
             : features;
  check_matrix(kGather, "features", matrix);
  const std::uint64_t bits = element_bits(kGather, "fill", fill, dtype);
  const Tensor checked_ids = checked_voxel_ids(kGather, voxel_ids, matrix.shape()[0]);
  const std::int32_t* const ids = checked_ids.data_as<std::int32_t>();

  const Rows rows = rows_of(matrix);
  const std::int64_t row_bytes = rows.row_bytes();
  std::vector<std::byte> filler(row_bytes);
  for (std::int64_t at = 0; at < row_bytes; at += size_of(dtype)) {
    std::memcpy(filler.data() + at, &bits, size_of(dtype));
  }
  Tensor out(dtype, vector ? Dims{voxel_ids.size()} : Dims{voxel_ids.size(), rows.columns});
  for_each_run(kGather, context, voxel_ids.size(), row_bytes, [&](auto begin, auto end) {
    for (std::int64_t i = begin; i < end; ++i) {
      std::memcpy(static_cast<std::byte*>(out.data()) + i * row_bytes,
                  ids[i] < 0 ? filler.data() : rows[ids[i]], row_bytes);
    }
  });
  return out;
}

Tensor scatter_reduce_backward(const TensorView& grad, const TensorView& features,
                               const TensorView& voxel_ids, Reduce reduce, const Context& context) {
  check_reduction(kBackward, features, reduce);
  check_matrix(kBackward, "grad", grad);
  const DType dtype = features.dtype();
  const std::int64_t columns = features.shape()[1];
  if (grad.dtype() != dtype) {
    fail_type(kBackward, "grad has dtype ", grad.dtype(), " but features has dtype ", dtype);
  }
  if (grad.shape()[1] != columns) {
    fail_value(kBackward, "grad has ", grad.shape()[1], " columns but features has ", columns);
  }
  const Tensor checked_ids = checked_voxel_ids(kBackward, voxel_ids, grad.shape()[0]);
  check_same_rows(kBackward, "voxel_ids", voxel_ids, features);

  const Isa isa = resolve_isa(kBackward, context);
  const std::int32_t* const ids = checked_ids.data_as<std::int32_t>();
  const Tensor shares = find_shares(features, ids, grad.shape()[0], reduce, isa);
  const Rows rows = wide_rows_of(grad, isa);
  const std::int64_t row_bytes = columns * size_of(dtype);
  Tensor out(dtype, features.shape());
  for_each_run(kBackward, context, voxel_ids.size(), row_bytes, [&](auto begin, auto end) {
    void* const run = static_cast<std::byte*>(out.data()) + begin * row_bytes;
    write_narrowed(run, (end - begin) * columns, dtype, isa, [&](void* wide) {
      with_wide_type(dtype, [&]<class T>(T) {
        spread_gradient(rows, ids, reduce, shares.data_as<std::int32_t>(), begin, end,
                        static_cast<T*>(wide));
      });
    });
  });
  return out;
}

}  // namespace lanewise

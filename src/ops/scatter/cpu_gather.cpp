// From voxels back to points: gather_to_points and the gradient of scatter_reduce.

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "core/float_environment.h"
#include "core/isa.h"
#include "core/ranges.h"
#include "ops/scatter/backend.h"
#include "ops/scatter/kernels.h"

namespace lanewise::detail {
namespace {

// A contiguous int32 copy, each id checked to be -1 or below `voxels`.
Tensor checked_voxel_ids(const char* op, const TensorView& voxel_ids, std::int64_t voxels) {
  Tensor copy(DType::int32, {voxel_ids.size()});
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

// Calls `body(begin, end)` for runs of rows whose results fit L1.
void for_each_run(const char* op, const Context& context, std::int64_t rows, std::int64_t row_bytes,
                  FunctionRef<void(std::int64_t, std::int64_t)> body) {
  if (row_bytes == 0) return;
  for_each_range(plan_threads(op, context, rows * row_bytes), rows,
                 ceil_div(cache_sizes().l1, row_bytes), body);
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
    with_wide_type(features.dtype(), [&]<class T>(T) {
      find_winners<T>(Rows(features, dtype_of<T>(), isa, 1), ids, winners);
    });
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

void cpu::gather_to_points(const char* op, const TensorView& features, const TensorView& voxel_ids,
                           std::uint64_t fill, const TensorView& out, const Context& context) {
  const Tensor checked_ids = checked_voxel_ids(op, voxel_ids, features.shape()[0]);
  const std::int32_t* const ids = checked_ids.data_as<std::int32_t>();
  const Rows rows(features, features.dtype(), Isa::portable, 1);
  const std::int64_t row_bytes = rows.row_bytes();
  std::vector<std::byte> filler(row_bytes);
  for (std::int64_t at = 0; at < row_bytes; at += size_of(rows.dtype)) {
    std::memcpy(filler.data() + at, &fill, size_of(rows.dtype));
  }
  for_each_run(op, context, voxel_ids.size(), row_bytes, [&](auto begin, auto end) {
    for (std::int64_t i = begin; i < end; ++i) {
      std::memcpy(static_cast<std::byte*>(out.data()) + i * row_bytes,
                  ids[i] < 0 ? filler.data() : rows[ids[i]], row_bytes);
    }
  });
}

void cpu::scatter_reduce_backward(const char* op, const TensorView& grad,
                                  const TensorView& features, const TensorView& voxel_ids,
                                  Reduce reduce, const TensorView& out, const Context& context) {
  const Isa isa = resolve_isa(op, context);
  const DType dtype = features.dtype();
  const Tensor checked_ids = checked_voxel_ids(op, voxel_ids, grad.shape()[0]);
  const std::int32_t* const ids = checked_ids.data_as<std::int32_t>();
  const Tensor shares = find_shares(features, ids, grad.shape()[0], reduce, isa);
  const Rows rows(grad, wide_dtype(dtype), isa, 1);
  const std::int64_t row_bytes = rows.columns * size_of(dtype);
  for_each_run(op, context, voxel_ids.size(), row_bytes, [&](auto begin, auto end) {
    void* const run = static_cast<std::byte*>(out.data()) + begin * row_bytes;
    const auto wide = dtype != rows.dtype ? allocate((end - begin) * rows.row_bytes()) : nullptr;
    with_wide_type(dtype, [&]<class T>(T) {
      spread_gradient(rows, ids, reduce, shares.data_as<std::int32_t>(), begin, end,
                      static_cast<T*>(wide ? wide.get() : run));
    });
    if (wide) convert(wide.get(), rows.dtype, (end - begin) * rows.columns, run, dtype, isa);
  });
}

}  // namespace lanewise::detail

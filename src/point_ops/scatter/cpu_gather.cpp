// This file runs gather_to_points on the CPU.

#include <vector>

#include "core/fail.h"
#include "grouping/rows.h"
#include "point_ops/scatter/backend.h"

namespace lanewise::detail {
namespace {

// Checks that each id is -1 or below `voxels`, and returns a contiguous int32 copy.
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

// kBytes is the length of a row, or 0 for any.
template <std::int64_t kBytes>
void copy_rows(const RowView rows, const std::int32_t* ids, std::int64_t count,
               const std::byte* filler, std::byte* to) {
  const std::int64_t bytes = kBytes > 0 ? kBytes : rows.row_bytes();
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * bytes, ids[i] < 0 ? filler : rows[ids[i]], bytes);
  }
}

template <std::int64_t... kBytes>
auto choose_copy(std::int64_t bytes) {
  auto kernel = copy_rows<0>;
  ((kernel = bytes == kBytes ? copy_rows<kBytes> : kernel), ...);
  return kernel;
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
  for_each_row_run(op, context, voxel_ids.size(), row_bytes, [&](auto begin, auto end) {
    choose_copy<1, 2, 4, 8, 12, 16, 20>(row_bytes)(
        rows, ids + begin, end - begin, filler.data(),
        static_cast<std::byte*>(out.data()) + begin * row_bytes);
  });
}

}  // namespace lanewise::detail

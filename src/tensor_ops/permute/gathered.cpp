// Transposes matrices with a short side that the batch continues, as when the axes of a cube with a
// few antennas or channels are reversed. The short side and the batch together form one side of a
// larger matrix, which is dense on one side only. So its rows are gathered into a buffer,
// transposed into a second buffer, and copied from there to their places.

#include <cstring>

#include "core/prefetch.h"
#include "tensor_ops/permute/kernels.h"

namespace lanewise::detail {
namespace {

// Calls `visit(offset)` for `count` rows of each of `batch` matrices.
template <class Visit>
void for_each_row(std::int64_t batch, std::int64_t batch_stride, std::int64_t count,
                  std::int64_t stride, const Visit& visit) {
  for (std::int64_t b = 0; b < batch; ++b) {
    for (std::int64_t i = 0; i < count; ++i) visit(b * batch_stride + i * stride);
  }
}

void prefetch_run(const std::byte* base, std::int64_t offset, std::int64_t bytes) {
  for (std::int64_t at = 0; at < bytes; at += kCacheLine) prefetch(base, offset + at);
  prefetch(base, offset + bytes - 1);
}

}  // namespace

void run_gathered(TransposeKernel transpose, const SwapPlan& plan, std::int64_t begin,
                  std::int64_t end, std::byte* scratch) {
  constexpr std::int64_t kRowsAhead = 4;
  const std::int64_t width = plan.width;
  for (std::int64_t index = begin; index < end; ++index) {
    const SwapBlock tile = plan.tile_at(index);
    const std::int64_t row_batch = plan.batch_joins_rows ? tile.size.batch : 1;
    const std::int64_t column_batch = plan.batch_joins_rows ? 1 : tile.size.batch;
    const Triple size{1, row_batch * tile.size.row, column_batch * tile.size.column};
    const Triple from_strides{0, padded_row_bytes(size.column * width), width};
    const Triple to_strides{0, width, padded_row_bytes(size.row * width)};

    const std::int64_t from_lead =
        kRowsAhead * (row_batch > 1 ? tile.from_strides.batch : tile.from_strides.row);
    std::byte* row = scratch;
    for_each_row(row_batch, tile.from_strides.batch, tile.size.row, tile.from_strides.row,
                 [&](std::int64_t offset) {
                   prefetch_run(tile.from, offset + from_lead, size.column * width);
                   std::memcpy(row, tile.from + offset, size.column * width);
                   row += from_strides.row;
                 });

    row = scratch + plan.buffer_bytes;
    transpose({scratch, row, size, from_strides, to_strides});

    const std::int64_t to_lead =
        kRowsAhead * (column_batch > 1 ? tile.to_strides.batch : tile.to_strides.column);
    for_each_row(column_batch, tile.to_strides.batch, tile.size.column, tile.to_strides.column,
                 [&](std::int64_t offset) {
                   prefetch_run(tile.to, offset + to_lead, size.row * width);
                   std::memcpy(tile.to + offset, row, size.row * width);
                   row += to_strides.column;
                 });
  }
}

}  // namespace lanewise::detail

// This file runs gather_to_points on a GPU.

#include <array>

#include "cuda/matrix.h"
#include "point_ops/scatter/backend.h"

namespace lanewise::detail::gpu {
namespace {

struct VoxelIds {
  Matrix ids;
  std::int64_t voxels;

  // Returns the point's voxel, or -1.
  LANEWISE_DEVICE std::int64_t operator()(std::int64_t point) const {
    const std::int64_t id = ids.integer(point);
    if (id >= -1 && id < voxels) return id;
    fail_on_device("a voxel id of gather_to_points is neither -1 nor the row of a voxel");
    return -1;
  }
};

// A thread copies one word. If a row's elements are adjacent, a word may hold several of them.
template <class Word>
struct Gather {
  Matrix features;  // Its columns are words.
  std::int64_t words;
  VoxelIds voxel_of;
  Word fill;
  Word* out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t point = index / words;
    const std::int64_t id = voxel_of(point);
    out[index] = id >= 0 ? load_anywhere<Word>(features.at(id, index - point * words)) : fill;
  }
};

}  // namespace

void gather_to_points(const Queue& queue, const TensorView& features, const TensorView& voxel_ids,
                      std::uint64_t fill, const TensorView& out) {
  const VoxelIds ids{Matrix(voxel_ids), features.shape()[0]};
  if (out.size() == 0) return for_each_thread(queue, voxel_ids.size(), ids);  // This checks them.
  Matrix rows(features);
  const int element = rows.width;
  const std::int64_t row_bytes = features.shape()[1] * element;
  int width = element;
  if (rows.column_stride == element) {
    width = std::max(width, Alignment().add(rows.data).add(rows.row_stride).add(row_bytes).bytes());
    rows.column_stride = width;
  }
  std::array<std::byte, kVectorBytes> filler{};
  for (int at = 0; at < kVectorBytes; at += element) std::memcpy(&filler[at], &fill, element);
  with_any_word(width, [&]<class Word>(Word word) {
    std::memcpy(&word, filler.data(), sizeof word);
    for_each_thread(
        queue, voxel_ids.size() * (row_bytes / width),
        Gather<Word>{rows, row_bytes / width, ids, word, static_cast<Word*>(out.data())});
  });
}

}  // namespace lanewise::detail::gpu

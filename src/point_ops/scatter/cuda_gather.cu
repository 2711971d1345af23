// This file runs gather_to_points on a GPU.

#include <array>

#include "cuda/matrix.h"
#include "point_ops/scatter/backend.h"

namespace lanewise::detail::gpu {
namespace {

// A thread copies one word. If a row's elements are adjacent, a word may hold several of them.
template <class Word>
struct Gather {
  Matrix features;  // Its columns are words.
  std::int64_t voxels;
  std::int64_t words;
  Matrix ids;
  Word fill;
  Word* out;

  LANEWISE_DEVICE void operator()(std::int64_t index) const {
    const std::int64_t point = index / words;
    const std::int64_t id = ids.integer(point);
    out[index] =
        id >= 0 && id < voxels ? load_anywhere<Word>(features.at(id, index - point * words)) : fill;
  }
};

}  // namespace

void gather_to_points(const Queue& queue, const TensorView& features, const TensorView& voxel_ids,
                      std::uint64_t fill, const TensorView& out) {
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
    for_each_thread(queue, voxel_ids.size() * (row_bytes / width),
                    Gather<Word>{rows, features.shape()[0], row_bytes / width, Matrix(voxel_ids),
                                 word, static_cast<Word*>(out.data())});
  });
}

}  // namespace lanewise::detail::gpu

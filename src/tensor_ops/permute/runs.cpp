// Transposes blocks whose elements are runs of any number of bytes, such as the three channels of a
// pixel or the features of an attention head.

#include <cstring>

#include "tensor_ops/permute/kernels.h"

namespace lanewise::detail {
namespace {

// A run is at least one piece long, and at most two unless `kLong`. Its last piece overlaps the one
// before, so that every copy has a constant size and needs no call.
template <int kPiece, bool kLong = false>
void move_in_pieces(const SwapBlock& block, std::int64_t width) {
  const std::int64_t last = width - kPiece;
  block.for_each_element([last](std::byte* to, const std::byte* from) {
    std::memcpy(to, from, kPiece);
    for (std::int64_t at = kPiece; kLong && at < last; at += kPiece) {
      std::memcpy(to + at, from + at, kPiece);
    }
    std::memcpy(to + last, from + last, kPiece);
  });
}

}  // namespace

void transpose_runs(const SwapBlock& block, std::int64_t width) {
  if (width <= 4) return move_in_pieces<2>(block, width);
  if (width <= 8) return move_in_pieces<4>(block, width);
  if (width <= 16) return move_in_pieces<8>(block, width);
  if (width <= 32) return move_in_pieces<16>(block, width);
  move_in_pieces<32, true>(block, width);
}

}  // namespace lanewise::detail

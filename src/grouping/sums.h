#pragma once

// This is the one order of summation, for every dtype and back end.
//
// A group's rows are cut into blocks of kSumBlock. Each block is added up in order, from zero. The
// blocks' sums are then added in pairs, and the pairs' sums in pairs, until one is left; where a
// level has an odd number, the last moves up unchanged. Blocks are independent of each other, and
// the rounding error is at most that of 63 + log2(blocks) additions.

#include <cstdint>

namespace lanewise::detail {

inline constexpr std::uint32_t kSumBlock = 64;

}  // namespace lanewise::detail

#pragma once

// A kernel map's table lists its pairs of an input row and an output row.
//
// The output's rows are dealt into tiles of neighbouring cells. A tile's sums stay in cache, and it
// is a task of the threads. A row's place in its tile is its slot. Each tile has one list of pairs
// for each tap:
//
//   rows    | tile 0: the output row of each slot | tile 1 ...
//   starts  | tile 0: where the list of each tap begins | tile 1 ... | the number of pairs
//   inputs  | list 0: the input row of each pair | list 1 ...
//   slots   | list 0: the slot of each pair, as a byte | list 1 ...
//
// All of it follows a header in one int32 tensor, so that it can pass through PyTorch's graphs.

#include <algorithm>
#include <array>
#include <cstdint>

#include "core/check.h"
#include "core/function_ref.h"
#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

inline constexpr std::int64_t kTileRows = 256;
inline constexpr std::int64_t kMostTaps = 1 << 15;
// Kernels may read this many entries past the end of a list's inputs, to prefetch their rows.
inline constexpr std::int64_t kPairsAhead = 32;

// In two dimensions, the first of the three axes has a length of 1.
using Axes = std::array<std::int64_t, 3>;

struct TableHeader {
  std::int64_t tiles() const { return ceil_div(outputs, kTileRows); }
  std::int64_t taps() const { return kernel[0] * kernel[1] * kernel[2]; }
  std::int64_t rows_in(std::int64_t tile) const {
    return std::min(kTileRows, outputs - tile * kTileRows);
  }
  Axes place_of(std::int64_t tap) const {
    return {tap / kernel[2] / kernel[1], tap / kernel[2] % kernel[1], tap % kernel[2]};
  }
  // Returns the shape of a weight that fits.
  Dims weight_shape(std::int64_t out_channels, std::int64_t in_channels) const;

  std::int64_t format = 1;
  std::int64_t rank = 0;
  Axes kernel{};
  std::int64_t inputs = 0;
  std::int64_t outputs = 0;
  std::int64_t pairs = 0;
  // With every pair, the mirrored tap has the opposite pair, and no list repeats a slot.
  std::int64_t symmetric = 0;
};

struct PairList {
  PairList after(std::int64_t pairs) const {
    return {inputs + pairs, slots + pairs, count - pairs};
  }

  const std::uint32_t* inputs;
  const std::uint8_t* slots;
  std::int64_t count;
};

class Table : public TableHeader {
 public:
  // Allocates a table, whose lists the caller fills. The rows ascend, and the starts are 0.
  Table(const char* op, const TableHeader& header);
  // Views a tensor, and refuses it unless all its indices are in range.
  Table(const char* op, const Tensor& tensor, const Context& context);

  // Returns the table with input and output exchanged.
  Table inverse(const char* op, const Context& context) const;

  const Tensor& tensor() const { return tensor_; }
  PairList list(std::int64_t tile, std::int64_t tap) const {
    const std::uint32_t* const start =
        starts + tile * taps() + (mirrored_ ? taps() - 1 - tap : tap);
    return {input_rows + start[0], slots + start[0], start[1] - start[0]};
  }

  std::uint32_t* rows = nullptr;
  std::uint32_t* starts = nullptr;
  std::uint32_t* input_rows = nullptr;
  std::uint8_t* slots = nullptr;

 private:
  // Points the arrays into `block`, which may be null, and returns their size in bytes.
  std::int64_t lay_out_in(void* block);

  Tensor tensor_;
  bool mirrored_ = false;
};

void check_pair_count(const char* op, std::int64_t pairs);

// Describes pairs of one tap. Those whose output is beyond the table's last are left out.
struct PairRun {
  const std::uint32_t* inputs;
  const std::uint32_t* outputs;
  std::int64_t count;
};

// Sorts pairs into a table. `for_each_run(tap, body)` calls `body` with all the pairs of a tap.
using RunsOfTap = FunctionRef<void(std::int64_t, FunctionRef<void(PairRun)>)>;
Table tile_pairs(const char* op, TableHeader header, int threads, RunsOfTap for_each_run);

}  // namespace lanewise::detail

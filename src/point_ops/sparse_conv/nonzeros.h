#pragma once

// After a ReLU about half of a layer's input is zero, and a product with zero changes no sum. This
// class skips those products where that is quicker. The sums keep their bits, apart from the sign
// of a zero, which `finish` drops.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "point_ops/sparse_conv/kernels.h"

namespace lanewise::detail {

// Four panels of this depth fit L1, beside the rows that pass through it.
inline constexpr std::int64_t kWidestStrip = 96;

// The columns are cut into strips. Each row has a record for each strip:
//
//   | the columns of its nonzeros, as bytes | their values |
//
// Zeros fill up the last group of four, and that group's last column has its top bit set.
struct Strips {
  std::byte* record(std::int64_t strip, std::int64_t row) const {
    return records + (strip * rows + row) * record_bytes;
  }

  std::int64_t count = 0;
  std::int64_t width = 0;
  std::int64_t rows = 0;
  std::int64_t values_offset = 0;
  std::int64_t record_bytes = 0;
  std::byte* records = nullptr;
};

class Nonzeros {
 public:
  // `left` is float32. The packed `weights` have `panels` panels for each tap of the table.
  Nonzeros(const RowView& left, const float* weights, std::int64_t panels, const Table& table,
           Isa isa, int threads);

  // Computes the first panels of a product with `left`, or none. Returns the product of the rest.
  // No slot may occur twice in the list.
  Product multiply(const Product& product, PairList list) const {
    return multiply_ == nullptr ? product : multiply_(product, list, strips_);
  }

 private:
  Strips strips_;
  std::shared_ptr<void> memory_;
  Product (*multiply_)(Product, PairList, const Strips&) = nullptr;
};

}  // namespace lanewise::detail

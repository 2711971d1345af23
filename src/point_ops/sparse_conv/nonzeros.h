#pragma once

// After a ReLU about half of a layer's input is zero, and a product with zero changes no sum. This
// class skips those products where that is quicker. The sums keep their bits, apart from the sign
// of a zero, which `finish` drops.

#include <cstdint>
#include <memory>

#include "point_ops/sparse_conv/kernels.h"

namespace lanewise::detail {

class Nonzeros {
 public:
  // `left` is float32. The packed `weights` have `panels` panels for each tap of the table.
  Nonzeros(const RowView& left, const float* weights, std::int64_t panels, const Table& table,
           Isa isa, int threads);

  // Computes the first panels of a product with `left`, or none. Returns the product of the rest.
  // No slot may occur twice in the list.
  Product multiply(const Product& product, PairList list) const {
    if (masks_ == nullptr) return product;
    return multiply_(product, list, static_cast<const std::uint64_t*>(masks_.get()));
  }

 private:
  std::shared_ptr<void> masks_;  // Each row has a bit for each of its values, in whole words.
  Product (*multiply_)(Product, PairList, const std::uint64_t* masks) = nullptr;
};

}  // namespace lanewise::detail

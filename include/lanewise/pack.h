#pragma once

// This operator converts a sensor's records to the matrix of points that the voxelizer takes.

#include <cstdint>
#include <optional>
#include <span>

#include "lanewise/context.h"
#include "lanewise/tensor.h"

namespace lanewise {

/// Describes one number in each record.
struct PointField {
  /// The offset counts bytes from the start of the record, and needs no alignment.
  std::int64_t offset = 0;
  DType dtype = DType::float32;
  bool big_endian = false;
};

/// Converts `count` records, which lie `step` bytes apart in CPU memory, to [count, fields.size()]
/// in float16, float32 or float64. Each field is rounded to the nearest value of that dtype. The
/// default is float32, unless a field is a float64 or an integer of more than 16 bits, which needs
/// float64.
LANEWISE_API Tensor pack_points(const void* records, std::int64_t count, std::int64_t step,
                                std::span<const PointField> fields, std::optional<DType> dtype = {},
                                const Context& context = {});

/// Writes the same result to `out`, in the dtype of `out`. This form allocates nothing. If the
/// first three fields are float64, it refuses to round one of those coordinates beyond 65,536.
LANEWISE_API void pack_points(const void* records, std::int64_t count, std::int64_t step,
                              std::span<const PointField> fields, const TensorView& out,
                              const Context& context = {});

}  // namespace lanewise

#pragma once

#include "lanewise/pack.h"

namespace lanewise::detail::cpu {

// The arguments have passed the checks. `records` is uint8, with a row for each record.
void pack_points(const char* op, const TensorView& records, std::span<const PointField> fields,
                 const TensorView& out, const Context& context);

}  // namespace lanewise::detail::cpu

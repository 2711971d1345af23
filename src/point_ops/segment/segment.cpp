#include "lanewise/segment.h"

#include "core/check.h"
#include "cuda/result.h"
#include "grouping/rows.h"
#include "point_ops/segment/backend.h"
#include "point_ops/segment/internal.h"

namespace lanewise {
namespace {

using namespace detail;

constexpr SegmentNames kForward{"segment_reduce", "values", "ids"};

Dims reduced_shape(const TensorView& values, std::int64_t count) {
  Dims shape = values.shape();
  shape[0] = count;
  return shape;
}

SegmentCall checked_call(const SegmentNames& names, const TensorView& values, const TensorView& ids,
                         std::int64_t count, Reduce reduce) {
  const char* const op = names.op;
  if (reduce > Reduce::mode) fail_value(op, "unknown reduction ", static_cast<int>(reduce));
  if (values.dtype() == DType::boolean || is_complex(values.dtype())) {
    fail_type(op, names.values, " has dtype ", values.dtype(), ", expected floats or integers");
  }
  if (values.rank() != 1 && values.rank() != 2) {
    fail_value(op, names.values, " has shape ", values.shape(), ", expected [N] or [N, C]");
  }
  const std::int64_t rows = values.shape()[0];
  check_row_count(op, names.values, rows);
  check_index_dtype(op, names.ids, ids);
  if (ids.rank() != 1) fail_value(op, names.ids, " has shape ", ids.shape(), ", expected one axis");
  if (ids.size() != rows) {
    fail_value(op, names.ids, " has ", ids.size(), " rows but ", names.values, " has ", rows);
  }
  if (count < 0 || count > kMostRows) {
    fail_value(op, "count is ", count, ", expected 0 to ", kMostRows);
  }
  // The widest results and scratch arrays have 16 bytes for each element.
  checked_bytes(op, DType::complex128, reduced_shape(values, std::max(rows, count)));
  check_same_device(op, names.ids, ids, names.values, values);
  return {op, names.ids, as_matrix(values), ids, count, reduce};
}

void run(const SegmentCall& call, const Tensor& out, void* holders, const Context& context) {
  auto* const rows = static_cast<std::int64_t*>(holders);
  if (out.device().type == DeviceType::cuda) {
    gpu::segment_reduce({call.op, out.device(), context}, call, out.data(), rows);
  } else {
    cpu::segment_reduce(call, out.data(), rows, context);
  }
}

}  // namespace

void detail::refuse_sum(const SegmentCall& call, std::int64_t segment) {
  const DType dtype = call.values.dtype();
  const int sign_bits = is_signed_int(dtype) ? 1 : 0;
  const std::uint64_t most = ~std::uint64_t{0} >> (64 - 8 * size_of(dtype) + sign_bits);
  const std::int64_t least = sign_bits > 0 ? -static_cast<std::int64_t>(most) - 1 : 0;
  fail_value(call.op, "the sum of segment ", segment, " is outside of ", least, " to ", most,
             ", which ", dtype, " holds; convert the values to ",
             size_of(dtype) < 8 ? "a wider dtype first" : "float64 first, or take their mean");
}

Tensor segment_reduce(const TensorView& values, const TensorView& ids, std::int64_t count,
                      Reduce reduce, const Context& context) {
  const SegmentCall call = checked_call(kForward, values, ids, count, reduce);
  Tensor out =
      allocate_on(call.op, values.device(), values.dtype(), reduced_shape(values, count), context);
  run(call, out, nullptr, context);
  return out;
}

std::pair<Tensor, Tensor> detail::segment_extremes(const TensorView& values, const TensorView& ids,
                                                   std::int64_t count, Reduce reduce,
                                                   const Context& context) {
  const SegmentCall call = checked_call(kForward, values, ids, count, reduce);
  if (reduce == Reduce::sum || reduce == Reduce::mean) {
    fail_value(call.op, "no row holds a sum or a mean; expected min, max or mode");
  }
  const Dims shape = reduced_shape(values, count);
  const Tensor out = allocate_on(call.op, values.device(), values.dtype(), shape, context);
  const Tensor holders = allocate_on(call.op, values.device(), DType::int64, shape, context);
  run(call, out, holders.data(), context);
  return {out, holders};
}

Tensor detail::segment_gradient(const SegmentNames& names, const TensorView& grad,
                                const TensorView& values, const TensorView& ids, Reduce reduce,
                                const Context& context) {
  const char* const op = names.op;
  const SegmentCall call =
      checked_call(names, values, ids, grad.rank() > 0 ? grad.shape()[0] : 0, reduce);
  if (!is_float(values.dtype())) {
    fail_type(op, names.values, " has dtype ", values.dtype(), ", but only floats have a gradient");
  }
  if (grad.dtype() != values.dtype()) {
    fail_type(op, "grad has dtype ", grad.dtype(), " but ", names.values, " has dtype ",
              values.dtype());
  }
  if (grad.rank() != values.rank()) {
    fail_value(op, "grad has shape ", grad.shape(), " but ", names.values, " has shape ",
               values.shape());
  }
  if (grad.rank() == 2 && grad.shape()[1] != values.shape()[1]) {
    fail_value(op, "grad has ", grad.shape()[1], " columns but ", names.values, " has ",
               values.shape()[1]);
  }
  check_same_device(op, "grad", grad, names.values, values);
  Tensor out = allocate_on(op, values.device(), values.dtype(), values.shape(), context);
  if (out.device().type == DeviceType::cuda) {
    gpu::segment_reduce_backward({op, out.device(), context}, call, as_matrix(grad), out.data());
  } else {
    cpu::segment_reduce_backward(call, as_matrix(grad), out.data(), context);
  }
  return out;
}

Tensor segment_reduce_backward(const TensorView& grad, const TensorView& values,
                               const TensorView& ids, Reduce reduce, const Context& context) {
  return segment_gradient({"segment_reduce_backward", "values", "ids"}, grad, values, ids, reduce,
                          context);
}

}  // namespace lanewise

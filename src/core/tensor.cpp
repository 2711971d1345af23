#include "lanewise/tensor.h"

#include <array>

#include "core/check.h"
#include "core/memory.h"

namespace lanewise {

using detail::fail_value;

const char* name_of(DType dtype) noexcept {
  static constexpr std::array kNames = {
      "bool",   "int8",    "int16",    "int32",   "int64",   "uint8",     "uint16",    "uint32",
      "uint64", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"};
  const auto index = static_cast<std::size_t>(dtype);
  return index < kNames.size() ? kNames[index] : "unknown";
}

TensorView::TensorView(void* data, DType dtype, Dims shape, Dims strides, Device device)
    : TensorView(data, dtype, device, std::move(shape), std::move(strides), size_of(dtype)) {}

TensorView TensorView::from_byte_strides(void* data, DType dtype, Dims shape, Dims byte_strides,
                                         Device device) {
  return {data, dtype, device, std::move(shape), std::move(byte_strides), 1};
}

TensorView::TensorView(void* data, DType dtype, Device device, Dims&& shape, Dims&& strides,
                       int stride_unit)
    : data_(data),
      shape_(std::move(shape)),
      strides_(std::move(strides)),
      device_(device),
      dtype_(dtype) {
  constexpr const char* kOp = "TensorView";
  if (dtype > DType::complex128) detail::fail_type(kOp, "unknown dtype ", static_cast<int>(dtype));
  const std::int64_t bytes = detail::checked_bytes(kOp, dtype, shape_);
  if (data == nullptr && bytes > 0) fail_value(kOp, "data is null, but the shape is ", shape_);
  const bool given = !strides_.empty();
  if (!given) strides_ = shape_;
  if (strides_.size() != rank()) {
    fail_value(kOp, "strides ", strides_, " need one entry for each axis of shape ", shape_);
  }

  std::int64_t dense = size_of(dtype);
  std::int64_t reach = 0;
  for (std::size_t axis = rank(); axis-- > 0;) {
    const std::int64_t length = shape_[axis];
    std::int64_t& stride = strides_[axis];
    size_ *= length;
    // The stride of an axis that is never stepped along means nothing, so it may be anything.
    if (!given || length == 1 || bytes == 0) {
      stride = dense;
    } else {
      std::int64_t span = 0;
      if (__builtin_mul_overflow(stride, stride_unit, &stride) ||
          __builtin_mul_overflow(stride, stride < 0 ? 1 - length : length - 1, &span) ||
          span > detail::kMaxBytes - reach) {
        fail_value(kOp, "the stride of axis ", axis, " overflows with shape ", shape_);
      }
      reach += span;
      contiguous_ = contiguous_ && stride == dense;
    }
    dense *= std::max<std::int64_t>(length, 1);
  }
}

TensorView TensorView::reinterpreted(DType dtype, Dims shape, Dims byte_strides) const {
  TensorView view(data_, dtype, device_, std::move(shape), std::move(byte_strides), 1);
  view.owner_ = owner_;
  view.writable_ = writable_;
  view.mapped_ = mapped_;
  return view;
}

void TensorView::check_size(std::size_t elements) const {
  if (elements != static_cast<std::size_t>(size_)) {
    fail_value("TensorView", "the span has ", elements, " elements, but shape ", shape_, " has ",
               size_);
  }
}

void TensorView::check_access(DType wanted, bool writing) const {
  if (wanted != dtype_) detail::fail_type("data_as", "the tensor holds ", dtype_, ", not ", wanted);
  if (writing && !writable_) fail_value("data_as", "the view is read-only; ask for a const type");
}

Tensor::Tensor(DType dtype, Dims shape)
    : Tensor(detail::allocate(detail::checked_bytes("Tensor", dtype, shape)), dtype, shape) {}

Tensor::Tensor(TensorView view, std::shared_ptr<void> owner) : TensorView(std::move(view)) {
  if (owner_.use_count() == 0) {
    owner_ = std::move(owner);
  } else if (owner.use_count() > 0 && (owner.owner_before(owner_) || owner_.owner_before(owner))) {
    owner_ = {std::make_shared<std::array<decltype(owner), 2>>(std::array{owner, owner_}),
              owner.get()};
  }
}

Tensor::Tensor(std::shared_ptr<void> memory, DType dtype, Dims& shape)
    : TensorView(memory.get(), dtype, std::move(shape)) {
  owner_ = std::move(memory);
}

}  // namespace lanewise

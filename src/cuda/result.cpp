#include "cuda/result.h"

#include "core/check.h"
#include "cuda/queue.h"

namespace lanewise::detail {

Tensor allocate_on(const char* op, Device device, DType dtype, const Dims& shape,
                   const Context& context) {
  if (device.type == DeviceType::cpu) return {dtype, shape};
  const std::int64_t bytes = checked_bytes(op, dtype, shape);
  if (context.allocate == nullptr) {
    const std::shared_ptr<void> memory = gpu::allocate({op, device, context}, bytes);
    return {TensorView(memory.get(), dtype, shape, {}, device), memory};
  }
  Tensor tensor = context.allocate(dtype, shape, device, context.stream);
  if (tensor.dtype() != dtype || tensor.shape() != shape || tensor.device() != device ||
      !tensor.contiguous() || !tensor.writable() ||
      reinterpret_cast<std::uintptr_t>(tensor.data()) % 16 != 0) {
    fail_value(op, "context.allocate must return a writable, contiguous ", dtype,
               " tensor of shape ", shape, " on ", device, ", aligned to 16 bytes");
  }
  return tensor;
}

}  // namespace lanewise::detail

#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <type_traits>
#include <utility>

#include "lanewise/dims.h"
#include "lanewise/dtype.h"
#include "lanewise/export.h"

namespace lanewise {

enum class DeviceType : std::uint8_t { cpu, cuda };

struct Device {
  DeviceType type = DeviceType::cpu;
  int index = 0;
  friend bool operator==(const Device&, const Device&) = default;
};

/// Describes memory. A view of a Tensor keeps that tensor's memory alive; any other memory must
/// outlive its view. A view made from a pointer to const is read-only, and is refused as an output.
/// Constructors throw Error for a negative or overflowing size, and for a null pointer unless the
/// tensor is empty. The pointer needs no alignment.
class LANEWISE_API TensorView {
 public:
  /// `strides` count elements and may be negative or zero; leave them out for row-major order.
  TensorView(void* data, DType dtype, Dims shape, Dims strides = {}, Device device = {});
  TensorView(const void* data, DType dtype, Dims shape, Dims strides = {}, Device device = {})
      : TensorView(const_cast<void*>(data), dtype, std::move(shape), std::move(strides), device) {
    writable_ = false;
  }
  /// Takes the dtype from the pointer's type.
  template <class T>
  TensorView(T* data, Dims shape, Dims strides = {}, Device device = {})
      : TensorView(data, dtype_of<T>(), std::move(shape), std::move(strides), device) {}
  /// Views the elements in row-major order. Throws Error unless `shape` has exactly so many.
  template <class T, std::size_t kExtent>
  TensorView(std::span<T, kExtent> elements, Dims shape)
      : TensorView(elements.data(), std::move(shape)) {
    check_size(elements.size());
  }
  /// Views the elements along one axis.
  template <class T, std::size_t kExtent>
  explicit TensorView(std::span<T, kExtent> elements)
      : TensorView(elements.data(), {elements.size()}) {}

  /// These strides need not be multiples of the element size, as in an array of packed records.
  static TensorView from_byte_strides(void* data, DType dtype, Dims shape, Dims byte_strides,
                                      Device device = {});

  /// Returns the address of the first element. Write through it only if writable().
  void* data() const noexcept { return data_; }
  /// Returns that address as a T*. Throws Error unless T is the dtype, and is const for a read-only
  /// view.
  template <class T>
  T* data_as() const {
    check_access(dtype_of<T>(), !std::is_const_v<T>);
    return static_cast<T*>(data_);
  }
  DType dtype() const noexcept { return dtype_; }
  Device device() const noexcept { return device_; }
  /// A temporary gives copies of these two, so a loop over `operation(x).shape()` is safe.
  const Dims& shape() const& noexcept { return shape_; }
  Dims shape() const&& { return shape_; }
  const Dims& byte_strides() const& noexcept { return strides_; }
  Dims byte_strides() const&& { return strides_; }
  std::size_t rank() const noexcept { return shape_.size(); }
  /// Returns the number of elements.
  std::int64_t size() const noexcept { return size_; }
  bool writable() const noexcept { return writable_; }
  /// Returns whether the elements lie in row-major order without gaps.
  bool contiguous() const noexcept { return contiguous_; }

  /// Returns whether the view was made by as_mapped().
  bool mapped() const noexcept { return mapped_; }

  TensorView read_only() const {
    TensorView view = *this;
    view.writable_ = false;
    return view;
  }
  /// Returns another view that starts at the same byte, and is just as writable and mapped.
  TensorView reinterpreted(DType dtype, Dims shape, Dims byte_strides) const;
  /// Says that the memory may be a mapping of a file. Two such views overlap where their ranges of
  /// one file do, whatever their addresses are.
  TensorView as_mapped() const& { return TensorView(*this).as_mapped(); }
  TensorView as_mapped() && {
    mapped_ = true;
    return std::move(*this);
  }

 private:
  friend class Tensor;

  TensorView(void* data, DType dtype, Device device, Dims&& shape, Dims&& strides, int stride_unit);
  void check_size(std::size_t elements) const;
  void check_access(DType wanted, bool writing) const;

  void* data_;
  std::int64_t size_ = 1;
  Dims shape_;
  Dims strides_;
  std::shared_ptr<void> owner_;
  Device device_;
  DType dtype_;
  bool writable_ = true;
  bool contiguous_ = true;
  bool mapped_ = false;
};

/// A tensor is a view that keeps its memory alive. Copies share the elements.
class LANEWISE_API Tensor : public TensorView {
 public:
  /// Makes a float32 tensor of shape [0], to which a result can be assigned.
  Tensor() : TensorView(static_cast<float*>(nullptr), {0}) {}
  /// Allocates uninitialised, contiguous CPU memory, aligned to 64 bytes.
  Tensor(DType dtype, Dims shape);
  /// Keeps `owner`, beside whatever `view` keeps, for as long as the tensor or a view of it lives.
  Tensor(TensorView view, std::shared_ptr<void> owner);

  const std::shared_ptr<void>& owner() const noexcept { return owner_; }

 private:
  Tensor(std::shared_ptr<void> memory, DType dtype, Dims& shape);
};

/// Large results and scratch memory are recycled through a bounded pool, as fresh pages cost more
/// than the operators do. This function gives the pool's idle memory back to the system, and
/// returns its size in bytes.
LANEWISE_API std::size_t release_memory();

}  // namespace lanewise

#pragma once

// This header defines LocalTensor and GlobalTensor. Making a view checks nothing; each access
// through one is checked.

#include <utility>

#include "lanewise/ascendc/numbers.h"

namespace lanewise::ascendc::detail {

// This is a LocalTensor without its C++ type.
struct Local {
  Type type = Type::other;
  int width = 1;            // An element has this many bytes.
  int buffer = -1;          // The tensor was taken from this buffer.
  std::int64_t offset = 0;  // The offset counts bytes from the start of the Unified Buffer.
  std::int64_t bytes = 0;

  template <class T>
  Local as() const {
    return {type_of<T>(), sizeof(T), buffer, offset, bytes};
  }
};

// This is a GlobalTensor without its C++ type.
struct Global {
  Type type = Type::other;
  int width = 1;
  const void* base = nullptr;  // This pointer from SetGlobalBuffer selects the allocation.
  std::int64_t offset = 0;     // The offset counts bytes from `base`.
  std::int64_t declared = -1;  // This is SetGlobalBuffer's size in bytes, or -1 if it got none.
};

template <class T>
constexpr std::int64_t bytes_of(std::int64_t elements) {
  return std::is_same_v<T, Int4> ? elements / 2 : elements * std::int64_t{sizeof(T)};
}

template <class T>
Global global_at(const T* pointer) {
  return {type_of<T>(), sizeof(T), pointer};
}

LANEWISE_ASCENDC_API std::uint64_t get_value(const Local& tensor, std::int64_t index, Site site);
LANEWISE_ASCENDC_API std::uint64_t get_value(const Global& tensor, std::int64_t index, Site site);
LANEWISE_ASCENDC_API void set_value(const Local& tensor, std::int64_t index, std::uint64_t bits,
                                    Site site);
LANEWISE_ASCENDC_API void set_value(const Global& tensor, std::int64_t index, std::uint64_t bits,
                                    Site site);
// Returns a raw pointer to the tensor. Writes through it cannot be tracked, so the whole tensor
// then counts as written.
LANEWISE_ASCENDC_API void* expose(const Local& tensor, Site site);
LANEWISE_ASCENDC_API void* expose(const Global& element, Site site);
// Prints the first `count` elements, with `label` unless that is negative.
LANEWISE_ASCENDC_API void dump(const char* name, const Local& tensor, std::int64_t label,
                               std::int64_t count, Site site);
LANEWISE_ASCENDC_API void dump(const char* name, const Global& tensor, std::int64_t label,
                               std::int64_t count, Site site);

}  // namespace lanewise::ascendc::detail

namespace AscendC {

template <class T>
class LocalTensor {
 public:
  using PrimType = T;

  LocalTensor() = default;
  explicit LocalTensor(const detail::Local& local) : local_(local.as<T>()) {}

  // Runs an expression of operators.h.
  template <class Expression, class = decltype(std::declval<Expression>().right)>
  const LocalTensor& operator=(const Expression& expression) const {
    expression.assign_to(*this);
    return *this;
  }

  LocalTensor operator[](std::int64_t elements) const {
    LocalTensor view = *this;
    view.local_.offset += detail::bytes_of<T>(elements);
    view.local_.bytes -= detail::bytes_of<T>(elements);
    return view;
  }

  template <class U>
  LocalTensor<U> ReinterpretCast() const {
    return LocalTensor<U>(local_);
  }

  T GetValue(std::int64_t index, LANEWISE_SITE) const {
    return detail::from_bits<T>(detail::get_value(local_, index, site));
  }
  template <class U = T>
  void SetValue(std::int64_t index, U value, LANEWISE_SITE) const {
    detail::set_value(local_, index, detail::to_bits(static_cast<T>(value)), site);
  }

  std::uint32_t GetSize() const { return local_.bytes > 0 ? local_.bytes / local_.width : 0; }
  void SetSize(std::uint32_t elements) { local_.bytes = std::int64_t{elements} * local_.width; }
  T* GetPhyAddr(std::int64_t elements = 0, LANEWISE_SITE) const {
    return static_cast<T*>(detail::expose((*this)[elements].local_, site));
  }

  T& operator()(std::int64_t index, LANEWISE_SITE) const {
    LocalTensor element = (*this)[index];
    element.SetSize(1);
    return *element.GetPhyAddr(0, site);
  }

  void Print(LANEWISE_SITE) const { Print(GetSize(), site); }
  void Print(std::uint32_t count, LANEWISE_SITE) const {
    detail::dump("Print", local_, -1, count, site);
  }

  const detail::Local& erased() const { return local_; }

 private:
  detail::Local local_ = detail::Local{}.as<T>();
};

enum class CacheMode : std::uint8_t { CACHE_MODE_DISABLE, CACHE_MODE_NORMAL };

template <class T>
class GlobalTensor {
 public:
  using PrimType = T;

  void SetGlobalBuffer(__gm__ T* buffer) { global_ = detail::global_at(buffer); }
  void SetGlobalBuffer(__gm__ T* buffer, std::uint64_t elements) {
    SetGlobalBuffer(buffer);
    global_.declared = static_cast<std::int64_t>(elements * sizeof(T));
  }

  void SetL2CacheHint(CacheMode /*mode*/) {}

  GlobalTensor operator[](std::int64_t elements) const {
    GlobalTensor view = *this;
    view.global_.offset += detail::bytes_of<T>(elements);
    return view;
  }

  T GetValue(std::int64_t index, LANEWISE_SITE) const {
    return detail::from_bits<T>(detail::get_value(global_, index, site));
  }
  void SetValue(std::int64_t index, T value, LANEWISE_SITE) const {
    detail::set_value(global_, index, detail::to_bits(value), site);
  }

  std::uint64_t GetSize() const {
    const std::int64_t bytes = global_.declared - global_.offset;
    return bytes > 0 ? bytes / global_.width : 0;
  }
  __gm__ T* GetPhyAddr(std::int64_t elements = 0) const {
    return static_cast<T*>(const_cast<void*>(global_.base)) + global_.offset / global_.width +
           elements;
  }

  __gm__ T& operator()(std::int64_t index, LANEWISE_SITE) const {
    return *static_cast<T*>(detail::expose((*this)[index].global_, site));
  }

  const detail::Global& erased() const { return global_; }

 private:
  detail::Global global_ = detail::global_at<T>(nullptr);
};

/// Prints the first `count` elements to standard output. One that was never written shows as "?".
template <class Tensor>
void DumpTensor(const Tensor& tensor, std::uint32_t desc, std::uint32_t count, LANEWISE_SITE) {
  detail::dump("DumpTensor", tensor.erased(), desc, count, site);
}

}  // namespace AscendC

#pragma once

// Version 1 of the DLPack protocol fixes these memory layouts.

#include <cstdint>

namespace lanewise::python::dlpack {

inline constexpr std::int32_t kCpu = 1;
inline constexpr std::int32_t kCuda = 2;
inline constexpr std::int32_t kCudaPinnedHost = 3;

enum Code : std::uint8_t {
  kInt = 0,
  kUnsigned = 1,
  kFloat = 2,
  kBFloat = 4,
  kComplex = 5,
  kBool = 6
};

inline constexpr std::uint64_t kReadOnly = 1;
inline constexpr std::uint64_t kCopied = 2;

struct Version {
  std::uint32_t major;
  std::uint32_t minor;
};

struct DataType {
  std::uint8_t code;
  std::uint8_t bits;
  std::uint16_t lanes;
};

struct Tensor {
  void* data;
  std::int32_t device_type;
  std::int32_t device_index;
  std::int32_t rank;
  DataType dtype;
  std::int64_t* shape;
  std::int64_t* strides;  // They count elements. Older producers give null for row-major order.
  std::uint64_t byte_offset;
};

struct LegacyTensor {
  Tensor tensor;
  void* context;
  void (*deleter)(LegacyTensor*);
};

struct VersionedTensor {
  Version version;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  Tensor tensor;
};

// This is the table behind a type's __dlpack_c_exchange_api__. Its functions return 0, or else -1
// with a Python exception set; `allocate` reports through its callback instead.
struct ExchangeApi {
  Version version;
  const ExchangeApi* older;
  int (*allocate)(Tensor* prototype, VersionedTensor** out, void* error_context,
                  void (*set_error)(void* error_context, const char* kind, const char* message));
  int (*export_owned)(void* object, VersionedTensor** out);
  int (*import_owned)(VersionedTensor* tensor, void** object);
  int (*export_borrowed)(void* object, Tensor* out);  // This may be null.
  int (*current_stream)(std::int32_t device_type, std::int32_t device_index, void** stream);
};

}  // namespace lanewise::python::dlpack

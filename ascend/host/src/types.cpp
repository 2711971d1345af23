#include "types.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "status.h"

namespace lanewise::ascend {
namespace {

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
double read(const void* from) {
  return static_cast<double>(load<T>(from));
}

double read_bool(const void* from) { return load<std::uint8_t>(from) != 0 ? 1 : 0; }
double read_float16(const void* from) { return aclFloat16ToFloat(load<aclFloat16>(from)); }
double read_bfloat16(const void* from) {
  return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(from)} << 16);
}

struct Type {
  aclDataType type;
  DType dtype;
  const char* spelling;
  double (*read)(const void*);
};

constexpr Type kTypes[] = {
    {ACL_FLOAT, DType::float32, "ACL_FLOAT", read<float>},
    {ACL_FLOAT16, DType::float16, "ACL_FLOAT16", read_float16},
    {ACL_BF16, DType::bfloat16, "ACL_BF16", read_bfloat16},
    {ACL_DOUBLE, DType::float64, "ACL_DOUBLE", read<double>},
    {ACL_COMPLEX64, DType::complex64, "ACL_COMPLEX64", nullptr},
    {ACL_COMPLEX128, DType::complex128, "ACL_COMPLEX128", nullptr},
    {ACL_BOOL, DType::boolean, "ACL_BOOL", read_bool},
    {ACL_INT8, DType::int8, "ACL_INT8", read<std::int8_t>},
    {ACL_INT16, DType::int16, "ACL_INT16", read<std::int16_t>},
    {ACL_INT32, DType::int32, "ACL_INT32", read<std::int32_t>},
    {ACL_INT64, DType::int64, "ACL_INT64", read<std::int64_t>},
    {ACL_UINT8, DType::uint8, "ACL_UINT8", read<std::uint8_t>},
    {ACL_UINT16, DType::uint16, "ACL_UINT16", read<std::uint16_t>},
    {ACL_UINT32, DType::uint32, "ACL_UINT32", read<std::uint32_t>},
    {ACL_UINT64, DType::uint64, "ACL_UINT64", read<std::uint64_t>},
};

const Type* find(aclDataType type) {
  for (const Type& entry : kTypes) {
    if (entry.type == type) return &entry;
  }
  return nullptr;
}

const Type& known(aclDataType type) {
  const Type* entry = find(type);
  if (entry == nullptr) fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "unknown data type ", int{type});
  return *entry;
}

}  // namespace

DType to_dtype(aclDataType type) { return known(type).dtype; }

double read_real(const void* from, aclDataType type) { return known(type).read(from); }

const char* spelling(aclDataType type) { return known(type).spelling; }

const char* spelling(aclFormat format) {
  switch (format) {
    case ACL_FORMAT_UNDEFINED:
      return "ACL_FORMAT_UNDEFINED";
    case ACL_FORMAT_NCHW:
      return "ACL_FORMAT_NCHW";
    case ACL_FORMAT_NHWC:
      return "ACL_FORMAT_NHWC";
    case ACL_FORMAT_ND:
      return "ACL_FORMAT_ND";
    case ACL_FORMAT_NC1HWC0:
      return "ACL_FORMAT_NC1HWC0";
    case ACL_FORMAT_FRACTAL_NZ:
      return "ACL_FORMAT_FRACTAL_NZ";
    case ACL_FORMAT_NCDHW:
      return "ACL_FORMAT_NCDHW";
    case ACL_FORMAT_NCL:
      return "ACL_FORMAT_NCL";
  }
  fail(ACL_ERROR_FORMAT_NOT_MATCH, "unknown format ", int{format});
}

}  // namespace lanewise::ascend

size_t aclDataTypeSize(aclDataType dataType) {
  const auto* entry = lanewise::ascend::find(dataType);
  return entry == nullptr ? 0 : lanewise::size_of(entry->dtype);
}

// Every float operation in the next two functions is exact, so the rounding mode cannot change a
// result.

float aclFloat16ToFloat(aclFloat16 value) {
  using Limits = std::numeric_limits<float>;
  const int exponent = (value >> 10) & 31;
  const int fraction = value & 1023;
  float magnitude = fraction == 0 ? Limits::infinity() : Limits::quiet_NaN();
  if (exponent < 31) {
    const int steps = exponent == 0 ? fraction : fraction + 1024;
    magnitude = std::ldexp(static_cast<float>(steps), std::max(exponent, 1) - 25);
  }
  return value >= 0x8000 ? -magnitude : magnitude;
}

aclFloat16 aclFloatToFloat16(float value) {
  const int sign = std::signbit(value) ? 0x8000 : 0;
  const float magnitude = std::fabs(value);
  if (std::isnan(value)) return sign | 0x7E00;
  if (magnitude >= 65520) return sign | 0x7C00;
  // `steps` is the magnitude in units of float16's last place at this exponent. If it rounds up to
  // 2048, the addition below carries into the exponent.
  const int exponent = std::ilogb(std::max(magnitude, 0x1p-14F));
  const float exact = std::ldexp(magnitude, 10 - exponent);
  int steps = static_cast<int>(exact);
  const float rest = exact - static_cast<float>(steps);
  if (rest > 0.5F || (rest == 0.5F && steps % 2 == 1)) ++steps;
  return sign | (((exponent + 14) << 10) + steps);
}

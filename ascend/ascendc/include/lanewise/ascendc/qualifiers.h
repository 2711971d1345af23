#pragma once

// These qualifiers and macros are needed to declare a kernel, in host code as well.

#include <cstdint>

#ifndef __global__
#define __global__
#endif
#define __aicore__
#define __vector__
#define __gm__
#define __ubuf__
#define GM_ADDR __gm__ uint8_t*

#define LANEWISE_ASCENDC_API __attribute__((visibility("default")))

namespace lanewise::ascendc::detail {

// Holds the source location of a call.
struct Site {
  const char* file;
  int line;

  static constexpr Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    return {file, line};
  }
};

}  // namespace lanewise::ascendc::detail

// This is the last parameter of every checked call. Its default is evaluated on the caller's line.
#define LANEWISE_SITE \
  ::lanewise::ascendc::detail::Site site = ::lanewise::ascendc::detail::Site::here()

namespace AscendC {
namespace detail = ::lanewise::ascendc::detail;
}

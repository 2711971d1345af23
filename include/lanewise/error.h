#pragma once

#include <stdexcept>
#include <string>

#include "lanewise/export.h"

namespace lanewise {

enum class ErrorKind {
  invalid_value,  ///< A shape, length, setting or overlap is wrong. Python raises ValueError.
  invalid_type,   ///< A dtype is wrong. Python raises TypeError.
  runtime,        ///< The machine or this build cannot do it. Python raises RuntimeError.
};

/// Operators throw this for bad arguments, before they write any output. A failed allocation throws
/// std::bad_alloc.
class LANEWISE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace lanewise

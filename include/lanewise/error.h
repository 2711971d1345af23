#pragma once

#include <stdexcept>
#include <string>

#include "lanewise/export.h"

namespace lanewise {

enum class ErrorKind {
  invalid_value,  ///< A wrong shape, length, setting or overlap. ValueError in Python.
  invalid_type,   ///< A wrong dtype. TypeError in Python.
  runtime,        ///< The machine or this build cannot do it. RuntimeError in Python.
};

/// Thrown for bad arguments, before any output is written. A failed allocation is std::bad_alloc.
class LANEWISE_API Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const noexcept { return kind_; }

 private:
  ErrorKind kind_;
};

}  // namespace lanewise

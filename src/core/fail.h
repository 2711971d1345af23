#pragma once

// Every error message starts with the operator's name and shows the given and the expected value.

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "lanewise/error.h"
#include "lanewise/tensor.h"

namespace lanewise::detail {

// Names an argument, or an item of a list argument. It prints as "x" or "x[3]".
struct Name {
  Name(const char* argument, std::int64_t index = -1) : argument(argument), index(index) {}
  const char* argument;
  std::int64_t index;
};

void append(std::string& text, const char* part);
void append(std::string& text, const std::string& part);
void append(std::string& text, std::string_view part);
void append(std::string& text, double part);
void append(std::string& text, float part);
void append(std::string& text, DType part);
void append(std::string& text, Device part);
void append(std::string& text, const Dims& part);
void append(std::string& text, const Name& part);
void append(std::string& text, std::integral auto part) { text += std::to_string(part); }

template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorKind kind, const char* op,
                                                 const Parts&... parts) {
  std::string text = op;
  text += ": ";
  (append(text, parts), ...);
  throw Error(kind, text);
}

template <class... Parts>
[[noreturn]] void fail_value(const char* op, const Parts&... parts) {
  fail(ErrorKind::invalid_value, op, parts...);
}

template <class... Parts>
[[noreturn]] void fail_type(const char* op, const Parts&... parts) {
  fail(ErrorKind::invalid_type, op, parts...);
}

template <class... Parts>
[[noreturn]] void fail_runtime(const char* op, const Parts&... parts) {
  fail(ErrorKind::runtime, op, parts...);
}

}  // namespace lanewise::detail

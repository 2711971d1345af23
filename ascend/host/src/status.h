#pragma once

// Inside the library, failures are exceptions. The public functions convert them to a status and a
// message.

#include <array>
#include <atomic>
#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>

#include "aclnn/acl_meta.h"
#include "lanewise/dims.h"

namespace lanewise::ascend {

struct Failure : std::runtime_error {
  Failure(int code, const std::string& message) : std::runtime_error(message), status(code) {}
  int status;
};

// Names an argument in an error message, with an optional index, as in "x1[2]".
struct Name {
  Name(const char* argument, std::int64_t position = -1) : text(argument), index(position) {}
  const char* text;
  std::int64_t index;
};

std::ostream& operator<<(std::ostream& stream, Name name);
std::ostream& operator<<(std::ostream& stream, const Dims& dims);

// `status` is an ACL code, or ACLNN_ERR_PARAM_NULLPTR. publish() translates it.
template <class... Parts>
[[noreturn, gnu::cold]] void fail(int status, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw Failure(status, message.str());
}

void check_not_null(Name name, const void* pointer);

// Holds a status and its message. It needs no allocation and no destructor, so it works when memory
// has run out and during exit.
struct Report {
  int status = ACL_SUCCESS;
  std::array<char, 512> message{};
};

// Describes the exception that is being handled.
Report report_exception(const char* function) noexcept;

// If this is set, aclGetRecentErrMsg calls it with each message that it returns.
inline constinit std::atomic<void (*)(const char*)> message_was_read{nullptr};

// There are two families of status codes.
enum class Codes : std::uint8_t { acl, aclnn };

// Keeps the message for aclGetRecentErrMsg, and returns the status as one of `codes`.
int publish(const Report& report, Codes codes) noexcept;

}  // namespace lanewise::ascend

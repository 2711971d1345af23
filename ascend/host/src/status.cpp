#include "status.h"

#include <cstdarg>
#include <cstdio>
#include <new>
#include <utility>

#include "lanewise/error.h"

namespace lanewise::ascend {
namespace {

constinit thread_local Report recent;

}  // namespace

std::ostream& operator<<(std::ostream& stream, Name name) {
  stream << name.text;
  return name.index < 0 ? stream : stream << '[' << name.index << ']';
}

std::ostream& operator<<(std::ostream& stream, const Dims& dims) {
  stream << '[';
  const char* separator = "";
  for (const std::int64_t length : dims) stream << std::exchange(separator, ", ") << length;
  return stream << ']';
}

void check_not_null(Name name, const void* pointer) {
  if (pointer == nullptr) fail(ACLNN_ERR_PARAM_NULLPTR, name, " is null");
}

Report report_exception(const char* function) noexcept {
  const auto describe = [function](int status, const char* cause) {
    Report report{status};
    std::snprintf(report.message.data(), report.message.size(), "%s: %s", function, cause);
    return report;
  };
  try {
    throw;
  } catch (const Failure& failure) {
    return describe(failure.status, failure.what());
  } catch (const Error& error) {
    const bool our_fault = error.kind() == ErrorKind::runtime;
    return describe(our_fault ? ACL_ERROR_INTERNAL_ERROR : ACL_ERROR_INVALID_PARAM, error.what());
  } catch (const std::bad_alloc&) {
    return describe(ACL_ERROR_BAD_ALLOC, "out of memory");
  } catch (const std::exception& error) {
    return describe(ACL_ERROR_INTERNAL_ERROR, error.what());
  }
}

int publish(const Report& report, Codes codes) noexcept {
  recent = report;
  if (codes == Codes::acl) {
    return report.status == ACLNN_ERR_PARAM_NULLPTR ? ACL_ERROR_INVALID_PARAM : report.status;
  }
  switch (report.status) {
    case ACLNN_ERR_PARAM_NULLPTR:
      return report.status;
    case ACL_ERROR_UNINITIALIZE:
      return ACLNN_ERR_RUNTIME_ERROR;
    case ACL_ERROR_BAD_ALLOC:
    case ACL_ERROR_INTERNAL_ERROR:
      return ACLNN_ERR_INNER;
    default:
      return ACLNN_ERR_PARAM_INVALID;
  }
}

}  // namespace lanewise::ascend

const char* aclGetRecentErrMsg() {
  using lanewise::ascend::recent;
  if (std::exchange(recent.status, ACL_SUCCESS) == ACL_SUCCESS) return nullptr;
  if (const auto callback = lanewise::ascend::message_was_read.load())
    callback(recent.message.data());
  return recent.message.data();
}

void aclAppLog(aclLogLevel logLevel, const char* func, const char* file, uint32_t line,
               const char* fmt, ...) {
  constexpr const char* kLevels[] = {"DEBUG", "INFO", "WARNING", "ERROR"};
  if (func == nullptr || file == nullptr || fmt == nullptr) return;
  std::array<char, 1024> text{};
  std::va_list values;
  va_start(values, fmt);
  std::vsnprintf(text.data(), text.size(), fmt,
                 values);  // NOLINT(clang-analyzer-valist.Uninitialized)
  va_end(values);
  std::fprintf(stderr, "[%s] %s:%u %s: %s\n", kLevels[logLevel & 3], file, line, func, text.data());
}

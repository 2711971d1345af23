#pragma once

// Runs a faulty kernel, whose report must name the call, the line and the core.

#include <atomic>

#include "harness.h"

namespace lanewise::test {

inline std::atomic<const char*> faulty_file;
inline std::atomic<int> faulty_line;

// Marks the call that the finding must name.
#define FAULTY(...) (faulty_file = __FILE__, faulty_line = __LINE__, __VA_ARGS__)

struct Expected {
  Check check;
  const char* call;
  const char* words;
  int blocks = 1;
  int core = 0;
  ascendc::Options options{};
};

inline void expect_finding(bool is_error, const Expected& expected,
                           const std::function<void()>& body) {
  SCOPED_TRACE(expected.words);
  const Report report = launch(expected.blocks, body, expected.options);
  EXPECT_EQ(report.status, is_error ? ACL_ERROR_RT_VECTOR_CORE_EXCEPTION : ACL_SUCCESS);
  ASSERT_FALSE(report.findings.empty());
  const ascendc::Finding& finding = report.findings[0];
  const std::string start = std::string(faulty_file) + ":" + std::to_string(faulty_line) +
                            (is_error ? ": error: " : ": warning: ") + expected.call + " on core " +
                            std::to_string(expected.core) + ": ";
  EXPECT_EQ(to_string(finding), start + finding.message);
  EXPECT_EQ(finding.check, expected.check);
  EXPECT_NE(finding.message.find(expected.words), std::string::npos) << finding.message;
}

inline void fails(const Expected& expected, const std::function<void()>& body) {
  expect_finding(true, expected, body);
}
inline void warns(const Expected& expected, const std::function<void()>& body) {
  expect_finding(false, expected, body);
}

}  // namespace lanewise::test

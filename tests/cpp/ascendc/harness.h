#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

#include "lanewise/ascendc.h"
#include "tikicpulib.h"

namespace lanewise::test {

using namespace AscendC;
using ascendc::Check;
using ascendc::Report;

// Owns a block from GmAlloc.
template <class T>
class Gm {
 public:
  explicit Gm(std::size_t count)
      : count_(count), data_(static_cast<T*>(GmAlloc(count * sizeof(T)))) {}
  Gm(std::size_t count, T value) : Gm(count) { std::fill_n(data_, count, value); }
  Gm(const Gm&) = delete;
  Gm& operator=(const Gm&) = delete;
  ~Gm() { GmFree(data_); }

  T* data() const { return data_; }
  std::vector<T> values() const { return {data_, data_ + count_}; }
  GlobalTensor<T> operator[](std::int64_t offset) const {
    GlobalTensor<T> tensor;
    tensor.SetGlobalBuffer(data_);
    return tensor[offset];
  }

 private:
  std::size_t count_;
  T* data_;
};

// Returns a new TBuf that was never written.
template <class T>
LocalTensor<T> blank(int count) {
  TBuf<> buffer;
  GetTPipePtr()->InitBuffer(buffer, count * sizeof(T));
  return buffer.Get<T>();
}

// Returns a new TBuf that holds first, first + step, and so on.
template <class T>
LocalTensor<T> ramp(int count, int first = 0, int step = 1) {
  const LocalTensor<T> tensor = blank<T>(count);
  for (int i = 0; i < count; ++i) tensor.SetValue(i, first + i * step);
  return tensor;
}

// Runs `body` on each block, with a pipe open, and keeps standard error quiet.
inline Report launch(int blocks, const std::function<void()>& body, ascendc::Options options = {}) {
  // These kernels are fragments, which write only parts of their outputs.
  options.partial_outputs = true;
  options.name_callers = false;
  const auto entry = +[](const std::function<void()>* function) {
    TPipe pipe;
    (*function)();
  };
  ascendc::set_options(options);
  testing::internal::CaptureStderr();
  const int status = ICPU_RUN_KF(entry, blocks, &body);
  const std::string printed = testing::internal::GetCapturedStderr();
  ascendc::set_options({});

  Report report = ascendc::last_report();
  EXPECT_EQ(status, report.status);
  std::string findings;
  for (const ascendc::Finding& finding : report.findings) findings += to_string(finding) + '\n';
  EXPECT_EQ(printed, findings);
  return report;
}

// Runs `body` in the same way, and expects no finding.
inline Report run(int blocks, const std::function<void()>& body,
                  const ascendc::Options& options = {}) {
  Report report = launch(blocks, body, options);
  for (const ascendc::Finding& finding : report.findings) ADD_FAILURE() << to_string(finding);
  return report;
}

}  // namespace lanewise::test

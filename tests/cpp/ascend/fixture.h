#pragma once

#include <gtest/gtest.h>

#include <future>
#include <string>
#include <vector>

#include "../../../ascend/host/src/runtime.h"

namespace lanewise::test {

using Shape = std::vector<std::int64_t>;

#define EXPECT_OK(call) EXPECT_TRUE(::lanewise::test::gives(call, ACL_SUCCESS, ""))
#define EXPECT_FAILS(call, status, words) EXPECT_TRUE(::lanewise::test::gives(call, status, words))

inline testing::AssertionResult gives(int status, int wanted, const char* words) {
  const char* text = aclGetRecentErrMsg();
  const std::string message = text != nullptr ? text : "";
  if (status == wanted && message.find(words) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "status " << status << ": " << message;
}

// Holds up a stream until it is opened.
class Gate {
 public:
  explicit Gate(aclrtStream stream) {
    EXPECT_OK(ascend::enqueue("Gate", stream, [&](ascend::Runtime& /*runtime*/) {
      return ascend::Work{{}, [opened = opened_.get_future().share()] { opened.wait(); }};
    }));
  }
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

class Ascend : public testing::Test {
 protected:
  void SetUp() override {
    EXPECT_OK(aclInit(nullptr));
    EXPECT_OK(aclrtSetDevice(0));
    EXPECT_OK(aclrtCreateStream(&stream));
  }
  void TearDown() override { EXPECT_OK(aclFinalize()); }

  static void* allocate(std::size_t bytes) {
    void* block = nullptr;
    EXPECT_OK(aclrtMalloc(&block, bytes, ACL_MEM_MALLOC_HUGE_FIRST));
    return block;
  }

  template <class T>
  static T* upload(const std::vector<T>& values) {
    const std::size_t bytes = values.size() * sizeof(T);
    void* block = allocate(bytes);
    EXPECT_OK(aclrtMemcpy(block, bytes, values.data(), bytes, ACL_MEMCPY_HOST_TO_DEVICE));
    return static_cast<T*>(block);
  }

  static aclTensor* tensor(void* data, aclDataType type, const Shape& shape,
                           aclFormat format = ACL_FORMAT_ND, const Shape& strides = {},
                           std::int64_t offset = 0) {
    return aclCreateTensor(shape.data(), shape.size(), type,
                           strides.empty() ? nullptr : strides.data(), offset, format, shape.data(),
                           shape.size(), data);
  }

  static aclTensorList* list(const std::vector<const aclTensor*>& tensors) {
    return aclCreateTensorList(tensors.data(), tensors.size());
  }

  aclrtStream stream = nullptr;
};

}  // namespace lanewise::test

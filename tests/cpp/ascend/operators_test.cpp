#include <bit>
#include <cmath>
#include <random>

#include "aclnnop/aclnn_foreach_addcdiv_scalar.h"
#include "aclnnop/aclnn_foreach_addcdiv_scalar_v2.h"
#include "asdsip.h"
#include "fixture.h"

namespace lanewise::test {
namespace {

using namespace AsdSip;
using Complex = std::complex<float>;
using Floats = std::vector<float>;

TEST_F(Ascend, SwapReadsAStridedViewAfterItsDescriptorsAreGone) {
  std::vector<Complex> values(1 + 3 * 70 * 100);
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = Complex(i, -1.0F * i);
  Complex* result = upload(std::vector<Complex>(3 * 45 * 70));
  aclTensor* in =
      tensor(upload(values), ACL_COMPLEX64, {3, 70, 45}, ACL_FORMAT_ND, {7000, 100, 2}, 1);
  aclTensor* out = tensor(result, ACL_COMPLEX64, {3, 45, 70});
  Gate gate(stream);
  EXPECT_OK(swapLast2Axes(in, out, stream));
  EXPECT_OK(aclDestroyTensorList(list({in, out})));
  EXPECT_EQ(result[0], Complex());
  gate.open();
  EXPECT_OK(aclrtSynchronizeStream(stream));
  for (int i = 0; i < 3 * 45 * 70; ++i) {
    ASSERT_EQ(result[i], values[1 + i / (45 * 70) * 7000 + i % 70 * 100 + i / 70 % 45 * 2]) << i;
  }
  EXPECT_OK(swapLast2Axes(tensor(nullptr, ACL_COMPLEX64, {0, 4}),
                          tensor(nullptr, ACL_COMPLEX64, {4, 0}), stream));
}

TEST_F(Ascend, SwapAcceptsItsLimitAndNoMore) {
  void* small = allocate(8);
  std::size_t size = 0;
  const auto complex = [&](const Shape& shape) { return tensor(small, ACL_COMPLEX64, shape); };
  aclTensor* square = complex({60000, 60000});
  EXPECT_OK(swapLast2AxesGetWorkspaceSize(square, square, &size));
  EXPECT_GT(size, 0U);
  // Only the lack of memory stops the call itself.
  EXPECT_FAILS(swapLast2Axes(square, square, stream), ACL_ERROR_INVALID_PARAM,
               "needs 28800000000 bytes");
  aclTensor* row = complex({1, 3'600'000'001});
  aclTensor* column = complex({3'600'000'001, 1});
  EXPECT_FAILS(swapLast2AxesGetWorkspaceSize(row, column, &size), ACL_ERROR_OP_INPUT_NOT_MATCH,
               "3600000001 elements");
  EXPECT_FAILS(swapLast2Axes(row, column, stream), ACL_ERROR_OP_INPUT_NOT_MATCH, "at most");
}

TEST_F(Ascend, SwapRefusesMistakesAndWritesNothing) {
  Complex* from = upload(std::vector<Complex>(6, 1));
  Complex* to = upload(std::vector<Complex>(6, 2));
  aclTensor* in = tensor(from, ACL_COMPLEX64, {2, 3});
  aclTensor* out = tensor(to, ACL_COMPLEX64, {3, 2});
  constexpr int kInvalid = ACL_ERROR_INVALID_PARAM;
  EXPECT_FAILS(swapLast2Axes(nullptr, out, stream), kInvalid, "inTensor is null");
  EXPECT_FAILS(swapLast2Axes(tensor(from, ACL_DOUBLE, {2, 3}), out, stream),
               ACL_ERROR_UNSUPPORTED_DATA_TYPE, "ACL_DOUBLE");
  EXPECT_FAILS(swapLast2Axes(in, tensor(to, ACL_COMPLEX64, {3, 2}, ACL_FORMAT_NCHW), stream),
               ACL_ERROR_FORMAT_NOT_MATCH, "outTensor has format ACL_FORMAT_NCHW");
  for (const Shape& shape : {Shape{6}, Shape{1, 1, 2, 3}}) {
    EXPECT_FAILS(swapLast2Axes(tensor(from, ACL_COMPLEX64, shape), out, stream),
                 ACL_ERROR_OP_INPUT_NOT_MATCH, "rank 2 or 3");
  }
  EXPECT_FAILS(swapLast2Axes(in, tensor(to, ACL_COMPLEX64, {2, 3}), stream),
               ACL_ERROR_OP_OUTPUT_NOT_MATCH, "shape [2, 3], expected [3, 2]");
  EXPECT_FAILS(swapLast2Axes(in, tensor(to, ACL_COMPLEX64, {3, 2}, ACL_FORMAT_ND, {}, 1), stream),
               kInvalid, "outTensor overruns");
  EXPECT_FAILS(swapLast2Axes(tensor(nullptr, ACL_COMPLEX64, {2, 3}), out, stream), kInvalid,
               "address of inTensor is null");
  EXPECT_FAILS(swapLast2Axes(tensor(to, ACL_COMPLEX64, {2, 3}), out, stream), kInvalid, "overlaps");
  std::size_t size = 0;
  EXPECT_OK(swapLast2AxesGetWorkspaceSize(&size));
  EXPECT_FAILS(swapLast2Axes(in, out, stream, allocate(size - 1)), kInvalid, "workspace overruns");
  EXPECT_FAILS(swapLast2AxesGetWorkspaceSize(nullptr), kInvalid, "size is null");
  EXPECT_FAILS(swapLast2Axes(in, out, &size), ACL_ERROR_INVALID_RESOURCE_HANDLE, "stream");
  EXPECT_OK(aclrtSynchronizeDevice());
  EXPECT_EQ(std::count(to, to + 6, Complex(2)), 6);
}

class Foreach : public Ascend {
 protected:
  static aclTensorList* floats(float* data, const Shape& shape, aclFormat format = ACL_FORMAT_ND) {
    return list({tensor(data, ACL_FLOAT, shape, format)});
  }
  template <class T>
  static aclScalar* scalar(T value, aclDataType type) {
    return aclCreateScalar(&value, type);
  }
  int prepare(aclTensorList* x1, aclTensorList* x2, aclTensorList* x3, aclScalar* factor,
              aclTensorList* out) {
    return aclnnForeachAddcdivScalarV2GetWorkspaceSize(x1, x2, x3, factor, out, &size, &executor);
  }
  int launch() { return aclnnForeachAddcdivScalarV2(nullptr, size, executor, stream); }

  std::uint64_t size = 0;
  aclOpExecutor* executor = nullptr;
};

TEST_F(Foreach, UpdatesInPlaceWithAScalarOfAnyRealType) {
  const std::pair<aclScalar*, float> cases[] = {{scalar(0.25F, ACL_FLOAT), 0.25F},
                                                {scalar(-1.5, ACL_DOUBLE), -1.5F},
                                                {scalar<std::uint16_t>(0x4100, ACL_FLOAT16), 2.5F},
                                                {scalar<std::uint16_t>(0xC040, ACL_BF16), -3},
                                                {scalar<std::int8_t>(-7, ACL_INT8), -7},
                                                {scalar<std::int64_t>(-70000, ACL_INT64), -70000},
                                                {scalar<std::uint16_t>(40000, ACL_UINT16), 40000},
                                                {scalar(true, ACL_BOOL), 1}};
  aclTensorList* x2 = floats(upload(Floats{4, 6}), {1, 1, 2}, ACL_FORMAT_NCL);
  aclTensorList* x3 = floats(upload(Floats{2, -2}), {1, 1, 2});
  for (const auto& [factor, value] : cases) {
    float* data = upload(Floats{1, 2});
    aclTensorList* x1 = floats(data, {1, 1, 2});
    EXPECT_OK(prepare(x1, x2, x3, factor, x1));
    EXPECT_OK(aclDestroyTensorList(x1));
    EXPECT_OK(aclDestroyScalar(factor));
    EXPECT_OK(launch());
    EXPECT_OK(aclrtSynchronizeStream(stream));
    EXPECT_EQ(Floats(data, data + 2), (Floats{1 + 2 * value, 2 - 3 * value}));
  }
  EXPECT_FAILS(launch(), ACLNN_ERR_PARAM_INVALID, "each runs once");
  EXPECT_OK(prepare(list({}), list({}), list({}), scalar(1, ACL_INT32), list({})));
  EXPECT_OK(launch());
}

TEST_F(Foreach, ReadsATensorScalarInStreamOrderAndRoundsEachStep) {
  // The first case is 60000 + (60000 / -1) * 2 in float16, which overflows at the multiplication.
  // The second is 3 + (3 / -1) * 2 in bfloat16.
  const std::tuple<aclDataType, std::vector<std::uint16_t>, int> cases[] = {
      {ACL_FLOAT16, {0x7B53, 0xBC00, 0}, 0xFC00}, {ACL_BF16, {0x4040, 0xBF80, 0}, 0xC040}};
  for (const auto& [type, bits, expected] : cases) {
    std::uint16_t* data = upload(bits);
    float* factor = upload(Floats{0});
    const float two = 2;
    aclTensorList* x = list({tensor(data, type, {})});
    Gate gate(stream);
    EXPECT_OK(aclrtMemcpyAsync(factor, 4, &two, 4, ACL_MEMCPY_HOST_TO_DEVICE, stream));
    EXPECT_OK(aclnnForeachAddcdivScalarGetWorkspaceSize(
        x, x, list({tensor(data + 1, type, {})}), tensor(factor, ACL_FLOAT, {1}),
        list({tensor(data + 2, type, {})}), &size, &executor));
    EXPECT_OK(aclnnForeachAddcdivScalar(nullptr, size, executor, stream));
    gate.open();
    EXPECT_OK(aclrtSynchronizeStream(stream));
    EXPECT_EQ(data[2], expected);
  }
}

// Rounds to so many significant bits, and to a multiple of 2^lowest.
float rounded(float value, int bits, int lowest) {
  const int unit = std::max(std::ilogb(value == 0 ? 1 : value) + 1 - bits, lowest);
  return std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
}

// The golden of the accuracy standard is x1 + (x2 / x3) * scalar, computed in the tensors' dtype.
TEST_F(Foreach, GivesTheGoldenOnTheStandardsSampleData) {
  constexpr std::int64_t kSize = 4096;
  const std::tuple<aclDataType, int, int> formats[] = {
      {ACL_FLOAT, 24, -149}, {ACL_FLOAT16, 11, -24}, {ACL_BF16, 8, -133}};
  std::mt19937 random(0);
  for (const auto& [each_type, bits, lowest] : formats) {
    const aclDataType type = each_type;
    const auto round = [bits = bits, lowest = lowest](float x) { return rounded(x, bits, lowest); };
    const auto encode = [&](const Floats& values) {
      std::vector<std::uint16_t> halves;
      for (const float value : values) {
        const auto word = std::bit_cast<std::uint32_t>(value);
        if (type == ACL_FLOAT) halves.push_back(word & 0xFFFF);
        halves.push_back(type == ACL_FLOAT16 ? aclFloatToFloat16(value) : word >> 16);
      }
      return halves;
    };
    Floats x1, x2, x3, golden;
    for (std::int64_t i = 0; i < kSize; ++i) {
      x1.push_back(round(std::normal_distribution<float>()(random)));
      x2.push_back(round(std::normal_distribution<float>()(random)));
      x3.push_back(round(std::uniform_real_distribution(0.1F, 1.1F)(random)));
      golden.push_back(round(x1[i] + round(round(x2[i] / x3[i]) * 0.37F)));
    }
    const auto on_device = [&](std::uint16_t* data) { return list({tensor(data, type, {kSize})}); };
    const auto input = [&](const Floats& values) { return on_device(upload(encode(values))); };
    for (const bool version_2 : {false, true}) {
      std::uint16_t* out = upload(encode(Floats(kSize)));
      if (version_2) {
        EXPECT_OK(
            prepare(input(x1), input(x2), input(x3), scalar(0.37, ACL_DOUBLE), on_device(out)));
        EXPECT_OK(launch());
      } else {
        EXPECT_OK(aclnnForeachAddcdivScalarGetWorkspaceSize(
            input(x1), input(x2), input(x3), tensor(upload(Floats{0.37F}), ACL_FLOAT, {1}),
            on_device(out), &size, &executor));
        EXPECT_OK(aclnnForeachAddcdivScalar(nullptr, size, executor, stream));
      }
      EXPECT_OK(aclrtSynchronizeStream(stream));
      const std::vector<std::uint16_t> expected = encode(golden);
      EXPECT_TRUE(std::equal(expected.begin(), expected.end(), out)) << type;
    }
  }
}

TEST_F(Foreach, RefusesMistakesAndWritesNothing) {
  constexpr int kInvalid = ACLNN_ERR_PARAM_INVALID;
  float* data = upload(Floats(4, 1));
  aclTensorList* x = floats(data, {3});
  aclScalar* one = scalar(1.0F, ACL_FLOAT);
  const auto with_x2 = [&](aclTensorList* x2) { return prepare(x, x2, x, one, x); };
  EXPECT_FAILS(with_x2(nullptr), ACLNN_ERR_PARAM_NULLPTR, "x2 is null");
  EXPECT_FAILS(with_x2(list({})), kInvalid, "x2 has 0 tensors but x1 has 1");
  EXPECT_FAILS(with_x2(floats(data, {4})), kInvalid, "x2[0] has shape [4] but x1[0] has shape [3]");
  EXPECT_FAILS(with_x2(floats(data, Shape(9, 1))), kInvalid, "rank 9");
  EXPECT_FAILS(with_x2(floats(data, {3}, ACL_FORMAT_FRACTAL_NZ)), kInvalid, "FRACTAL_NZ");
  EXPECT_FAILS(with_x2(list({tensor(data, ACL_BF16, {3})})), kInvalid, "x2[0] has dtype ACL_BF16");
  EXPECT_FAILS(with_x2(floats(data + 2, {3})), kInvalid, "x2[0] overruns");
  EXPECT_FAILS(prepare(list({tensor(data, ACL_DOUBLE, {1})}), x, x, one, x), kInvalid, "DOUBLE");
  EXPECT_FAILS(prepare(x, x, x, scalar(Complex(), ACL_COMPLEX64), x), kInvalid, "a real one");
  EXPECT_FAILS(aclnnForeachAddcdivScalarGetWorkspaceSize(x, x, x, tensor(data, ACL_FLOAT, {2}), x,
                                                         &size, &executor),
               kInvalid, "one element");
  EXPECT_EQ(executor, nullptr);

  EXPECT_OK(with_x2(x));
  EXPECT_FAILS(aclnnForeachAddcdivScalarV2(allocate(8), 9, executor, stream), kInvalid,
               "workspace overruns");
  EXPECT_OK(with_x2(x));
  EXPECT_FAILS(aclnnForeachAddcdivScalar(nullptr, 0, executor, stream), kInvalid, "made for");
  float* freed = upload(Floats(3));
  EXPECT_OK(with_x2(floats(freed, {3})));
  EXPECT_OK(aclrtFree(freed));
  EXPECT_FAILS(launch(), kInvalid, "x2[0] was freed");

  EXPECT_OK(with_x2(floats(data + 1, {3})));
  EXPECT_OK(launch());
  EXPECT_FAILS(aclrtSynchronizeStream(stream), ACL_ERROR_INVALID_PARAM, "out[0] overlaps x2[0]");
  EXPECT_EQ(Floats(data, data + 4), Floats(4, 1));
}

}  // namespace
}  // namespace lanewise::test

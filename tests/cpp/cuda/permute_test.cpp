// These tests compare permute on the device with the CPU, which has its own tests against a plain
// loop.

#include <array>

#include "lanewise/swap.h"
#include "tensor_ops/permute/request.h"
#include "twin.h"

namespace lanewise::test {
namespace {

using enum DType;

void check(DType dtype, const Layout& in, const Dims& axes, bool conjugate = false,
           Layout out = {}) {
  SCOPED_TRACE(testing::Message() << name_of(dtype) << testing::PrintToString(in.shape)
                                  << testing::PrintToString(axes));
  for (const std::int64_t axis : axes) out.shape.push_back(in.shape[axis]);
  Twin x(dtype, in);
  Twin y(dtype, out);
  const auto run = [&](const TensorView& from, const TensorView& to, const Context& context) {
    auto request = detail::PermuteRequest::any_order(from, axes);
    request.conjugate = conjugate;
    request.run(to, context);
  };
  run(x.cpu(), y.cpu(), {});
  run(x.gpu(), y.gpu(), device_context());
  EXPECT_TRUE(y.agrees());
}

TEST(Permute, EveryOrderOfACube) {
  for (const DType dtype : {uint8, float16, float32, complex64, complex128}) {
    Dims axes{0, 1, 2};
    do {
      check(dtype, {{24, 3, 40}}, axes);
      check(dtype, {{17, 19, 2}}, axes);
    } while (std::next_permutation(axes.begin(), axes.end()));
  }
}

TEST(Permute, ImagesAndViews) {
  for (const DType dtype : {uint8, float32}) {
    for (const std::int64_t channels : {3, 64}) {
      check(dtype, {{2, channels, 12, 20}}, {0, 2, 3, 1});
      check(dtype, {{2, 12, 20, channels}}, {0, 3, 1, 2});
    }
    check(dtype, {{32, 3, 24}, {1, 800, 32}}, {0, 2, 1});
    check(dtype, {{20, 3, 24}, {-24, 0, 1}}, {2, 1, 0}, false, {{}, {-64, 20, 1}});
    check(dtype, {{20, 24, 4}, {}, size_of(dtype)}, {1, 0, 2});
    check(dtype, {{2, 0, 3}}, {2, 0, 1});
    check(dtype, {}, {});
  }
}

TEST(Permute, ConjugatesInEveryKernel) {
  // float32 stands for PyTorch's complex32.
  for (const DType dtype : {float32, complex64, complex128}) {
    check(dtype, {{72, 80}}, {1, 0}, true);
    check(dtype, {{67, 69}}, {1, 0}, true);
    check(dtype, {{400, 3}}, {1, 0}, true);
    check(dtype, {{3, 401}}, {1, 0}, true);
    check(dtype, {{20, 18, 2}}, {1, 0, 2}, true);
    check(dtype, {{20, 30}}, {0, 1}, true);
    for (const std::int64_t offset : {1, 2, 4, 8})
      check(dtype, {{20, 30}, {}, offset}, {1, 0}, true);
  }
}

TEST(Permute, AllocatesOnTheDevice) {
  Twin x(float32, {{5, 6, 7}});
  EXPECT_TRUE(same(permute(x.gpu(), {2, 0, 1}, device_context()), permute(x.cpu(), {2, 0, 1})));
}

}  // namespace
}  // namespace lanewise::test

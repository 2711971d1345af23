#include <array>
#include <deque>

#include "lanewise/foreach.h"
#include "twin.h"

namespace lanewise::test {
namespace {

// The lists take more than one launch, and have empty and strided tensors between the dense ones.
TEST(Addcdiv, AScalarForEachTensor) {
  for (const DType dtype : {DType::bfloat16, DType::float32, DType::float64}) {
    std::array<std::deque<Twin>, 3> twins;
    std::array<std::vector<TensorView>, 3> cpu;
    std::array<std::vector<TensorView>, 3> gpu;
    std::vector<double> scalars;
    for (std::int64_t i = 0; i < 100; ++i) {
      const Layout layout = i % 30 == 7 ? Layout{{9}, {2}} : Layout{{i == 50 ? 2500 : i % 11}};
      scalars.push_back(0.37 * static_cast<double>(i - 40));
      for (std::size_t list = 0; list < 3; ++list) {
        // The elements are close to 1, so that a wrong scalar shows in the sum.
        Twin& twin = twins[list].emplace_back(dtype, layout).edit([&](std::byte* element) {
          const std::uint64_t bits = bits_of(dtype, 1 + static_cast<double>(random_bits() % 9) / 7);
          std::memcpy(element, &bits, size_of(dtype));
        });
        cpu[list].push_back(twin.cpu());
        gpu[list].push_back(twin.gpu());
      }
    }
    const std::vector<Tensor> results =
        foreach_addcdiv(gpu[0], gpu[1], gpu[2], scalars, Rounding::once, device_context());
    foreach_addcdiv(gpu[0], gpu[1], gpu[2], scalars, Rounding::once, gpu[0], device_context());
    for (std::size_t i = 0; i < scalars.size(); ++i) {
      const auto one = [&](int list) { return std::span(cpu[list]).subspan(i, 1); };
      EXPECT_TRUE(same(results[i], foreach_addcdiv(one(0), one(1), one(2), scalars[i])[0]));
      foreach_addcdiv(one(0), one(1), one(2), scalars[i], Rounding::once, one(0));
      EXPECT_TRUE(twins[0][i].agrees());
    }
  }
}

}  // namespace
}  // namespace lanewise::test

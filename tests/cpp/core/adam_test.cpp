#include "lanewise/adam.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <cstring>
#include <deque>
#include <vector>

#include "core/half.h"
#include "support.h"

namespace lanewise::test {
namespace {

// Makes tensors that each touch an inaccessible page.
class Arena {
 public:
  explicit Arena(Edge edge) : edge_(edge) {}

  TensorView zeros(DType dtype, std::int64_t size) {
    return {buffers_.emplace_back(size * size_of(dtype), edge_).data(), dtype, {size}};
  }

  TensorView filled(DType dtype, std::int64_t size, double value) {
    TensorView view = zeros(dtype, size);
    const auto fill = [&]<class T>(T element) {
      std::fill_n(static_cast<T*>(view.data()), size, element);
    };
    if (dtype == DType::float16) fill(detail::to_float16(value));
    if (dtype == DType::bfloat16) fill(detail::to_bfloat16(value));
    if (dtype == DType::float32) fill(static_cast<float>(value));
    if (dtype == DType::float64) fill(value);
    return view;
  }

  AdamParameter parameter(DType dtype, DType grad, std::int64_t size) {
    const DType state = dtype == DType::float64 ? dtype : DType::float32;
    return {filled(dtype, size, 3), filled(grad, size, -2), zeros(state, size), zeros(state, size)};
  }

 private:
  Edge edge_;
  std::deque<GuardedBuffer> buffers_;
};

bool holds(const TensorView& view, double value) {
  Arena arena(Edge::end);
  const TensorView wanted = arena.filled(view.dtype(), view.size(), value);
  return std::memcmp(view.data(), wanted.data(), view.size() * size_of(view.dtype())) == 0;
}

TEST(Adam, EveryVariantStaysInsideItsBuffers) {
  using enum DType;
  const EveryThreadRuns every_thread_runs;
  for_each_context([](const Context& context) {
    for (const Edge edge : {Edge::start, Edge::end}) {
      Arena arena(edge);
      std::vector<AdamParameter> parameters;
      std::int64_t elements = 0;
      const auto add = [&](DType dtype, DType grad) {
        for (const std::int64_t size : {0, 1, 16, 31, 20'003}) {
          AdamParameter& added = parameters.emplace_back(arena.parameter(dtype, grad, size));
          // With these settings, every intermediate value is exact.
          added.settings = {.lr = 0.5, .beta1 = 0.5, .beta2 = 0.75, .eps = 2, .weight_decay = 1};
          if (size % 2 != 0) added.max_exp_avg_sq = arena.zeros(added.exp_avg.dtype(), size);
          if (size > 1 && size_of(dtype) == 2) added.master = arena.zeros(float32, size);
          elements += size;
        }
      };
      for (const DType dtype : {float16, bfloat16, float32}) {
        for (const DType grad : {float16, bfloat16, float32}) add(dtype, grad);
      }
      add(float64, float64);

      const AdamResult result = adam_step(parameters, {.skip_non_finite = true}, context);
      EXPECT_FALSE(result.skipped);
      EXPECT_EQ(result.grad_norm, std::sqrt(4.0 * elements));
      for (const AdamParameter& parameter : parameters) {
        EXPECT_EQ(parameter.step, 1);
        EXPECT_TRUE(holds(parameter.param, 1.75));
        EXPECT_TRUE(holds(parameter.master.value_or(parameter.param), 1.75));
        EXPECT_TRUE(holds(parameter.exp_avg, -1));
        EXPECT_TRUE(holds(parameter.exp_avg_sq, 1));
        EXPECT_TRUE(holds(parameter.max_exp_avg_sq.value_or(parameter.exp_avg_sq), 1));
      }
    }
  });
}

TEST(Adam, TheTwoPartsOfAComplexNumberAreTwoParameters) {
  using Pair = std::vector<std::complex<float>>;
  Pair param{{3, 3}, {9, 9}, {3, 3}};
  Pair grad{{-2, 2}, {2, -2}};
  Pair mean(2);
  Pair square(2);
  const auto view = [](Pair& pair, std::int64_t stride = 1) {
    return TensorView(pair.data(), DType::complex64, {2}, {stride});
  };
  std::vector<AdamParameter> parameters{{view(param, 2), view(grad), view(mean), view(square)}};
  parameters[0].settings = {.lr = 1, .beta1 = 0.5, .beta2 = 0.75, .eps = 2, .weight_decay = 0};
  EXPECT_EQ(adam_step(parameters, {.skip_non_finite = true}).grad_norm, 4);
  EXPECT_EQ(param, (Pair{{3.5, 2.5}, {9, 9}, {2.5, 3.5}}));
  EXPECT_EQ(parameters[0].step, 1);
  grad[1].imag(NAN);
  EXPECT_TRUE(adam_step(parameters, {.skip_non_finite = true}).skipped);
  EXPECT_EQ(parameters[0].step, 1);
  parameters[0].grad = {grad.data(), DType::float32, {2}};
  EXPECT_TRUE(refuses("float32, expected complex64", [&] { adam_step(parameters); }));
}

TEST(Adam, RefusesBadArgumentsBeforeWriting) {
  using enum DType;
  Arena arena(Edge::end);
  const AdamParameter first = arena.parameter(float32, float32, 4);
  const AdamParameter second = arena.parameter(float32, float32, 4);
  const auto refused = [&](const char* words, void (*change)(AdamParameter&, const TensorView&)) {
    std::vector parameters{first, second};
    change(parameters[1], first.exp_avg);
    return refuses(words, [&] { adam_step(parameters); });
  };
  using P = AdamParameter&;
  using T = const TensorView&;
  EXPECT_TRUE(refused("exp_avg[1] overlaps exp_avg[0]", [](P p, T other) { p.exp_avg = other; }));
  EXPECT_TRUE(refused("exp_avg[0] overlaps grad[1]", [](P p, T other) { p.grad = other; }));
  EXPECT_TRUE(refused("param[1] is read-only", [](P p, T) { p.param = p.param.read_only(); }));
  EXPECT_TRUE(refused("only a 16-bit parameter", [](P p, T other) { p.master = other; }));
  EXPECT_TRUE(refused("step of param[1] is -1", [](P p, T) { p.step = -1; }));
  EXPECT_TRUE(refused("grad[1] has shape [3]", [](P p, T) {
    p.grad = {p.grad.data(), float32, {3}};
  }));
  EXPECT_TRUE(refused("grad[1] has dtype float64", [](P p, T) {
    p.grad = {p.grad.data(), float64, {2}};
  }));
  EXPECT_TRUE(refused("exp_avg_sq[1] has dtype float16", [](P p, T) {
    p.exp_avg_sq = {p.exp_avg_sq.data(), float16, {4}};
  }));
  EXPECT_TRUE(refused("param[1] is on cuda", [](P p, T) {
    p.param = {p.param.data(), float32, {4}, {}, {DeviceType::cuda}};
  }));
  std::vector parameters{first};
  EXPECT_TRUE(refuses("grad_scale is 0", [&] { adam_step(parameters, {.grad_scale = 0}); }));
  EXPECT_TRUE(refuses("max_grad_norm is", [&] { adam_step(parameters, {.max_grad_norm = NAN}); }));
  EXPECT_TRUE(holds(first.param, 3));
  EXPECT_TRUE(holds(first.exp_avg, 0));
}

}  // namespace
}  // namespace lanewise::test

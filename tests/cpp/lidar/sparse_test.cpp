// These tests hold the sparse operators to plain loops over a std::map of the cells, bit for bit.

#include "lanewise/sparse.h"

#include <array>
#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "support.h"

namespace lanewise::test::sparse {
namespace {

using Cell = std::array<std::int32_t, 3>;

std::vector<Cell> random_cells(int count, int side, int far) {
  std::mt19937 random(count);
  std::vector<Cell> cells(count);
  for (Cell& cell : cells) {
    cell = {int(random() % 2), int(random() % side + random() % 2 * far), int(random() % side)};
  }
  return cells;
}

// Holds random floats, whose last byte touches an inaccessible page.
struct Floats {
  explicit Floats(const Dims& shape)
      : buffer(detail::checked_bytes("test", DType::float32, shape), Edge::end),
        view(buffer.data<float>(), shape) {
    std::mt19937 random(view.size());
    std::generate_n(buffer.data<float>(), view.size(), [&] { return random() * 0x1p-31F - 1; });
  }
  float operator[](std::int64_t i) const { return buffer.data<float>()[i]; }

  GuardedBuffer buffer;
  TensorView view;
};

struct Pair {
  std::int64_t tap, input, output;
};

// Lists the pairs of a 3 x 3 kernel with a padding of 1, by tap, and finds the output's cells.
std::vector<Pair> pairs_of(const std::vector<Cell>& cells, int stride, std::vector<Cell>& outputs) {
  std::multimap<Cell, std::int64_t> rows;
  std::set<Cell> reached;
  for (std::int64_t row = 0; const auto [b, y, x] : cells) {
    rows.emplace(Cell{b, y, x}, row++);
    for (int i = 0; i < 4; ++i) reached.insert({b, (y + i / 2) / 2, (x + i % 2) / 2});
  }
  outputs = stride == 1 ? cells : std::vector(reached.begin(), reached.end());
  std::vector<Pair> pairs;
  for (int tap = 0; tap < 9; ++tap) {
    for (std::int64_t row = 0; row < std::ssize(outputs); ++row) {
      const auto [b, y, x] = outputs[row];
      auto [at, end] = rows.equal_range({b, y * stride - 1 + tap / 3, x * stride - 1 + tap % 3});
      if (stride == 1 && at != end) pairs.push_back({tap, tap == 4 ? row : at->second, row});
      for (; stride > 1 && at != end; ++at) pairs.push_back({tap, at->second, row});
    }
  }
  return pairs;
}

void check_layer(std::vector<Cell> cells, int stride, std::int64_t in, std::int64_t out) {
  const std::int64_t count = std::ssize(cells);
  std::vector<Cell> outputs;
  const std::vector<Pair> pairs = pairs_of(cells, stride, outputs);
  const std::int64_t rows = std::ssize(outputs);
  const Floats x({count, in});
  for (std::int64_t i = 0; i < count * in; ++i) {
    if (x[i] < 0.3F && in > 64) x.buffer.data<float>()[i] = 0;  // AVX2 then skips the zeros.
  }
  const Floats weight({out, 3, 3, in});
  const Floats bias({out});
  const Floats grad({rows, out});
  const Floats result({rows, out});

  std::vector<float> expected(rows * out);
  std::vector<double> by_weight(weight.view.size());
  std::vector<float> maxima(rows * in, -2);
  for (std::int64_t i = 0; i < rows * out; ++i) expected[i] = bias[i % out];
  for (const auto [tap, input, output] : pairs) {
    for (std::int64_t c = 0; c < in; ++c) {
      maxima[output * in + c] = std::max(maxima[output * in + c], x[input * in + c]);
      for (std::int64_t o = 0; o < out; ++o) {
        float& sum = expected[output * out + o];
        sum = std::fma(x[input * in + c], weight[(o * 9 + tap) * in + c], sum);
        by_weight[(o * 9 + tap) * in + c] += double{x[input * in + c]} * grad[output * out + o];
      }
    }
  }
  for (std::int64_t i = 0; i < rows * out; ++i) expected[i] = std::max(expected[i] + grad[i], 0.F);

  std::vector<float> first_gradient;
  const SparseKernel kernel{{3}, {stride}, {1}, {1}, stride == 1};
  for_each_context([&](const Context& context) {
    const KernelMap map =
        kernel_map(TensorView(cells[0].data(), {count, 3}), kernel, {1 << 30, 1 << 30}, context);
    ASSERT_EQ(map.coors.shape(), (Dims{rows, 3}));
    EXPECT_EQ(std::memcmp(map.coors.data(), outputs.data(), rows * sizeof(Cell)), 0);
    std::memset(result.view.data(), 0xFF, rows * out * sizeof(float));
    sparse_conv(x.view, PackedWeight(weight.view, context), map,
                {.bias = bias.view, .residual = grad.view, .relu = true}, result.view, context);
    EXPECT_TRUE(values_of<float>(Tensor(result.view, nullptr)) == expected);
    EXPECT_TRUE(values_of<float>(sparse_max_pool(x.view, map, nullptr, context)) == maxima);
    const auto gradient =
        values_of<float>(sparse_conv_weight_gradient(grad.view, x.view, map, context));
    if (first_gradient.empty()) first_gradient = gradient;
    EXPECT_TRUE(gradient == first_gradient);
  });
  for (std::size_t i = 0; i < by_weight.size(); ++i)
    ASSERT_NEAR(first_gradient[i], by_weight[i], 1e-3);
}

TEST(SparseConv, ASumIsOneFusedMultiplyAddAfterAnother) {
  const EveryThreadRuns threads;
  const TinyCaches caches;
  std::vector<Cell> cells = random_cells(300, 20, 0);
  for (const int stride : {1, 2}) {
    check_layer(cells, stride, 5, 19);
    check_layer(random_cells(270, 30, 1 << 29), stride, 18, 3);
    check_layer(random_cells(12, 4, 0), stride, 2, 131);
  }
  check_layer(random_cells(48, 3, 0), 1, 67, 100);
  const std::set distinct(cells.begin(), cells.end());
  cells.assign(distinct.begin(), distinct.end());
  check_layer(cells, 1, 1, 1);
  std::reverse(cells.begin(), cells.end());
  check_layer(cells, 1, 1, 1);
}

TEST(SparseConv, AnInverseLayerIsTheTranspose) {
  std::vector<Cell> cells = random_cells(600, 25, 0);
  const KernelMap map =
      kernel_map(TensorView(cells[0].data(), {600, 3}), {{3}, {2}, {1}}, {25, 25});
  const Floats x({600, 1});
  const Floats y({map.coors.shape()[0], 1});
  const PackedWeight weight(Floats({1, 3, 3, 1}).view);
  const auto dot = [](const Tensor& a, const Floats& b) {
    double sum = 0;
    for (std::int64_t i = 0; i < a.size(); ++i) sum += a.data_as<float>()[i] * b[i];
    return sum;
  };
  EXPECT_NEAR(dot(sparse_conv(x.view, weight, map), y),
              dot(sparse_conv(y.view, weight, map.inverse()), x), 1e-4);
  EXPECT_TRUE(refuses("one row for each input cell", [&] { sparse_conv(y.view, weight, map); }));
}

TEST(SparseConv, RefusesGpuTensorsWithAdvice) {
  Cell cell{};
  float value = 1;
  const Device gpu{DeviceType::cuda};
  const TensorView coors(cell.data(), {1, 3});
  const TensorView features(&value, {1, 1}, {}, gpu);
  const KernelMap map = kernel_map(coors, {{1}}, {1, 1});
  const PackedWeight weight(TensorView(&value, {1, 1, 1, 1}));
  const std::string advice = "move it to the CPU";
  EXPECT_TRUE(refuses(advice, [&] { kernel_map({cell.data(), {1, 3}, {}, gpu}, {{1}}, {1, 1}); }));
  EXPECT_TRUE(refuses(advice, [&] { sparse_conv(features, weight, map); }));
  EXPECT_TRUE(refuses(advice, [&] { sparse_max_pool(features, map); }));
  EXPECT_TRUE(refuses(advice, [&] { to_dense(features, coors, 1, {1, 1}); }));
}

}  // namespace
}  // namespace lanewise::test::sparse

// This program fuzzes the argument checks. Each input describes a call on views into one arena: any
// dtypes, shapes, strides and overlaps. It must either throw Error and change nothing, or succeed
// and change nothing but its outputs. The sanitizers watch for the rest.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

using namespace lanewise;

constexpr std::int64_t kArena = 1024;

class Call {
 public:
  Call(const std::uint8_t* data, std::size_t size) : fuzz_(data, size), arena_(kArena) {
    for (std::int64_t i = 0; i < kArena; ++i) arena_[i] = i % 8 < 4 ? 0 : i * 37 % 67;
    const auto start = fuzz_.ConsumeBytes<std::uint8_t>(pick(0, 32));
    std::copy(start.begin(), start.end(), arena_.begin());
    before_ = arena_;
  }

  void run() {
    try {
      dispatch();
      for (const TensorView& out : outputs_) undo(out, 0, static_cast<std::uint8_t*>(out.data()));
    } catch (const Error& error) {
      if (std::strstr(error.what(), ": ") == nullptr) std::abort();
    }
    if (arena_ != before_) std::abort();
  }

 private:
  std::int64_t pick(std::int64_t least, std::int64_t most) {
    return fuzz_.ConsumeIntegralInRange(least, most);
  }
  // One more than `last` is no enumerator.
  template <class Enum>
  Enum choice(Enum last) {
    return static_cast<Enum>(pick(0, static_cast<int>(last) + 1));
  }
  // A number is either small or so large that it overflows, since those between would only be slow.
  std::int64_t length() {
    const std::int64_t value = pick(-1, 10);
    return value == 10 ? std::numeric_limits<std::int64_t>::max() - pick(0, 1) : value;
  }
  double number() {
    if (pick(0, 3) > 0) return static_cast<double>(pick(-8, 8)) / 2;
    return std::bit_cast<double>(fuzz_.ConsumeIntegral<std::uint64_t>());
  }

  TensorView view() {
    if (pick(0, 1) == 0) {  // Most calls need operands that agree.
      dtype_ = choice(DType::complex128);
      shape_ = {};
      for (std::int64_t rank = pick(0, 3); rank > 0; --rank) shape_.push_back(length());
    }
    Dims strides;
    for (std::size_t i = pick(0, 1) == 0 ? shape_.size() : 0; i < shape_.size(); ++i) {
      strides.push_back(pick(-40, 40));
    }
    std::int64_t low = pick(0, kArena - 1);
    const auto made = TensorView::from_byte_strides(&arena_[low], dtype_, shape_, strides);
    std::int64_t high = low + size_of(dtype_);
    for (std::size_t axis = 0; axis < made.rank() && made.size() > 0; ++axis) {
      const std::int64_t span = made.byte_strides()[axis] * (shape_[axis] - 1);
      (span < 0 ? low : high) += span;
    }
    if (low < 0 || high > kArena) throw Error(ErrorKind::invalid_value, "fuzz: outside the arena");
    return pick(0, 15) == 15 ? made.read_only() : made;
  }
  TensorView output() { return outputs_.emplace_back(view()); }
  std::vector<TensorView> list() {
    std::vector<TensorView> views;
    for (std::int64_t count = pick(0, 2); count > 0; --count) views.push_back(view());
    return views;
  }

  void undo(const TensorView& out, std::size_t axis, std::uint8_t* at) {
    if (axis == out.rank()) {
      std::memcpy(at, &before_[at - arena_.data()], size_of(out.dtype()));
      return;
    }
    for (std::int64_t i = 0; i < out.shape()[axis] && out.size() > 0; ++i) {
      undo(out, axis + 1, at + i * out.byte_strides()[axis]);
    }
  }

  void voxelize() {
    VoxelSettings settings{.max_points = length(),
                           .max_voxels = length(),
                           .order = choice(VoxelOrder::sorted),
                           .strategy = choice(VoxelStrategy::sort)};
    for (double& size : settings.voxel_size) size = number();
    for (double& bound : settings.point_range) bound = number();
    const Voxelizer voxelizer(settings);
    const std::vector<TensorView> clouds = list();
    voxelizer.with_ids(clouds);
    voxelizer.dynamic(clouds);
    voxelizer.mean(clouds);
    voxelizer.pillars(clouds);
    voxelizer.statistics(clouds);
    outputs_ = {view(), view(), view()};
    voxelizer.into(clouds, {.coors = outputs_[0], .means = outputs_[1], .voxel_ids = outputs_[2]});
  }

  void thin(const TensorView& points, const TensorView& k) {
    const UnboundedGrid grid({number(), number(), number()}, {number(), number(), number()});
    downsample(points, grid, choice(Downsample::first), length());
    VoxelMap map(grid, choice(MapReduce::first));
    map.add(points);
    map.remove_far({number(), number(), number()}, number());
    VoxelMap::load(map.save()).points(length());
    map.find(points);
    const Quantized cells = quantize(points, grid, choice(VoxelOrder::sorted));
    cells.pick(length());
    cells.pick(k);
  }

  void sparse(const TensorView& features, const TensorView& coors) {
    const auto side = [&] { return pick(0, 1) == 0 ? length() : std::int64_t{0x7FFFFFFF}; };
    const SparseKernel kernel{{length()}, {length()}, {side()}, {side()}, pick(0, 1) == 0};
    Dims shape{side(), side()};
    if (pick(0, 1) == 0) shape.push_back(side());
    KernelMap pairs = kernel_map(coors, kernel, shape);
    if (pick(0, 1) == 0) pairs = pairs.inverse();
    sparse_max_pool(features, pairs);
    // The taps share their elements.
    Dims sizes{pick(0, 20)};
    Dims strides{4, 4};
    for (const std::int64_t size : pairs.kernel_size) {
      sizes.push_back(size);
      strides.push_back(0);
    }
    sizes.push_back(features.shape()[1]);
    const PackedWeight weight(
        TensorView::from_byte_strides(&arena_[1], DType::float32, sizes, strides));
    sparse_conv_weight_gradient(sparse_conv(features, weight, pairs), features, pairs);
    sparse_conv(features, weight, pairs, {.bias = view(), .residual = view()}, output());
  }

  void addcdiv() {
    const std::array lists{list(), list(), list()};
    outputs_ = list();
    const auto rounding = choice(Rounding::stepwise);
    if (pick(0, 1) == 0) {
      return foreach_addcdiv(lists[0], lists[1], lists[2], number(), rounding, outputs_);
    }
    const std::vector<double> scalars(pick(0, 2), number());
    foreach_addcdiv(lists[0], lists[1], lists[2], scalars, rounding, outputs_);
  }

  void adam() {
    std::vector<AdamParameter> parameters;
    for (std::int64_t count = pick(0, 2); count > 0; --count) {
      AdamParameter parameter{output(), view(), output(), output()};
      if (pick(0, 1) == 1) parameter.max_exp_avg_sq = output();
      if (pick(0, 1) == 1) parameter.master = output();
      parameter.step = length();
      if (pick(0, 1) == 1) parameter.settings = {number(), number(), number(), number(), number()};
      parameters.push_back(parameter);
    }
    AdamOptions options;
    if (pick(0, 1) == 1) options = {.max_grad_norm = number(), .grad_scale = number()};
    if (adam_step(parameters, options).skipped) outputs_.clear();
  }

  void fuse() {
    const std::vector<TensorView> inputs{view(), view()};
    Formula formula;
    const std::array values{formula.input(inputs[0].dtype()), formula.input(inputs[1].dtype())};
    const auto sum = formula.apply(choice(BinaryOp::logical_xor), values[0], values[1]);
    const auto result = formula.apply(choice(UnaryOp::logical_not), sum);
    const FusedKernel kernel(formula, {formula.cast(result, choice(DType::complex128))});
    kernel(inputs, {}, std::vector{output()});
  }

  void transpose(const TensorView& x) {
    if (pick(0, 1) == 0) return swap_last2_axes(x, output());
    Dims axes;
    for (std::int64_t count = pick(0, 4); count > 0; --count) {
      axes.push_back(pick(0, 7) == 0 ? length() : pick(-3, 2));
    }
    permute(x, axes, output());
  }

  void crop(const TensorView& mask, const TensorView& x) {
    count_true(mask, pick(0, 1) == 0 ? std::optional(length()) : std::nullopt);
    compress(mask, x);
  }

  void dispatch() {
    const std::int64_t which = pick(0, 15);
    if (which == 0) return voxelize();
    if (which == 1) return pick(0, 1) == 0 ? addcdiv() : adam();
    if (which == 2) return fuse();
    const TensorView a = view();
    const auto op = choice(CompareOp::ge);
    const auto mode = choice(MaskMode::bit);
    if (which == 3) transpose(a);
    if (which == 4) compare(a, number(), op, mode, output());
    if (which <= 4) return;
    const TensorView b = view();
    if (which == 5) return pick(0, 1) == 0 ? compare(a, b, op, mode, output()) : crop(a, b);
    if (which == 6) scatter_reduce(a, b, choice(Reduce::max));
    if (which == 7) scatter_reduce_backward(a, b, view(), choice(Reduce::max));
    if (which == 8) gather_to_points(a, b, number());
    if (which == 9 && pick(0, 1) == 0) return void(to_dense(a, b, length(), {length(), length()}));
    if (which == 9) bev_canvas(a, b, length(), {length(), length()});
    if (which == 10) return pick(0, 1) == 0 ? sparse(a, b) : void(bev_canvas_backward(a, b));
    if (which == 11) select(a, b, view(), output());
    if (which == 13) segment_reduce(a, b, length(), choice(Reduce::mode));
    if (which == 14) segment_reduce_backward(a, b, view(), choice(Reduce::mode));
    if (which == 15) thin(a, b);
    if (which == 12 && pick(0, 1) == 0) return void(nms_rotated(a, b, number()));
    if (which == 12) points_in_boxes(a, b, number(), output());
  }

  FuzzedDataProvider fuzz_;
  std::vector<std::uint8_t> arena_;
  std::vector<std::uint8_t> before_;
  std::vector<TensorView> outputs_;
  DType dtype_ = DType::float32;
  Dims shape_{4, 4};
};

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  Call(data, size).run();
  return 0;
}

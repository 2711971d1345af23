#include "point_ops/sparse_conv/kernels.h"

#include <utility>

#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/sparse_conv/kernels.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/fused-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Floats = hn::ScalableTag<float>;
constexpr int kFloats = kLanes<Floats>;
constexpr int kPanelVectors = kPanel / kFloats;

// A block of sums fills the registers: 12 of the 16 of AVX2, and up to 24 of the 32 of the others.
constexpr int kMostPanels = kPanelVectors == 1 ? 4 : 1;
constexpr int most_rows(int panels) {
  if (LANEWISE_PORTABLE) return 1;
  return panels * kPanelVectors <= 2 && kMostPanels > 1 ? 8 : 6;
}

// Each value on the left is broadcast straight from its row, so nothing is gathered or scattered.
template <int kRows, int kPanels, bool kListed>
HWY_INLINE void multiply_block(const Product& product, const std::uint32_t* inputs,
                               const std::uint8_t* slots) {
  constexpr int kWidth = kPanels * kPanelVectors;
  const Floats d;
  hn::Vec<Floats> sums[kRows][kWidth];
  std::array<const std::byte*, kRows> left;
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    left[r] = product.left + inputs[r] * product.left_row;
    if constexpr (!kListed) {
      const std::int64_t later = inputs[r + kPairsAhead - 8] * product.left_row;
      prefetch(product.left, later);
      prefetch(product.left, later + product.depth * 4 - 1);
    }
    const float* const row = product.sums + slots[r] * product.sums_row;
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) sums[r][v] = hn::LoadU(d, row + v * kFloats);
  }
  const std::int64_t step = product.left_step;
  const std::int64_t right_panel = product.right_panel;
  std::int64_t i = 0;
  do {
    const std::int64_t at = (kListed ? product.inputs[i] : i) * step;
    const float* const right = product.right + (kListed ? product.slots[i] : i) * kPanel;
    if constexpr (kListed) prefetch(left[0], product.inputs[i + kPairsAhead] * step);
    hn::Vec<Floats> factors[kWidth];
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) {
      factors[v] =
          hn::LoadU(d, right + v / kPanelVectors * right_panel + v % kPanelVectors * kFloats);
    }
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const auto value = hn::Set(d, load_unaligned<float>(left[r] + at));
#pragma GCC unroll 16
      for (int v = 0; v < kWidth; ++v) {
        sums[r][v] = fused_multiply_add(value, factors[v], sums[r][v]);
      }
    }
  } while (++i != product.depth);
#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    float* const row = product.sums + slots[r] * product.sums_row;
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) hn::StoreU(sums[r][v], d, row + v * kFloats);
  }
}

template <int kRows, int kPanels, bool kListed>
HWY_NOINLINE void multiply_blocks(const Product& given, const std::uint32_t* inputs,
                                  const std::uint8_t* slots, std::int64_t blocks) {
  const Product product = given;
  for (; blocks > 0; --blocks, inputs += kRows, slots += kRows) {
    multiply_block<kRows, kPanels, kListed>(product, inputs, slots);
  }
}

// A block of few rows would wait for its own sums, so the rows are shared evenly among the blocks.
template <int kPanels, bool kListed, int... kLess>
void multiply_panels(const Product& product, PairList list,
                     std::integer_sequence<int, kLess...> /*rows*/) {
  static constexpr std::array kByRows{multiply_blocks<kLess + 1, kPanels, kListed>...};
  const auto count = static_cast<std::uint32_t>(list.count);
  const std::uint32_t blocks = (count - 1) / sizeof...(kLess) + 1;
  const std::uint32_t rows = (count - 1) / blocks + 1;
  const std::uint32_t shorter = blocks * rows - count;
  const std::uint32_t done = (blocks - shorter) * rows;
  kByRows[rows - 1](product, list.inputs, list.slots, blocks - shorter);
  if (shorter > 0) kByRows[rows - 2](product, list.inputs + done, list.slots + done, shorter);
}

template <int kPanels, bool kListed>
void multiply_from(Product product, PairList list) {
  for (; product.panels >= kPanels; product.panels -= kPanels) {
    multiply_panels<kPanels, kListed>(product, list,
                                      std::make_integer_sequence<int, most_rows(kPanels)>());
    product.right += kPanels * product.right_panel;
    product.sums += kPanels * kPanel;
  }
  if constexpr (kPanels > 1) multiply_from<kPanels / 2, kListed>(product, list);
}

void multiply(const Product& product, PairList list) {
  if (list.count == 0 || product.depth == 0) return;
  if (product.inputs == nullptr) return multiply_from<kMostPanels, false>(product, list);
  multiply_from<std::min(kMostPanels, 2), true>(product, list);
}

template <class T>
void finish(const Finish& given) {
  const Floats d;
  const Finish task = given;
  const bool aligned = offset_in_line(task.out.data) % sizeof(T) == 0;
  const bool adds = task.residual.data != nullptr;
  const std::int64_t out_offset = task.first_column * std::int64_t{sizeof(T)};
  const std::int64_t residual_offset = task.first_column * std::int64_t{sizeof(float)};
  // The addresses come first, for the reason that for_each_index() gives.
  std::array<const std::byte*, kTileRows> outs;
  for (std::int64_t slot = 0; slot < task.count; ++slot) {
    outs[slot] = task.out[task.rows[slot]] + out_offset;
  }
  const std::int64_t whole = aligned ? task.columns / kFloats * kFloats : 0;
  for (std::int64_t slot = 0; slot < task.count; ++slot) {
    const float* const sums = task.sums + slot * task.sums_row;
    const std::byte* const residual =
        adds ? task.residual[task.rows[slot]] + residual_offset : nullptr;
    auto* const out = const_cast<std::byte*>(outs[slot]);
    const auto value_at = [&](std::int64_t c, std::int64_t count) HWY_ATTR {
      auto value = hn::LoadU(d, sums + c);
      if (task.unsigned_zero) value = hn::Add(value, hn::Zero(d));
      if (task.scale != nullptr) {
        value = fused_multiply_add(value, hn::LoadU(d, task.scale + task.first_column + c),
                                   hn::LoadU(d, task.shift + task.first_column + c));
      }
      if (adds) {
        std::array<float, kFloats> addends{};
        std::memcpy(addends.data(), residual + c * sizeof(float), count * sizeof(float));
        value = hn::Add(value, hn::LoadU(d, addends.data()));
      }
      return task.relu ? hn::Max(value, hn::Zero(d)) : value;
    };
    std::int64_t c = 0;
    for (; c < whole; c += kFloats)
      store_narrow(value_at(c, kFloats), d, reinterpret_cast<T*>(out) + c);
    for (; c < task.columns; c += kFloats) {
      const std::int64_t count = std::min<std::int64_t>(kFloats, task.columns - c);
      std::array<T, kFloats> tail;
      store_narrow(value_at(c, count), d, tail.data());
      std::memcpy(out + c * sizeof(T), tail.data(), count * sizeof(T));
    }
  }
}

template <class T>
void pack(const WeightBlock& given, float* panel) {
  const WeightBlock block = given;
  std::int64_t done = 0;
#if !LANEWISE_PORTABLE
  const auto at = [&](std::int64_t row, std::int64_t step) {
    return reinterpret_cast<const T*>(block.data + row * block.row_stride +
                                      step * block.depth_stride);
  };
  const bool whole =
      block.rows == kPanel &&
      (offset_in_line(block.data) | block.row_stride | block.depth_stride) % sizeof(T) == 0;
  if (whole && block.row_stride == sizeof(T)) {
    const Floats d;
    for (; done < block.depth; ++done) {
      for (int row = 0; row < kPanel; row += kFloats) {
        hn::StoreU(load_wide(d, at(row, done)), d, panel + done * kPanel + row);
      }
    }
  } else if (whole && block.depth_stride == sizeof(T)) {
    const hn::Full128<float> d;
    for (; done + 4 <= block.depth; done += 4) {
#pragma GCC unroll 4
      for (int row = 0; row < kPanel; row += 4) {
        const auto load = [&](int r) HWY_ATTR { return load_wide(d, at(row + r, done)); };
        const auto low_even = hn::InterleaveLower(d, load(0), load(2));
        const auto low_odd = hn::InterleaveLower(d, load(1), load(3));
        const auto high_even = hn::InterleaveUpper(d, load(0), load(2));
        const auto high_odd = hn::InterleaveUpper(d, load(1), load(3));
        float* const to = panel + done * kPanel + row;
        hn::StoreU(hn::InterleaveLower(d, low_even, low_odd), d, to);
        hn::StoreU(hn::InterleaveUpper(d, low_even, low_odd), d, to + kPanel);
        hn::StoreU(hn::InterleaveLower(d, high_even, high_odd), d, to + 2 * kPanel);
        hn::StoreU(hn::InterleaveUpper(d, high_even, high_odd), d, to + 3 * kPanel);
      }
    }
  }
#endif
  std::fill(panel + done * kPanel, panel + block.depth * kPanel, 0.F);
  for (std::int64_t row = 0; row < block.rows; ++row) {
    for (std::int64_t step = done; step < block.depth; ++step) {
      const T value =
          load_unaligned<T>(block.data + row * block.row_stride + step * block.depth_stride);
      if constexpr (kIsHalf<T>) {
        panel[step * kPanel + row] = widen(value);
      } else {
        panel[step * kPanel + row] = value;
      }
    }
  }
}

// Copies whole panels of several rows. All its loads precede its stores, so none waits for one.
template <int kRows>
HWY_INLINE void gather_rows(const RowView& matrix, const std::uint32_t* rows, float* to,
                            std::int64_t panel_floats) {
  const Floats d;
  std::array<const float*, kRows> from;
  for (int r = 0; r < kRows; ++r) from[r] = reinterpret_cast<const float*>(matrix[rows[r]]);
  for (std::int64_t c = 0; c + kPanel <= matrix.columns; c += kPanel, to += panel_floats) {
    hn::Vec<Floats> values[kRows * kPanelVectors];
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kPanelVectors; ++i) {
      values[i] = hn::LoadU(d, from[i / kPanelVectors] + c + i % kPanelVectors * kFloats);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kPanelVectors; ++i) hn::StoreU(values[i], d, to + i * kFloats);
  }
}

void gather(const RowView& given, const std::uint32_t* rows, std::int64_t count, float* panels) {
  constexpr int kRows = LANEWISE_PORTABLE ? 1 : 6;
  const RowView matrix = given;
  const std::int64_t panel_floats = (count | 1) * kPanel;
  std::int64_t i = 0;
  for (; i + kRows <= count; i += kRows)
    gather_rows<kRows>(matrix, rows + i, panels + i * kPanel, panel_floats);
  for (; i < count; ++i) gather_rows<1>(matrix, rows + i, panels + i * kPanel, panel_floats);
  const std::int64_t rest = matrix.columns % kPanel;
  if (rest == 0) return;
  float* const last = panels + matrix.columns / kPanel * panel_floats;
  std::fill_n(last, count * kPanel, 0.F);
  for (i = 0; i < count; ++i) {
    std::memcpy(last + i * kPanel, matrix[rows[i]] + (matrix.columns - rest) * sizeof(float),
                rest * sizeof(float));
  }
}

template <class T>
ConvKernels kernels_for() {
  return {multiply, finish<T>, pack<T>, gather};
}

}  // namespace

ConvKernels target_conv_kernels(DType dtype) {
  if (dtype == DType::float32) return kernels_for<float>();
  return dtype == DType::float16 ? kernels_for<Float16>() : kernels_for<BFloat16>();
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {

ConvKernels conv_kernels(Isa isa, DType dtype) {
  return LANEWISE_DISPATCH(isa, target_conv_kernels)(dtype);
}

}  // namespace lanewise::detail
#endif

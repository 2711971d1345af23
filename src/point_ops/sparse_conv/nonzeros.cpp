#include "point_ops/sparse_conv/nonzeros.h"

#include <bit>

#include "core/float_environment.h"
#include "core/ranges.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "point_ops/sparse_conv/nonzeros.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// These build on the helpers above.
#include "simd/compress-inl.h"
#include "simd/fused-inl.h"
#include "simd/spread-inl.h"

// Every product here loads its own weights, so the gain depends on the processor's ratio of loads
// to multiplications. It has been measured only with AVX2.
#if HWY_TARGET == HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {
namespace {

using Lanes = hn::ScalableTag<float>;
constexpr int kStep = kLanes<Lanes>;

// Keeps a value in a register. The compiler would compute it again in the innermost loop.
template <class T>
HWY_INLINE T opaque(T value) {
  asm("" : "+r"(value));
  return value;
}

// One pair at a time has its sums in registers.
template <int kPanels>
HWY_NOINLINE void multiply_strip(const Product& given, PairList list, const Strips& strips,
                                 std::int64_t strip) {
  constexpr int kInPanel = kPanel / kStep;
  constexpr int kWidth = kPanels * kInPanel;
  const Lanes d;
  const Product product = given;
  const std::byte* const records = strips.record(strip, 0);
  const std::int64_t record_bytes = strips.record_bytes;
  const std::int64_t values_offset = strips.values_offset;
  const std::int64_t usual_bytes = values_offset + 2 * strips.width;
  std::array<const std::byte*, kPanels> right;
#pragma GCC unroll 8
  for (int p = 0; p < kPanels; ++p) {
    const float* const panel = product.right + p * product.right_panel;
    right[p] = opaque(reinterpret_cast<const std::byte*>(panel + strip * strips.width * kPanel));
  }
  for (std::int64_t i = 0; i < list.count; ++i) {
    const std::int64_t later = list.inputs[i + 2] * record_bytes;
    for (std::int64_t at = 0; at < usual_bytes; at += kCacheLine) prefetch(records, later + at);
    const float* const next =
        product.sums + list.slots[i + (i + 1 < list.count)] * product.sums_row;
#pragma GCC unroll 8
    for (int p = 0; p < kPanels; ++p) prefetch(next + p * kPanel);

    const std::byte* columns = records + list.inputs[i] * record_bytes;
    const auto* values = reinterpret_cast<const float*>(columns + values_offset);
    float* const row = product.sums + list.slots[i] * product.sums_row;
    hn::Vec<Lanes> sums[kWidth];
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) sums[v] = hn::LoadU(d, row + v * kStep);
    for (std::uint32_t four = 0; four >> 31 == 0; columns += 4, values += 4) {
      four = load_unaligned<std::uint32_t>(columns);
      spread_four(d, values, [&](int k, hn::Vec<Lanes> value) HWY_ATTR {
        const std::int64_t line = opaque((four >> 8 * k & 0x7F) * kCacheLine);
#pragma GCC unroll 16
        for (int v = 0; v < kWidth; ++v) {
          const auto* const factors = reinterpret_cast<const float*>(right[v / kInPanel] + line);
          sums[v] =
              fused_multiply_add(value, hn::LoadU(d, factors + v % kInPanel * kStep), sums[v]);
        }
      });
    }
#pragma GCC unroll 16
    for (int v = 0; v < kWidth; ++v) hn::StoreU(sums[v], d, row + v * kStep);
  }
}

}  // namespace

// Fewer than four panels would wait for their own sums.
Product multiply_nonzeros(Product product, PairList list, const Strips& strips) {
  while (product.panels >= 4) {
    const int panels = product.panels % 4 >= 2 ? 6 : 4;
    for (std::int64_t strip = 0; strip < strips.count; ++strip) {
      (panels == 6 ? multiply_strip<6> : multiply_strip<4>)(product, list, strips, strip);
    }
    product.panels -= panels;
    product.right += panels * product.right_panel;
    product.sums += panels * kPanel;
  }
  return product;
}

// Writes the record of `count` floats. A NaN counts as a nonzero.
void write_record(const std::byte* from, std::int64_t count, std::uint8_t* columns, float* values) {
  const Lanes d;
  const hn::RebindToSigned<Lanes> di;
  const hn::Rebind<std::uint8_t, Lanes> d8;
  const auto load = [&](std::int64_t i)
                        HWY_ATTR { return load_wide(d, reinterpret_cast<const float*>(from) + i); };
  // The masks come first, for the reason that for_each_index() gives.
  std::array<std::uint8_t, kWidestStrip / kStep> masks;
  for (std::int64_t v = 0; v < count / kStep; ++v) {
    masks[v] = mask_bits(d, hn::Not(hn::Eq(load(v * kStep), hn::Zero(d))));
  }
  std::int64_t found = 0;
  std::int64_t i = 0;
  for (std::int64_t v = 0; v < count / kStep; ++v, i += kStep) {
    const std::uint64_t keep = masks[v];
    const auto kept = compress(di, hn::Iota(di, 0), keep);
    const auto numbers = hn::Add(kept, hn::Set(di, static_cast<std::int32_t>(i)));
    hn::StoreU(hn::BitCast(d, compress(di, hn::BitCast(di, load(i)), keep)), d, values + found);
    hn::StoreU(hn::DemoteTo(d8, numbers), d8, columns + found);
    found += std::popcount(keep);
  }
  for (; i < count; ++i) {
    columns[found] = static_cast<std::uint8_t>(i);
    values[found] = load_unaligned<float>(from, i);
    found += values[found] != 0 ? 1 : 0;
  }
  std::fill_n(columns + found, 4, 0);
  std::fill_n(values + found, 4, 0.F);
  columns[std::max<std::int64_t>(found - 1, 0) | 3] |= 0x80;
}

bool all_finite(const float* panels, std::int64_t count) {
  const Lanes d;
  auto flaws = hn::Zero(d);  // A finite number less itself has no bit set.
  for (std::int64_t i = 0; i < count; i += kStep) {
    const auto some = hn::LoadU(d, panels + i);
    flaws = hn::Or(flaws, hn::Sub(some, some));
  }
  return hn::CountTrue(d, hn::Eq(flaws, flaws)) == kStep;
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace lanewise::detail {

#if HWY_TARGETS & HWY_AVX2
Nonzeros::Nonzeros(const RowView& left, const float* weights, std::int64_t panels,
                   const Table& table, Isa isa, int threads) {
  if (isa != Isa::avx2 || panels < 4 || left.columns == 0) return;
  // Reading the weights once more must be a small part of the work.
  if (table.pairs < 32 * table.taps()) return;
  const DefaultFloatEnvironment environment;
  Strips& strips = strips_;
  strips.count = ceil_div(left.columns, panels % 4 < 2 ? kWidestStrip : kWidestStrip * 4 / 6);
  strips.width = round_up(ceil_div(left.columns, strips.count), 8);
  strips.rows = left.count;
  strips.values_offset = round_up(strips.width + 4, 16);
  // An odd number of lines spreads the records over the cache.
  strips.record_bytes =
      round_up(strips.values_offset + (strips.width + 4) * 4, kCacheLine) | kCacheLine;

  // To begin a record, or to write one, takes as long as 16 of its values in four panels. A sample
  // of the rows shows how many values are saved.
  constexpr double kRecordCost = 16;
  const double uses = static_cast<double>(table.pairs * panels) / 4 / left.count;
  double gain = 0;
  for (std::int64_t row = 0; row < left.count; row += left.count / 32 + 1) {
    std::int64_t zeros = 0;
    for (std::int64_t c = 0; c < left.columns; ++c) {
      zeros += load_unaligned<float>(left[row], c) == 0 ? 1 : 0;
    }
    gain += uses * zeros - (uses + 1) * strips.count * kRecordCost;
  }
  // Zero times an infinite weight is NaN, so that product may not be skipped.
  const std::int64_t floats = panels * packed_depth(table.taps() * left.columns) * kPanel;
  if (gain <= 0 || !N_AVX2::all_finite(weights, floats)) return;

  multiply_ = N_AVX2::multiply_nonzeros;
  memory_ = allocate(strips.count * strips.rows * strips.record_bytes);
  strips.records = static_cast<std::byte*>(memory_.get());
  for_each_range(threads, left.count, kTileRows, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t row = begin; row < end; ++row) {
      for (std::int64_t strip = 0; strip < strips.count; ++strip) {
        const std::int64_t first = strip * strips.width;
        std::byte* const record = strips.record(strip, row);
        N_AVX2::write_record(left[row] + first * sizeof(float),
                             std::min(strips.width, left.columns - first),
                             reinterpret_cast<std::uint8_t*>(record),
                             reinterpret_cast<float*>(record + strips.values_offset));
      }
    }
  });
}
#else
Nonzeros::Nonzeros(const RowView& /*left*/, const float* /*weights*/, std::int64_t /*panels*/,
                   const Table& /*table*/, Isa /*isa*/, int /*threads*/) {}
#endif

}  // namespace lanewise::detail
#endif

// The bandwidth loops for operators whose results have other sizes than their inputs: they read
// every input once, and then fill every result.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "core/ranges.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/read_and_fill.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

void read_lines(const std::uint8_t* from, std::int64_t bytes) {
  const hn::ScalableTag<std::uint8_t> d;
  auto sum = hn::Zero(d);
  for (std::int64_t line = 0; line < bytes; line += kCacheLine) {
    prefetch_ahead<kCacheLine>(from + line);
    for (std::int64_t i = 0; i < kCacheLine; i += kLanes<decltype(d)>) {
      sum = hn::Xor(sum, hn::LoadU(d, from + line + i));
    }
  }
  // The compiler has to make every load, as this may read their sum.
  std::array<std::uint8_t, kLanes<decltype(d)>> lanes;
  hn::StoreU(sum, d, lanes.data());
  asm volatile("" : : "m"(lanes));
}

template <bool kStream>
void fill_lines(std::uint8_t* to, std::int64_t bytes) {
  alignas(kCacheLine) const std::array<std::byte, kCacheLine> line{std::byte{1}};
  for (std::int64_t at = 0; at < bytes; at += kCacheLine) {
    if (!kStream) prefetch_ahead<kCacheLine>(to + at);
    copy_line<kStream>(reinterpret_cast<std::byte*>(to + at), line.data());
  }
  if (kStream) finish_streaming();
}

// Method 0 is ordinary stores, 1 is streaming stores, and 2 is memset.
void fill_by(int method, std::uint8_t* to, std::int64_t bytes) {
  if (method == 2) return static_cast<void>(std::memset(to, 1, bytes));
  (method == 1 ? fill_lines<true> : fill_lines<false>)(to, bytes);
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

template <class Byte>
using Arrays = std::vector<nanobind::ndarray<Byte, nanobind::c_contig, nanobind::device::cpu>>;

// Shares the whole cache lines of each array among the threads.
template <class Byte, class Body>
void for_each_piece(const Arrays<Byte>& arrays, const Body& body) {
  for (const auto& array : arrays) {
    const std::int64_t skipped = bytes_to_line_start(array.data());
    const std::int64_t lines = (std::ssize(array) - skipped) / kCacheLine;
    if (lines <= 0) continue;
    const int threads = plan_threads("ReadAndFill", {}, lines * kCacheLine);
    for_each_range(threads, lines, ceil_div(lines, threads), [&](auto begin, auto end) {
      body(array.data() + skipped + begin * kCacheLine, (end - begin) * kCacheLine);
    });
  }
}

struct ReadAndFill {
  void run(int method) const {
    const Isa widest = runtime_info().available_isas[0];
    const auto fill = LANEWISE_FOR_ISA(widest, fill_by);
    for_each_piece(reads, LANEWISE_FOR_ISA(widest, read_lines));
    for_each_piece(writes, [=](std::uint8_t* to, std::int64_t bytes) { fill(method, to, bytes); });
  }

  Arrays<const std::uint8_t> reads;
  Arrays<std::uint8_t> writes;
};

}  // namespace
}  // namespace lanewise::detail

void bind_read_and_fill(nanobind::module_& module) {
  using namespace lanewise::detail;
  nanobind::class_<ReadAndFill>(module, "ReadAndFill")
      .def(nanobind::init<Arrays<const std::uint8_t>, Arrays<std::uint8_t>>())
      .def("run", &ReadAndFill::run);
}
#endif

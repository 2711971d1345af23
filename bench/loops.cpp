// The module bench._loops, which is the yardstick of the demo and the benchmarks: plain loops that
// only move an operator's bytes, or only do its arithmetic. It has its own copy of the thread pool.

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "core/check.h"
#include "core/parallel.h"
#include "simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/loops.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.h"
// This one builds on the helpers above.
#include "simd/fused-inl.h"

#ifndef LANEWISE_MEMORY_LOOP_PIECE_
#define LANEWISE_MEMORY_LOOP_PIECE_
namespace lanewise::detail {

// `lines` cache lines of each written buffer, and `ratio` times as many of each one read.
struct Piece {
  std::vector<const std::uint8_t*> reads;
  std::vector<std::uint8_t*> writes;
  std::int64_t lines;
  std::int64_t ratio;
};

}  // namespace lanewise::detail
#endif

HWY_BEFORE_NAMESPACE();
namespace lanewise::detail::HWY_NAMESPACE {

// Written buffer k gets bytes of read buffer k, so a loop in place changes nothing. `zero` is 0,
// which the compiler cannot know, so it has to make every load.
// Each buffer gets load instructions of its own, since hardware prefetchers track those.
template <std::size_t kReads, bool kStream>
void move_lines(const Piece& piece, bool prefetch, std::uint8_t zero) {
  const hn::ScalableTag<std::uint8_t> d;
  constexpr std::int64_t kStep = kLanes<decltype(d)>;
  std::array<const std::uint8_t*, kReads> reads{};
  std::array<std::uint8_t*, kReads> writes{};
  std::copy_n(piece.reads.begin(), kReads, reads.begin());
  std::copy_n(piece.writes.begin(), std::min(kReads, piece.writes.size()), writes.begin());
  const std::int64_t ratio = piece.ratio;
  for (std::int64_t at = 0, end = piece.lines * kCacheLine; at < end; at += kCacheLine) {
    auto sum = hn::Zero(d);
    for (std::int64_t line = at * ratio; line < (at + kCacheLine) * ratio; line += kCacheLine) {
#pragma GCC unroll 4
      for (const std::uint8_t* read : reads) {
        if (prefetch) prefetch_ahead<kCacheLine>(read + line);
        for (std::int64_t i = 0; i < kCacheLine; i += kStep) {
          sum = hn::Xor(sum, hn::LoadU(d, read + line + i));
        }
      }
    }
    sum = hn::And(sum, hn::Set(d, zero));
#pragma GCC unroll 4
    for (std::size_t k = 0; k < kReads; ++k) {
      for (std::int64_t i = 0; i < kCacheLine && writes[k] != nullptr; i += kStep) {
        store<kStream>(hn::Or(sum, hn::LoadU(d, reads[k] + at * ratio + i)), d, writes[k] + at + i);
      }
    }
  }
  if (kStream) finish_streaming();
}

template <bool kStream>
constexpr std::array kLoops{move_lines<1, kStream>, move_lines<2, kStream>, move_lines<3, kStream>,
                            move_lines<4, kStream>};

void move_piece(const Piece& piece, bool stream, bool prefetch, std::uint8_t zero) {
  (stream ? kLoops<true> : kLoops<false>)[piece.reads.size() - 1](piece, prefetch, zero);
}

// Does `count` fused multiply-adds of float32 in registers, in enough chains to hide their latency.
float multiply_add(std::int64_t count, float factor) {
  const hn::ScalableTag<float> d;
  constexpr std::int64_t kChains = HWY_TARGET == HWY_AVX2 ? 12 : 24;
  std::array<hn::Vec<decltype(d)>, kChains> sums;
  for (float start = 0; auto& sum : sums) sum = hn::Set(d, ++start);
  const auto step = hn::Set(d, factor);
  for (; count > 0; count -= kChains * kLanes<decltype(d)>) {
#pragma GCC unroll 24
    for (auto& sum : sums) sum = fused_multiply_add(sum, step, step);
  }
  auto total = hn::Zero(d);
#pragma GCC unroll 24
  for (const auto& sum : sums) total = hn::Add(total, sum);
  return hn::GetLane(total);
}

}  // namespace lanewise::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lanewise::detail {
namespace {

namespace nb = nanobind;

// Each operand is a list of arrays of bytes.
template <class Byte>
using Operands = std::vector<std::vector<nb::ndarray<Byte, nb::c_contig, nb::device::cpu>>>;

class MemoryLoop {
 public:
  MemoryLoop(Operands<const std::uint8_t> reads, Operands<std::uint8_t> writes)
      : reads_(std::move(reads)), writes_(std::move(writes)) {
    if (writes_.empty() || writes_.size() > reads_.size() || reads_.size() > 4) {
      throw nb::value_error("MemoryLoop: expected 1 <= len(writes) <= len(reads) <= 4");
    }
    for (std::size_t position = 0; position < writes_[0].size(); ++position) add(position);
  }

  void run(bool stream, bool prefetch) const {
    // The bandwidth is the machine's, whichever instruction set the operators are held to.
    const auto move = LANEWISE_FOR_ISA(runtime_info().available_isas[0], move_piece);
    for_each_piece([&](const Piece& piece) { move(piece, stream, prefetch, zero_); });
  }

  void copy() const {
    for_each_piece([](const Piece& piece) {
      std::memcpy(piece.writes[0], piece.reads[0], piece.lines * kCacheLine);
    });
  }

 private:
  template <class Body>
  void for_each_piece(const Body& body) const {
    parallel_for(plan_threads("MemoryLoop", {}, bytes_), std::ssize(pieces_),
                 [&](std::int64_t task, int /*worker*/) { body(pieces_[task]); });
  }

  // Partial cache lines at the ends of each buffer are left out.
  void add(std::size_t position) {
    const std::int64_t written = std::ssize(writes_[0][position]);
    const std::int64_t ratio =
        std::ssize(reads_[0].at(position)) / std::max<std::int64_t>(written, 1);
    const auto start = [&](const auto& list, std::int64_t bytes) {
      const auto& array = list.at(position);
      if (std::ssize(array) < bytes || ratio < 1) {
        throw nb::value_error("MemoryLoop: a buffer that is read is shorter than one written");
      }
      return array.data() + bytes_to_line_start(array.data());
    };
    const std::int64_t lines = written / kCacheLine - 1;
    const std::int64_t step =
        std::max<std::int64_t>(ceil_div(lines, 16), 4096 / std::max<std::int64_t>(ratio, 1));
    for (std::int64_t line = 0; line < lines; line += step) {
      Piece& piece = pieces_.emplace_back(Piece{{}, {}, std::min(step, lines - line), ratio});
      for (const auto& list : reads_) {
        piece.reads.push_back(start(list, written * ratio) + line * ratio * kCacheLine);
      }
      for (const auto& list : writes_) {
        piece.writes.push_back(start(list, written) + line * kCacheLine);
      }
    }
    bytes_ += written * (ratio * std::ssize(reads_) + std::ssize(writes_));
  }

  Operands<const std::uint8_t> reads_;
  Operands<std::uint8_t> writes_;
  std::vector<Piece> pieces_;
  std::int64_t bytes_ = 0;
  std::uint8_t zero_ = 0;
};

// The peak is that of the instruction set which the operators use.
float run_multiply_add(std::int64_t count, float factor) {
  return LANEWISE_FOR_ISA(runtime_info().isa, multiply_add)(count, factor);
}

}  // namespace
}  // namespace lanewise::detail

void bind_plain_boxes(nanobind::module_& module);
void bind_read_and_fill(nanobind::module_& module);

NB_MODULE(_loops, module) {
  using namespace lanewise::detail;
  nb::class_<MemoryLoop>(module, "MemoryLoop")
      .def(nb::init<Operands<const std::uint8_t>, Operands<std::uint8_t>>())
      .def("run", &MemoryLoop::run)
      .def("copy", &MemoryLoop::copy);
  module.def("multiply_add", run_multiply_add);
  module.def("set_num_threads", &lanewise::set_num_threads);
  bind_plain_boxes(module);
  bind_read_and_fill(module);
}
#endif

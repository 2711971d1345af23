// This file implements copies, scalar accesses and atomics.

#include <algorithm>
#include <cstring>

#include "core.h"
#include "device.h"
#include "types.h"

namespace lanewise::ascendc::detail {
namespace {

using Unit = Bursts::Unit;

Core& enter(const Bursts& bursts, Site site, pipe_t pipe) {
  return Core::enter(bursts.unit == Unit::bytes ? "DataCopyPad" : "DataCopy", site, pipe);
}

// Checks the bursts, and returns the bytes in each.
std::int64_t burst_bytes(Log& log, const Bursts& bursts, int width) {
  log.check_range("blockCount", bursts.count, 0, 4095);
  std::int64_t bytes = bursts.length;
  if (bursts.unit == Unit::bytes) log.check_range("blockLen", bytes, 0, 2097151);
  if (bursts.unit == Unit::blocks) bytes *= kBlockBytes;
  if (bursts.unit == Unit::elements) {
    log.check_range("count", bursts.length, 0, UINT32_MAX);
    bytes = bursts.length * width / kBlockBytes * kBlockBytes;
    if (bytes != bursts.length * width) {
      log.warn(Check::alignment, "it copies whole blocks of 32 bytes, so only ", bytes / width,
               " of the ", bursts.length, " elements");
    }
  }
  if (bursts.count == 0 || bursts.length == 0) log.warn(Check::usage, "the copy is empty");
  return bursts.count == 0 ? 0 : bytes;
}

// Returns the bytes that a copy with a count leaves out after its `bytes`.
std::int64_t dropped_bytes(const Bursts& bursts, std::int64_t bytes, int width) {
  return bursts.unit == Unit::elements ? bursts.length * width - bytes : 0;
}

// The kernel believes that it has copied those bytes, so what they hold counts as never written.
void mark_dropped(Core& core, const Local& dst, const Bursts& bursts, std::int64_t bytes) {
  const std::int64_t begin = dst.offset + bytes;
  const std::int64_t end = begin + dropped_bytes(bursts, bytes, dst.width);
  const Buffer& buffer = core.ub.buffer(dst.buffer);
  if (begin >= buffer.begin && begin < end && end <= buffer.end) core.ub.mark_unwritten(begin, end);
}

std::int64_t global_gap(const Bursts& bursts, std::int64_t gap) {
  return bursts.unit == Unit::bytes ? gap : gap * kBlockBytes;
}

void check_element_aligned(Log& log, const char* name, const Global& tensor) {
  if (reinterpret_cast<std::uintptr_t>(tensor.base) % tensor.width != 0) {
    log.fail(Check::alignment, name, " is not aligned to its elements of ", tensor.width, " bytes");
  }
}

// Fills what lies before and after the data of a burst, which starts at `offset`.
void pad(const View& dst, std::int64_t offset, std::int64_t bytes,
         const AscendC::DataCopyPadParams& padding) {
  const int width = dst.width();
  const std::int64_t left = padding.leftPadding * width;
  const std::int64_t end = round_up(left + bytes + padding.rightPadding * width, kBlockBytes);
  Lane filler{padding.paddingValue, padding.isPad ? 0 : ~std::uint64_t{0}};
  if (padding.leftPadding == 0 && padding.rightPadding == 0) filler = dst.load(offset, width);
  const auto fill_bytes = [&](std::int64_t from, std::int64_t to) {
    for (std::int64_t at = from; at < to; ++at) {
      const std::int64_t shift = at % width * 8;
      dst.store(offset + at, 1, {filler.bits >> shift, filler.unwritten >> shift, filler.origin});
    }
  };
  fill_bytes(0, left);
  fill_bytes(left + bytes, end);
}

// A copy that was rounded up to whole blocks ends in uninitialised values, and a reduction's value
// and index are often stored with their whole buffer. Those two cases are only warnings. A length
// that is no multiple of 32 was not rounded, so all its bytes are meant.
void check_written(Core& core, const Bytes& source, std::int64_t offset, std::int64_t bytes,
                   int width) {
  const std::int64_t first = std::find_if(source.unwritten, source.unwritten + bytes,
                                          [](std::uint8_t marks) { return marks != 0; }) -
                             source.unwritten;
  if (first == bytes) return;
  const bool pads_result =
      first > 0 && first <= 2 * width &&
      std::count(source.unwritten + first, source.unwritten + bytes, 0xFF) == bytes - first &&
      std::count(source.origin + first, source.origin + bytes, 0) == bytes - first;
  const bool is_error = bytes % kBlockBytes != 0 || (!pads_result && first <= bytes - kBlockBytes);
  core.log.record(
      Check::unwritten, is_error,
      {"element ", (offset + first) / width, " of src", core.ub.explain(source.origin[first])});
  if (is_error) throw Stop{};
}

void store(Core& core, const Global& dst, std::int64_t offset, std::int64_t bytes,
           const void* data) {
  const AtomicMode& mode = core.atomic;
  const Range range{"dst", dst, offset, bytes};
  if (mode.kind == Atomic::none) return core.global_memory().write(core, range, Write::copy, data);
  if (mode.type != dst.type) {
    core.log.fail(Check::usage, "dst holds ", name_of(dst.type), ", but ", mode.set_by, " chose ",
                  name_of(mode.type));
  }
  if (bytes % dst.width != 0)
    core.log.fail(Check::alignment, "an atomic copy of ", bytes, " bytes splits an element");
  const Op op = mode.kind == Atomic::add ? Op::add : mode.kind == Atomic::max ? Op::max : Op::min;
  core.global_memory().update(core, range, op, data);
}

void count_store(Core& core) {
  Traffic& traffic = core.log.traffic();
  ++traffic.transfers;
  if (core.atomic.kind != Atomic::none) ++traffic.atomics;
}

Core& enter_scalar_atomic(const char* name, const Global& target, TypeSet types, Site site) {
  Core& core = Core::enter(name, site, PIPE_S);
  if (core.device.options.chip == Chip::ascend910b) {
    core.log.fail(Check::unsupported, "the 910B lacks this call; only the Ascend 950 has it");
  }
  check_type(core.log, target.type, types);
  check_element_aligned(core.log, "the address", target);
  ++core.log.traffic().atomics;
  core.log.traffic().bytes_read += target.width;
  return core;
}

}  // namespace

void copy(const Local& dst, const Global& src, const Bursts& bursts, Site site,
          const AscendC::DataCopyPadParams& padding) {
  Core& core = enter(bursts, site, PIPE_MTE2);
  const View to = core.view("dst", dst);
  const std::int64_t bytes = burst_bytes(core.log, bursts, dst.width);
  if (bursts.unit != Unit::bytes) check_element_aligned(core.log, "src", src);
  core.log.check_range("leftPadding", padding.leftPadding, 0, kBlockBytes / dst.width);
  core.log.check_range("rightPadding", padding.rightPadding, 0, kBlockBytes / dst.width);
  if (dst.width == 8 && padding.paddingValue != 0)
    core.log.fail(Check::unsupported, "64-bit elements can be padded only with 0");
  mark_dropped(core, dst, bursts, bytes);
  if (bytes == 0) return;

  const std::int64_t left = padding.leftPadding * dst.width;
  const std::int64_t padded =
      round_up(left + bytes + padding.rightPadding * dst.width, kBlockBytes);
  for (std::int64_t i = 0; i < bursts.count; ++i) {
    const std::int64_t offset = i * (padded + bursts.dst_gap * kBlockBytes);
    const Bytes target = to.write(offset + left, bytes);
    core.global_memory().read(core,
                              {"src", src, i * (bytes + global_gap(bursts, bursts.src_gap)), bytes},
                              target.data, target.unwritten);
    if (std::memchr(target.unwritten, 0xFF, bytes) != nullptr)
      std::memset(target.origin, core.ub.origin_here(), bytes);
    if (padded != bytes) pad(to, offset, bytes, padding);
  }
  ++core.log.traffic().transfers;
}

void copy(const Global& dst, const Local& src, const Bursts& bursts, Site site) {
  Core& core = enter(bursts, site, PIPE_MTE3);
  const View from = core.view("src", src);
  const std::int64_t bytes = burst_bytes(core.log, bursts, src.width);
  if (bursts.unit != Unit::bytes) check_element_aligned(core.log, "dst", dst);
  if (const std::int64_t dropped = dropped_bytes(bursts, bytes, src.width); dropped > 0)
    core.global_memory().note_dropped(core, {"dst", dst, bytes, dropped});
  if (bytes == 0) return;

  for (std::int64_t i = 0; i < bursts.count; ++i) {
    const std::int64_t offset = i * (round_up(bytes, kBlockBytes) + bursts.src_gap * kBlockBytes);
    const Bytes source = from.read(offset, bytes);
    check_written(core, source, offset, bytes, src.width);
    store(core, dst, i * (bytes + global_gap(bursts, bursts.dst_gap)), bytes, source.data);
  }
  count_store(core);
}

void copy(const Local& dst, const Local& src, const Bursts& bursts, Site site) {
  Core& core = enter(bursts, site, PIPE_V);
  const View to = core.view("dst", dst);
  const View from = core.view("src", src);
  const std::int64_t bytes = burst_bytes(core.log, bursts, src.width);
  for (std::int64_t i = 0; i < bursts.count; ++i) {
    const Bytes source = from.read(i * (bytes + bursts.src_gap * kBlockBytes), bytes);
    const Bytes target = to.write(i * (bytes + bursts.dst_gap * kBlockBytes), bytes);
    std::memmove(target.data, source.data, bytes);
    std::memmove(target.unwritten, source.unwritten, bytes);
    std::memmove(target.origin, source.origin, bytes);
  }
  mark_dropped(core, dst, bursts, bytes);
}

void fill(const char* name, const Global& dst, std::int64_t count, std::uint64_t bits, Site site) {
  Core& core = Core::enter(name, site, PIPE_MTE3);
  core.log.check_range("count", count, 0, INT64_MAX / 8);
  // An NPU fills a piece of the Unified Buffer, and copies that out again and again.
  constexpr std::int64_t kPieceBytes = 32 << 10;
  std::vector<std::uint8_t> piece(kPieceBytes);
  for (std::int64_t at = 0; at < kPieceBytes; at += dst.width)
    std::memcpy(&piece[at], &bits, dst.width);
  const std::int64_t bytes = count * dst.width;
  for (std::int64_t offset = 0; offset < bytes; offset += kPieceBytes) {
    store(core, dst, offset, std::min(kPieceBytes, bytes - offset), piece.data());
    count_store(core);
  }
}

std::uint64_t get_value(const Local& tensor, std::int64_t index, Site site) {
  const View view = Core::enter("GetValue", site, PIPE_S).view("the tensor", tensor, 1);
  return view.need(view.get(index), index);
}

void set_value(const Local& tensor, std::int64_t index, std::uint64_t bits, Site site) {
  Core::enter("SetValue", site, PIPE_S).view("the tensor", tensor, 1).set(index, {bits});
}

void* expose(const Local& tensor, Site site) {
  const std::int64_t bytes = std::max<std::int64_t>(tensor.bytes, 0);
  // A pointer to one element is about to be used. What a longer one will touch is not known.
  Core& core = Core::enter("GetPhyAddr", site, bytes == tensor.width ? PIPE_S : PIPE_ALL);
  const Bytes all = core.view("the tensor", tensor, 1).read(0, bytes);
  std::memset(all.unwritten, 0, bytes);
  return all.data;
}

void* expose(const Global& element, Site site) {
  Core& core = Core::enter("operator()", site, PIPE_S);
  return core.global_memory().expose(core, {"the element", element, 0, element.width});
}

std::uint64_t get_value(const Global& tensor, std::int64_t index, Site site) {
  Core& core = Core::enter("GetValue", site, PIPE_S);
  std::uint64_t bits = 0;
  core.global_memory().read_written(
      core, {"the element", tensor, index * tensor.width, tensor.width}, &bits);
  ++core.log.traffic().scalar_accesses;
  return bits;
}

void set_value(const Global& tensor, std::int64_t index, std::uint64_t bits, Site site) {
  Core& core = Core::enter("SetValue", site, PIPE_S);
  core.global_memory().write(core, {"the element", tensor, index * tensor.width, tensor.width},
                             Write::scalar, &bits);
  ++core.log.traffic().scalar_accesses;
}

void clean_cache(const Global& tensor, bool entire, Site site) {
  Core& core = Core::enter("DataCacheCleanAndInvalid", site);
  if (entire) {
    core.global_memory().clean_all_lines(core.log);
  } else {
    core.global_memory().clean_line(core, tensor);
  }
}

void set_atomic(Atomic mode, Type type, Site site) {
  constexpr const char* kNames[] = {"SetAtomicNone", "SetAtomicAdd", "SetAtomicMax",
                                    "SetAtomicMin"};
  Core& core = Core::enter(kNames[static_cast<int>(mode)], site);
  if (mode != Atomic::none) {
    check_type(
        core.log, type,
        {Type::int8, Type::int16, Type::int32, Type::float16, Type::bfloat16, Type::float32});
  }
  core.atomic = {mode, type, core.log.step()};
}

std::uint64_t atomic_add(const Global& target, std::uint64_t bits, Site site) {
  Core& core = enter_scalar_atomic(
      "AtomicAdd", target, {Type::int32, Type::uint32, Type::int64, Type::uint64, Type::float32},
      site);
  return core.global_memory().update(core, {"the element", target, 0, target.width}, Op::add,
                                     &bits);
}

std::uint64_t atomic_cas(const Global& target, std::uint64_t expected, std::uint64_t desired,
                         Site site) {
  Core& core = enter_scalar_atomic("AtomicCas", target, {Type::uint32, Type::uint64}, site);
  return core.global_memory().compare_and_swap(core, {"the element", target, 0, target.width},
                                               expected, desired);
}

}  // namespace lanewise::ascendc::detail

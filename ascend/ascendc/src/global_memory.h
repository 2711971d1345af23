#pragma once

// GlobalMemory checks each access to the blocks from GmAlloc and aclrtMalloc, for the length of one
// launch.

#include <cstdint>
#include <memory>
#include <vector>

#include "history.h"
#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/launch.h"
#include "lanewise/ascendc/tensors.h"

namespace lanewise::ascendc::detail {

struct Core;
struct Lane;

// Describes a range of bytes in a GlobalTensor.
struct Range {
  const char* name;
  const Global& tensor;
  std::int64_t offset;
  std::int64_t bytes;
};

// All cores may call these at once. Each access is counted in the traffic as bytes.
class GlobalMemory {
 public:
  GlobalMemory();
  ~GlobalMemory();

  // `unwritten` receives 0xFF for each byte that was never written, and 0 for the others.
  void read(Core& core, const Range& range, std::uint8_t* data, std::uint8_t* unwritten);
  // Reads bytes that must all have been written.
  void read_written(Core& core, const Range& range, void* data);
  // Reads one element for printing, which is neither traffic nor a race.
  void peek(Core& core, const Range& range, Lane& lane);
  void write(Core& core, const Range& range, Write kind, const void* data);
  // Returns a raw pointer to the range, which the kernel may then read or write.
  void* expose(Core& core, const Range& range);

  // Atomically replaces each element x with `x op operand`. Returns the old value of the first
  // element.
  std::uint64_t update(Core& core, const Range& range, Op op, const void* operands);
  std::uint64_t compare_and_swap(Core& core, const Range& range, std::uint64_t expected,
                                 std::uint64_t desired);

  // Writes back one line of the core's scalar cache, or all lines.
  void clean_line(Core& core, const Global& tensor);
  void clean_all_lines(Log& log);
  void pass_barrier();

  // Notes bytes that a copy was asked to write, but left out because it rounded its count down.
  void note_dropped(Core& core, const Range& range);
  // Reports the bytes of outputs that no core wrote, once all have ended. An output is an
  // allocation that the launch wrote and never read. Unless `copies_outputs`, bytes that the host
  // set count as written. With `partial`, only dropped bytes are reported.
  void check_outputs(Log& log, const std::vector<Argument>& arguments, bool wrote,
                     bool copies_outputs, bool partial);

 private:
  struct Allocation;
  class Access;

  Allocation& find(Log& log, const Range& range);

  std::vector<std::unique_ptr<Allocation>> allocations_;  // They are sorted by address.
};

}  // namespace lanewise::ascendc::detail

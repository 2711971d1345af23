#pragma once

// GlobalMemory checks each access to the blocks from GmAlloc and aclrtMalloc, for the length of one
// launch.

#include <cstdint>
#include <memory>
#include <vector>

#include "history.h"
#include "lanewise/ascendc/arithmetic.h"
#include "lanewise/ascendc/tensors.h"

namespace lanewise::ascendc::detail {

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
  void read(Log& log, const Range& range, std::uint8_t* data, std::uint8_t* unwritten);
  // Reads bytes that must all have been written.
  void read_written(Log& log, const Range& range, void* data);
  void write(Log& log, const Range& range, Write kind, const void* data);

  // Atomically replaces each element x with `x op operand`. Returns the old value of the first
  // element.
  std::uint64_t update(Log& log, const Range& range, Op op, const void* operands);
  std::uint64_t compare_and_swap(Log& log, const Range& range, std::uint64_t expected,
                                 std::uint64_t desired);

  // Writes back one line of the core's scalar cache, or all lines.
  void clean_line(Log& log, const Global& tensor);
  void clean_all_lines(Log& log);
  void pass_barrier();

 private:
  struct Allocation;
  class Access;

  Allocation& find(Log& log, const Range& range);

  std::vector<std::unique_ptr<Allocation>> allocations_;  // They are sorted by address.
};

}  // namespace lanewise::ascendc::detail

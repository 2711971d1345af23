#pragma once

// This header declares the checker's settings and results. Ascend C itself is in kernel_operator.h.

#include <cstdint>
#include <string>
#include <vector>

#include "lanewise/ascendc/qualifiers.h"

namespace lanewise::ascendc {

enum class Chip : std::uint8_t {
  ascend910b,
  ascend950,  ///< This is modelled as a 910B with AtomicAdd and AtomicCas.
};

struct Options {
  Chip chip = Chip::ascend910b;
  int cores = 48;              ///< This many blocks run at once, one on each vector core.
  bool strict = false;         ///< Warnings fail the launch too.
  bool print_traffic = false;  ///< Prints the traffic to standard error after each launch.
  /// The compiler orders scalar accesses against every pipe, and vector calls against each other.
  bool auto_sync = true;
  bool partial_outputs = false;       ///< The kernel may leave a part of an output unwritten.
  std::int64_t ub_bytes = 192 << 10;  ///< This is the size of each core's Unified Buffer.
  bool name_callers = true;           ///< Fills in Finding::callers, by running addr2line.
};

/// Sets the options of this thread's later launches. The environment variable LANEWISE_ASCENDC
/// takes precedence over them.
LANEWISE_ASCENDC_API void set_options(const Options& options);

enum class Check : std::uint8_t {
  capacity,     ///< The Unified Buffer, or the chip's supply of buffers or events, is exhausted.
  alignment,    ///< An operand or a length is misaligned.
  bounds,       ///< An access leaves its buffer or allocation.
  hang,         ///< A queue, flag or barrier would wait for ever.
  unwritten,    ///< A result depends on memory that was never written.
  unsupported,  ///< The chip lacks a type or a call.
  race,         ///< Cores use the same bytes or scalar cache line with nothing to order them.
  usage,        ///< Another rule is broken, as by an argument out of range or a failed ASSERT.
  order,        ///< Two pipes of a core use the same bytes with nothing to order them.
};

/// Identifies a call in a kernel's source.
struct Call {
  std::string name;
  std::string file;
  int line = 0;
};

struct Line {
  std::string file;
  int line = 0;
};

struct Finding {
  Check check;
  bool is_error;  ///< Otherwise it is a warning.
  Call call;
  /// This is the lowest block index that made the mistake, or -1 for the launch itself.
  std::int64_t core;
  std::string message;
  /// These lines led to the function that holds the call, innermost first.
  std::vector<Line> callers{};
};

/// Counts accesses to global memory. A transfer is one copy call, however many bursts it has.
struct Traffic {
  std::int64_t bytes_read = 0;
  std::int64_t bytes_written = 0;
  std::int64_t transfers = 0;
  std::int64_t scalar_accesses = 0;  ///< This counts calls of GetValue and SetValue.
  /// This counts atomic instructions, and transfers in an atomic mode.
  std::int64_t atomics = 0;
};

struct CallTraffic {
  Call call;
  Traffic traffic;
};

struct Report {
  std::string kernel;
  int status = 0;                 ///< It is ACL_SUCCESS, or the launch's failure.
  std::vector<Finding> findings;  ///< Errors come first. There is one for each line and check.
  Traffic traffic;
  std::vector<CallTraffic> traffic_by_call;  ///< The calls that move the most bytes come first.
};

/// Returns the report of the launch that ended last in this process. Synchronise its stream first.
LANEWISE_ASCENDC_API Report last_report();

/// Formats a finding as it is printed: "file:line: error: DataCopy on core 3: ...".
LANEWISE_ASCENDC_API std::string to_string(const Finding& finding);

}  // namespace lanewise::ascendc

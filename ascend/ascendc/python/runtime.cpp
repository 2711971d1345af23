// lanewise.ascendc calls these functions with ctypes. Compiled kernels link the same library.

#include <exception>

#include "bridge.h"
#include "execution.h"

namespace {

using namespace lanewise::ascendc;

// Receives the report row by row: "finding", its "caller"s, "traffic" and "total".
using Sink = void (*)(const char* row, const char* call, const char* file, int line,
                      const char* message, const std::int64_t* numbers);

void send(Sink sink, const char* row, const Call& call, const Traffic& traffic) {
  const std::int64_t numbers[] = {traffic.bytes_read, traffic.bytes_written, traffic.transfers,
                                  traffic.scalar_accesses, traffic.atomics};
  sink(row, call.name.c_str(), call.file.c_str(), call.line, "", numbers);
}

void send(Sink sink, const Report& report) {
  for (const Finding& finding : report.findings) {
    const std::int64_t numbers[5] = {static_cast<int>(finding.check), finding.is_error ? 1 : 0,
                                     finding.core};
    const Call& call = finding.call;
    sink("finding", call.name.c_str(), call.file.c_str(), call.line, finding.message.c_str(),
         numbers);
    for (const Line& caller : finding.callers)
      sink("caller", "", caller.file.c_str(), caller.line, "", numbers);
  }
  for (const auto& [call, traffic] : report.traffic_by_call) send(sink, "traffic", call, traffic);
  send(sink, "total", {}, report.traffic);
}

constinit thread_local detail::Settings settings{.options = {}, .copies_outputs = true};

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

// Returns null if there is not enough memory.
void* lanewise_allocate(std::size_t bytes) {
  void* block = nullptr;
  lanewise::ascend::bridge::allocate("allocate", &block, bytes);
  return block;
}

void lanewise_free(void* block) { lanewise::ascend::bridge::release("free", block); }

// Sets the options of this thread's next tiling function and launch.
void lanewise_configure(int chip, int cores, std::int64_t ub_bytes, bool strict, bool auto_sync,
                        bool partial_outputs) {
  settings.options = {.chip = static_cast<Chip>(chip),
                      .cores = cores,
                      .strict = strict,
                      .auto_sync = auto_sync,
                      .partial_outputs = partial_outputs,
                      .ub_bytes = ub_bytes};
  set_options(settings.options);
}

// Returns an ACL status.
int lanewise_launch(void (*entry)(void* const*), void* const* arguments, const char* name,
                    const char* file, int line, std::int64_t blocks, std::uint64_t tiling_key,
                    const detail::Argument* pointers, std::size_t pointer_count, Sink sink) try {
  const detail::Kernel kernel{
      name, {file, line}, blocks, [=] { entry(arguments); }, {pointers, pointers + pointer_count}};
  settings.tiling_key = tiling_key;
  Report report;
  if (prepare(kernel, settings, report)) execute(kernel, settings, report);
  send(sink, report);
  return report.status;
} catch (const std::exception&) {
  return ACL_ERROR_BAD_ALLOC;
}
}
#pragma GCC visibility pop

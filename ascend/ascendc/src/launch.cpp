#include "lanewise/ascendc/launch.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "bridge.h"
#include "execution.h"
#include "log.h"
#include "platform/platform_ascendc.h"

namespace lanewise::ascendc {
namespace detail {
namespace {

namespace bridge = ascend::bridge;

// A launch takes these settings from the launching thread.
constinit thread_local Settings thread_settings;

struct Launches {
  std::mutex mutex;
  std::uint64_t count = 0;
  Report last;
  // This holds the kernel of each failed launch that the program has not looked at, by number.
  std::map<std::uint64_t, std::string> unseen;
  pid_t process = 0;  // A forked child does not answer for its parent's failures.
};

// It is never destroyed, because a stream may still run a kernel during exit.
Launches& launches() {
  static auto* const instance = new Launches;
  return *instance;
}

void fail_if_unseen(int status, void* /*unused*/) {
  Launches& all = launches();
  if (status != 0 || all.process != getpid()) return;
  const std::lock_guard lock(all.mutex);
  if (all.unseen.empty()) return;
  std::fprintf(stderr,
               "error: a launch of %s failed, so the exit status is 1; a program that expects the "
               "failure must call aclGetRecentErrMsg or test ICPU_RUN_KF's value\n",
               all.unseen.begin()->second.c_str());
  std::fflush(nullptr);
  _exit(EXIT_FAILURE);
}

// Handlers run in reverse, so this one follows the one of aclInit that waits for running kernels.
[[gnu::constructor]] void watch_failures() {
  on_exit(fail_if_unseen, nullptr);
  // A stream returns only its first failure, so the message of one launch stands for all.
  bridge::call_when_message_is_read([](const char* message) {
    Launches& all = launches();
    const std::lock_guard lock(all.mutex);
    const auto is_named = [&](const auto& launch) {
      const std::string name = launch.second + ": ";
      return std::string_view(message).starts_with(name) ||
             std::strstr(message, (": " + name).c_str()) != nullptr;
    };
    if (std::ranges::any_of(all.unseen, is_named)) all.unseen.clear();
  });
}

std::string describe(const Traffic& traffic) {
  return join({traffic.bytes_read, " bytes read, ", traffic.bytes_written, " written, ",
               traffic.transfers, " transfers, ", traffic.scalar_accesses, " scalar accesses, ",
               traffic.atomics, " atomics\n"});
}

// Prints the report and keeps it. Returns the number of the launch.
std::uint64_t publish(const Report& report, const Options& options) {
  std::string text;
  for (const Finding& finding : report.findings) text += to_string(finding) + '\n';
  if (options.print_traffic) {
    text += join({report.kernel, ": ", describe(report.traffic)});
    for (const auto& [call, traffic] : report.traffic_by_call) {
      text += join({"  ", call.file, ":", call.line, ": ", call.name, ": ", describe(traffic)});
    }
  }
  std::fputs(text.c_str(), stderr);

  Launches& all = launches();
  const std::lock_guard lock(all.mutex);
  all.last = report;
  if (std::exchange(all.process, getpid()) != getpid()) all.unseen.clear();
  ++all.count;
  if (report.status != ACL_SUCCESS) all.unseen[all.count] = report.kernel;
  return all.count;
}

// Leaves the first finding of a failed launch for aclGetRecentErrMsg.
aclError conclude(const Report& report) {
  if (report.status == ACL_SUCCESS) return ACL_SUCCESS;
  return bridge::refuse(report.kernel.c_str(), report.status, to_string(report.findings[0]));
}

// GmAlloc and GmFree return no status, so their failures are printed.
void print_failure(aclError status) {
  if (status != ACL_SUCCESS) std::fprintf(stderr, "error: %s\n", aclGetRecentErrMsg());
}

}  // namespace

Status::operator aclError() const {
  const std::lock_guard lock(launches().mutex);
  launches().unseen.erase(launch);
  return code;
}

Status run_now(const Kernel& kernel) {
  Settings settings = thread_settings;
  Report report;
  if (prepare(kernel, settings, report)) execute(kernel, settings, report);
  return {conclude(report), publish(report, settings.options)};
}

aclError run_on_stream(const Kernel& kernel, aclrtStream stream) {
  Settings settings = thread_settings;
  Report report;
  if (!prepare(kernel, settings, report)) {
    publish(report, settings.options);
    return conclude(report);
  }
  const aclError status =
      bridge::enqueue_kernel(kernel.name, stream, [kernel, settings, report]() mutable {
        execute(kernel, settings, report);
        publish(report, settings.options);
        return report.status == ACL_SUCCESS ? "" : to_string(report.findings[0]);
      });
  if (status != ACL_SUCCESS) {
    report.status = status;
    publish(report, {});
  }
  return status;
}

void* gm_allocate(std::size_t bytes) {
  void* block = nullptr;
  print_failure(bridge::allocate("GmAlloc", &block, std::max<std::size_t>(bytes, 1)));
  return block;
}

void gm_free(void* block) { print_failure(bridge::release("GmFree", block)); }

std::int64_t vector_cores() { return thread_settings.options.cores; }

std::int64_t unified_buffer_bytes() { return thread_settings.options.ub_bytes; }

void set_cube_mode(bool cube_only) { thread_settings.cube_only = cube_only; }

void set_tiling_key(std::uint64_t key) { thread_settings.tiling_key = key; }

}  // namespace detail

void set_options(const Options& options) { detail::thread_settings.options = options; }

Report last_report() {
  detail::Launches& all = detail::launches();
  const std::lock_guard lock(all.mutex);
  all.unseen.erase(all.count);
  return all.last;
}

std::string to_string(const Finding& finding) {
  const Call& call = finding.call;
  std::string text = detail::join(
      {call.file, ":", call.line, finding.is_error ? ": error: " : ": warning: ", call.name,
       finding.core < 0 ? "" : detail::join({" on core ", finding.core}), ": ", finding.message});
  for (const Line& caller : finding.callers)
    text += detail::join({"\n  called from ", caller.file, ":", caller.line});
  return text;
}

}  // namespace lanewise::ascendc

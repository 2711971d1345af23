#include "lanewise/ascendc/launch.h"

#include <algorithm>
#include <cfenv>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "bridge.h"
#include "core.h"
#include "device.h"

namespace lanewise::ascendc {
namespace detail {
namespace {

namespace bridge = ascend::bridge;

constexpr std::int64_t kMostBlocks = 65535;

// A launch takes these settings from the launching thread.
struct Settings {
  Options options;
  bool cube_only = false;
  std::uint64_t tiling_key = 0;
};

constinit thread_local Settings thread_settings;

struct LastReport {
  std::mutex mutex;
  Report report;
};

// It is never destroyed, because a stream may still run a kernel during exit.
LastReport& last() {
  static auto* const instance = new LastReport;
  return *instance;
}

void read_environment(Log& log, Options& options) {
  const char* value = std::getenv("LANEWISE_ASCENDC");
  std::istringstream words(value != nullptr ? value : "");
  for (std::string word; std::getline(words, word, ',');) {
    if (word == "910b") {
      options.chip = Chip::ascend910b;
    } else if (word == "950") {
      options.chip = Chip::ascend950;
    } else if (word == "strict") {
      options.strict = true;
    } else if (word == "traffic") {
      options.print_traffic = true;
    } else {
      log.fail(Check::usage, "LANEWISE_ASCENDC holds \"", word,
               "\", expected 910b, 950, strict or traffic, with commas between");
    }
  }
}

// Completes the settings. If the launch cannot start, the report says why.
bool prepare(const Kernel& kernel, Settings& settings, Report& report) {
  Log log(-1);
  log.begin(kernel.name, kernel.site);
  try {
    read_environment(log, settings.options);
    log.check_range("blockDim", kernel.blocks, 1, kMostBlocks);
    log.check_range("Options::cores", settings.options.cores, 1, 1024);
    if (settings.cube_only) log.fail(Check::unsupported, "AIC_MODE needs a cube unit");
    return true;
  } catch (const Stop&) {
    log.add_to(report);
    report.status = ACL_ERROR_INVALID_PARAM;
    return false;
  }
}

// Runs each physical core on a thread, which takes one block after another.
class Execution {
 public:
  Execution(const Kernel& kernel, const Settings& settings, Report& report)
      : kernel_(kernel),
        device_(settings.options, kernel.blocks, settings.tiling_key),
        report_(report) {}

  void run() {
    const std::int64_t cores = std::min<std::int64_t>(kernel_.blocks, device_.options.cores);
    std::vector<std::thread> threads;
    try {
      for (std::int64_t i = 0; i < cores; ++i)
        threads.emplace_back([this, i, cores] { serve(i, cores); });
    } catch (const std::exception& error) {
      report_exception(-1, error.what());
    }
    for (std::thread& thread : threads) thread.join();
  }

 private:
  void serve(std::int64_t first, std::int64_t step) {
    // The launching thread may flush subnormals, and kernels compare integers as subnormal floats.
    std::fesetenv(FE_DFL_ENV);
    for (std::int64_t block = first; block < kernel_.blocks; block += step) {
      if (block != first && device_.stopped()) return;
      try {
        run_block(block);
      } catch (const std::exception& error) {
        report_exception(block, error.what());
      } catch (...) {
        report_exception(block, "it is no std::exception");
      }
      device_.end_block(block);
    }
  }

  void run_block(std::int64_t block) {
    Core core(device_, block);
    try {
      kernel_.body();
      core.check_at_end();
    } catch (const Stop&) {
      device_.stop();
    }
    collect(core.log);
  }

  void report_exception(std::int64_t block, const char* what) {
    device_.stop();
    Log log(block);
    log.begin(kernel_.name, kernel_.site);
    log.record(Check::usage, true, {"an exception was thrown: ", what});
    collect(log);
  }

  void collect(const Log& log) {
    const std::lock_guard lock(mutex_);
    log.add_to(report_);
  }

  const Kernel& kernel_;
  Device device_;
  std::mutex mutex_;  // It guards the report.
  Report& report_;
};

void put_in_order(Report& report) {
  std::sort(report.findings.begin(), report.findings.end(), [](const Finding& a, const Finding& b) {
    return std::tie(b.is_error, a.core, a.call.line) < std::tie(a.is_error, b.core, b.call.line);
  });
  const auto rank = [](const CallTraffic& entry) {
    return std::pair(-entry.traffic.bytes_read - entry.traffic.bytes_written, entry.call.line);
  };
  std::sort(report.traffic_by_call.begin(), report.traffic_by_call.end(),
            [&](const CallTraffic& a, const CallTraffic& b) { return rank(a) < rank(b); });
}

std::string describe(const Traffic& traffic) {
  return join({traffic.bytes_read, " bytes read, ", traffic.bytes_written, " written, ",
               traffic.transfers, " transfers, ", traffic.scalar_accesses, " scalar accesses, ",
               traffic.atomics, " atomics\n"});
}

// Prints the report and keeps it. Returns the message of its failure, if it has one.
std::string publish(Report& report, const Options& options) {
  put_in_order(report);
  std::string text;
  for (const Finding& finding : report.findings) text += to_string(finding) + '\n';
  if (options.print_traffic) {
    text += join({report.kernel, ": ", describe(report.traffic)});
    for (const auto& [call, traffic] : report.traffic_by_call) {
      text += join({"  ", call.file, ":", call.line, ": ", call.name, ": ", describe(traffic)});
    }
  }
  std::fputs(text.c_str(), stderr);

  const bool failed = !report.findings.empty() && (report.findings[0].is_error || options.strict);
  if (failed && report.status == ACL_SUCCESS) report.status = ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;
  const std::lock_guard lock(last().mutex);
  last().report = report;
  return failed ? to_string(report.findings[0]) : "";
}

Report report_for(const Kernel& kernel) {
  Report report;
  report.kernel = kernel.name;
  return report;
}

aclError conclude(Report& report, const Options& options) {
  const std::string failure = publish(report, options);
  return failure.empty() ? ACL_SUCCESS
                         : bridge::refuse(report.kernel.c_str(), report.status, failure);
}

// GmAlloc and GmFree return no status, so their failures are printed.
void print_failure(aclError status) {
  if (status != ACL_SUCCESS) std::fprintf(stderr, "error: %s\n", aclGetRecentErrMsg());
}

}  // namespace

aclError run_now(const Kernel& kernel) {
  Settings settings = thread_settings;
  Report report = report_for(kernel);
  if (prepare(kernel, settings, report)) Execution(kernel, settings, report).run();
  return conclude(report, settings.options);
}

aclError run_on_stream(const Kernel& kernel, aclrtStream stream) {
  Settings settings = thread_settings;
  Report report = report_for(kernel);
  if (!prepare(kernel, settings, report)) return conclude(report, settings.options);
  return bridge::enqueue_kernel(kernel.name, stream, [kernel, settings, report]() mutable {
    Execution(kernel, settings, report).run();
    return publish(report, settings.options);
  });
}

void* gm_allocate(std::size_t bytes) {
  void* block = nullptr;
  print_failure(bridge::allocate("GmAlloc", &block, std::max<std::size_t>(bytes, 1)));
  return block;
}

void gm_free(void* block) { print_failure(bridge::release("GmFree", block)); }

void set_cube_mode(bool cube_only) { thread_settings.cube_only = cube_only; }

void set_tiling_key(std::uint64_t key) { thread_settings.tiling_key = key; }

}  // namespace detail

void set_options(const Options& options) { detail::thread_settings.options = options; }

Report last_report() {
  const std::lock_guard lock(detail::last().mutex);
  return detail::last().report;
}

std::string to_string(const Finding& finding) {
  const Call& call = finding.call;
  return detail::join(
      {call.file, ":", call.line, finding.is_error ? ": error: " : ": warning: ", call.name,
       finding.core < 0 ? "" : detail::join({" on core ", finding.core}), ": ", finding.message});
}

}  // namespace lanewise::ascendc

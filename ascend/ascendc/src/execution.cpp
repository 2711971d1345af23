#include "execution.h"

#include <algorithm>
#include <cfenv>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "core.h"
#include "device.h"

namespace lanewise::ascendc::detail {
namespace {

constexpr std::int64_t kMostBlocks = 65535;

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
    } else if (word == "no-auto-sync") {
      options.auto_sync = false;
    } else if (word == "partial-outputs") {
      options.partial_outputs = true;
    } else {
      log.fail(Check::usage, "LANEWISE_ASCENDC holds \"", word,
               "\", expected 910b, 950, strict, no-auto-sync, partial-outputs or traffic, with "
               "commas between");
    }
  }
}

// Runs each physical core on a thread, which takes one block after another.
class Execution {
 public:
  Execution(const Kernel& kernel, const Settings& settings, Report& report)
      : kernel_(kernel),
        copies_outputs_(settings.copies_outputs),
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
    if (!device_.stopped()) check_outputs();
    for (std::size_t i = 0; i < stacks_.size() && device_.options.name_callers; ++i)
      report_.findings[i].callers = find_callers(stacks_[i], report_.findings[i].call);
  }

 private:
  void check_outputs() {
    Log log(-1);
    log.begin(kernel_.name, kernel_.site);
    const bool wrote = report_.traffic.bytes_written > 0;
    if (!wrote && key_test_.core >= 0 && !key_matched_) {
      log.begin(key_test_.name, key_test_.site);
      log.record(Check::usage, true,
                 {"no branch takes the tiling key ", std::to_string(device_.tiling_key),
                  ", so the kernel wrote nothing"});
    } else {
      device_.memory.check_outputs(log, kernel_.arguments, wrote, copies_outputs_,
                                   device_.options.partial_outputs);
    }
    log.add_to(report_, stacks_);
  }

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
    const std::lock_guard lock(mutex_);
    core.log.add_to(report_, stacks_);
    key_matched_ = key_matched_ || core.key_matched;
    if (core.key_test.core >= 0) key_test_ = core.key_test;
  }

  void report_exception(std::int64_t block, const char* what) {
    device_.stop();
    Log log(block);
    log.begin(kernel_.name, kernel_.site);
    log.record(Check::usage, true, {"an exception was thrown: ", what});
    const std::lock_guard lock(mutex_);
    log.add_to(report_, stacks_);
  }

  const Kernel& kernel_;
  const bool copies_outputs_;
  Device device_;
  std::mutex mutex_;  // It guards the members below.
  Report& report_;
  std::vector<Stack> stacks_;  // There is one for each finding.
  Step key_test_;
  bool key_matched_ = false;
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

}  // namespace

bool prepare(const Kernel& kernel, Settings& settings, Report& report) {
  report.kernel = kernel.name;
  Log log(-1);
  log.begin(kernel.name, kernel.site);
  try {
    read_environment(log, settings.options);
    log.check_range("blockDim", kernel.blocks, 1, kMostBlocks);
    log.check_range("Options::cores", settings.options.cores, 1, 1024);
    log.check_range("Options::ub_bytes", settings.options.ub_bytes, kBlockBytes, 16 << 20);
    if (settings.cube_only) log.fail(Check::unsupported, "AIC_MODE needs a cube unit");
    return true;
  } catch (const Stop&) {
    std::vector<Stack> stacks;
    log.add_to(report, stacks);
    report.status = ACL_ERROR_INVALID_PARAM;
    return false;
  }
}

void execute(const Kernel& kernel, const Settings& settings, Report& report) {
  Execution(kernel, settings, report).run();
  put_in_order(report);
  if (!report.findings.empty() && (report.findings[0].is_error || settings.options.strict))
    report.status = ACL_ERROR_RT_VECTOR_CORE_EXCEPTION;
}

}  // namespace lanewise::ascendc::detail

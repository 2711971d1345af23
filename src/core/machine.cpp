#include "core/machine.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "core/check.h"
#include "core/once.h"

namespace lanewise::detail {
namespace {

// The positive number that is the word at `position` in the file. "max" and -1 give none.
std::optional<std::int64_t> read_number(const std::string& path, int position = 0) {
  std::ifstream file(path);
  std::int64_t number = 0;
  for (int i = 0; i <= position; ++i) file >> number;
  return file && number > 0 ? std::optional(number) : std::nullopt;
}

CacheSizes read_cache_sizes() {
  std::array<std::int64_t, 4> by_level{};
  for (int index = 0; index < 6; ++index) {
    const std::string folder = "/sys/devices/system/cpu/cpu0/cache/index" + std::to_string(index);
    std::string type;
    std::ifstream(folder + "/type") >> type;
    const std::int64_t level = read_number(folder + "/level").value_or(0);
    if (type != "Instruction" && level >= 1 && level <= 3) {
      by_level[level] = read_number(folder + "/size").value_or(0) << 10;
    }
  }
#ifdef _SC_LEVEL1_DCACHE_SIZE
  if (by_level[1] == 0) {  // Sandboxes often hide sysfs.
    by_level = {0, sysconf(_SC_LEVEL1_DCACHE_SIZE), sysconf(_SC_LEVEL2_CACHE_SIZE),
                sysconf(_SC_LEVEL3_CACHE_SIZE)};
  }
#endif
  const auto level = [&](int n, std::int64_t usual, std::int64_t least, std::int64_t most) {
    return std::clamp(by_level[n] > 0 ? by_level[n] : usual, least, most);
  };
  // Servers report a last level of hundreds of MB that all their tenants share, and other data
  // wants a part of any cache.
  return {level(1, 32 << 10, 16 << 10, 128 << 10), level(2, 512 << 10, 256 << 10, 2 << 20),
          level(3, 8 << 20, 2 << 20, 32 << 20) / 4 * 3};
}

template <class T>
void tighten(std::optional<T>& limit, T value) {
  limit = std::min(limit.value_or(value), value);
}

void read_cgroup_folder(const std::string& folder, CgroupLimits& limits) {
  auto quota = read_number(folder + "/cpu.max");
  auto period = read_number(folder + "/cpu.max", 1);
  if (!quota) {
    quota = read_number(folder + "/cpu.cfs_quota_us");
    period = read_number(folder + "/cpu.cfs_period_us");
  }
  if (quota && period) tighten(limits.cores, static_cast<int>(ceil_div(*quota, *period)));
  for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
    if (const auto bytes = read_number(folder + file)) tighten(limits.memory, *bytes);
  }
}

constinit Once<CacheSizes> caches;
constinit Once<CgroupLimits> cgroup;

const CgroupLimits& cgroup_limits() {
  return cgroup.get([] { return read_cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup"); });
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {  // id:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string root = mount + '/' + line.substr(first + 1, second - first - 1);
    for (std::string path = line.substr(second + 1);;) {
      read_cgroup_folder(root + path, limits);
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return limits;
}

const CacheSizes& cache_sizes() { return caches.get(read_cache_sizes); }

void set_cache_sizes(const CacheSizes& sizes) { caches.get(read_cache_sizes) = sizes; }

int usable_cores() {
  std::array<cpu_set_t, 8> allowed{};  // 8192 CPUs, the kernel's maximum.
  const int cores = sched_getaffinity(0, sizeof allowed, allowed.data()) == 0
                        ? CPU_COUNT_S(sizeof allowed, allowed.data())
                        : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cores, cgroup_limits().cores.value_or(cores)));
}

std::int64_t usable_memory() {
  const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, cgroup_limits().memory.value_or(physical));
}

}  // namespace lanewise::detail

#include "core/machine.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/affinity.h"
#include "core/check.h"
#include "core/once.h"

namespace lanewise::detail {
namespace {

// Reads the word at `position` in the file as a positive number. "max" and -1 give no value.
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
  // The last level is capped, because servers report hundreds of MB that all their tenants share. A
  // call counts on three quarters of it, because other data needs room too.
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

// Says where a hierarchy of cgroups is mounted. The folder's name says nothing about its
// controllers.
struct CgroupMount {
  std::string root;  // This is the group that `folder` shows.
  std::string folder;
  bool version_2;
  std::string options;  // In version 1, these name the controllers.

  // A controller belongs to one hierarchy, so the first of a list identifies it.
  bool serves(const std::string& controllers) const {
    if (version_2 || controllers.empty()) return version_2 && controllers.empty();
    const std::string first = controllers.substr(0, controllers.find(','));
    return (',' + options + ',').find(',' + first + ',') != std::string::npos;
  }

  // Applies the limits of `group` and of those of its parents that this mount shows.
  void read(const std::string& group, CgroupLimits& limits) const {
    // Seen from a cgroup namespace, a parent of its root is "/..", and the names between are
    // hidden.
    if (root.ends_with("/..")) return read_cgroup_folder(folder, limits);
    const std::string prefix = root == "/" ? "" : root;
    if (!(group + '/').starts_with(prefix + '/') || group.starts_with("/../")) return;
    for (std::string path = group.substr(prefix.size());; path.resize(path.rfind('/'))) {
      read_cgroup_folder(folder + path, limits);
      if (path.empty()) break;
    }
  }
};

// The kernel writes a space, a tab, a newline or a backslash in a path as three octal digits.
std::string unescape(std::string path) {
  for (std::size_t i = 0; i + 3 < path.size(); ++i) {
    if (path[i] != '\\') continue;
    const int code = (path[i + 1] - '0') * 64 + (path[i + 2] - '0') * 8 + (path[i + 3] - '0');
    path[i] = static_cast<char>(code);
    path.erase(i + 1, 3);
  }
  return path;
}

std::vector<CgroupMount> read_cgroup_mounts(const std::string& mountinfo) {
  std::vector<CgroupMount> mounts;
  std::ifstream file(mountinfo);
  // Each line is: id parent device root folder options [tags...] - type source options.
  for (std::string line; std::getline(file, line);) {
    const std::size_t dash = line.find(" - cgroup");
    if (dash == std::string::npos) continue;
    std::string skipped;
    std::string root;
    std::string folder;
    std::string type;
    std::istringstream(line) >> skipped >> skipped >> skipped >> root >> folder;
    std::istringstream(line.substr(dash)) >> skipped >> type;
    mounts.push_back(
        {unescape(root), unescape(folder), type == "cgroup2", line.substr(line.rfind(' ') + 1)});
  }
  return mounts;
}

constinit Once<CacheSizes> caches;
constinit Once<CgroupLimits> cgroup;

const CgroupLimits& cgroup_limits() {
  return cgroup.get([] { return read_cgroup_limits("/proc/self/cgroup", "/proc/self/mountinfo"); });
}

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount) {
  const std::vector<CgroupMount> mounts = read_cgroup_mounts(mount);
  CgroupLimits limits;
  std::ifstream file(membership);
  for (std::string line; std::getline(file, line);) {  // id:controllers:path
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = line.substr(first + 1, second - first - 1);
    for (const CgroupMount& candidate : mounts) {
      if (candidate.serves(controllers)) candidate.read(line.substr(second + 1), limits);
    }
  }
  return limits;
}

const CacheSizes& cache_sizes() { return caches.get(read_cache_sizes); }

void set_cache_sizes(const CacheSizes& sizes) { caches.get(read_cache_sizes) = sizes; }

int usable_cores() {
  const CpuSet allowed = allowed_cpus();
  int cores = CPU_COUNT_S(sizeof allowed, allowed.data());
  if (cores == 0) cores = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(cores, cgroup_limits().cores.value_or(cores)));
}

std::int64_t usable_memory() {
  const std::int64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(physical, cgroup_limits().memory.value_or(physical));
}

}  // namespace lanewise::detail
